//! A command that has been enqueued, and the event that reports its end.

use kernelscope_wire::{Event, Issue, Transfer};

use super::ffi::Handle;

#[derive(Clone, Copy)]
pub enum Work {
    Kernel {
        site: u32,
    },
    /// It runs from the end of `opener`, an event that the probe also holds, or null.
    Span {
        site: u32,
        opener: Handle,
    },
    Transfer {
        kind: Transfer,
        bytes: Option<u64>,
    },
    /// A marker or the like: it only shows that earlier commands have ended.
    Other,
}

#[derive(Clone, Copy)]
pub struct Command {
    pub event: Handle,
    /// The id of the call that issued it.
    pub call: u32,
    /// When that call began.
    pub at: u64,
    pub work: Work,
    /// A callback reports it as soon as it ends.
    pub is_watched: bool,
    /// It waits for events that its place in the queue does not imply.
    pub has_dependencies: bool,
}

impl Command {
    pub fn new(event: Handle, call: u32, at: u64, work: Work) -> Self {
        Self { event, call, at, work, is_watched: false, has_dependencies: false }
    }
}

impl Work {
    /// The report of a command that has no timestamps.
    #[cold]
    pub fn without_times(self, device: u32, issue: Issue, succeeded: bool) -> Event<'static> {
        match self {
            Self::Kernel { site } | Self::Span { site, .. } if succeeded => {
                Event::Completed { site, issue, start_ns: 0, end_ns: 0 }
            }
            Self::Kernel { site } | Self::Span { site, .. } => Event::Failed { site, at: issue.at },
            Self::Transfer { kind, bytes } if succeeded => {
                Event::Transferred { device, issue, kind, bytes, start_ns: 0, end_ns: 0 }
            }
            Self::Transfer { .. } | Self::Other => Event::TransferFailed { at: issue.at },
        }
    }
}
