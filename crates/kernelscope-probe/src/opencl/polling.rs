//! Asking a driver whether a command has ended, without changing what the driver does.

use kernelscope_wire::{Event, Issue};

use super::command::{Command, Work};
use super::driver::{Driver, Query};
use super::ffi::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Polling {
    Status,
    /// The status of an unfinished event makes AMD's driver enqueue a marker, and Intel's GPU driver
    /// flush, and so does a callback. A timestamp does neither, and both give one after a failure.
    Timestamp,
    /// Mesa's rusticl holds an event's mutex while its command runs, and every query takes that
    /// mutex. So each command gets a callback, and none is asked about before it has ended.
    Callback,
}

impl Polling {
    pub fn of(platform: &str, is_cpu: bool) -> Self {
        match platform {
            "rusticl" => Self::Callback,
            _ if platform.starts_with("AMD Accelerated") => Self::Timestamp,
            _ if platform.starts_with("Intel(R) OpenCL") && !is_cpu => Self::Timestamp,
            _ => Self::Status,
        }
    }

    /// Whether to ask for the status of an event that is not known to have ended.
    #[inline(always)]
    pub fn may_ask(self, driver: &Driver, event: Handle) -> bool {
        match self {
            Self::Status => true,
            Self::Timestamp => {
                driver.value::<u64>(Query::Profiling(event), PROFILING_END).is_some()
            }
            Self::Callback => false,
        }
    }
}

/// What to send for a command that has ended with `status`.
#[inline(always)]
pub fn outcome(
    driver: &Driver,
    command: &Command,
    status: i32,
    device: u32,
    queue: u32,
) -> Option<Event<'static>> {
    let &Command { event, call, at, work, .. } = command;
    let time_of = |event, name| driver.value(Query::Profiling(event), name).unwrap_or(0);
    let time = |name| time_of(event, name);
    let issue = |queued_ns| Issue { call, queue, at, queued_ns };
    let (queued, start, end) = (PROFILING_QUEUED, PROFILING_START, PROFILING_END);
    Some(match work {
        Work::Other => return None,
        _ if status != COMPLETE => work.without_times(device, issue(0), false),
        Work::Kernel { site } => Event::Completed {
            site,
            issue: issue(time(queued)),
            start_ns: time(start),
            end_ns: time(end),
        },
        Work::Span { site, opener } => Event::Completed {
            site,
            issue: issue(time_of(opener, queued)),
            start_ns: time_of(opener, end),
            end_ns: time(end),
        },
        Work::Transfer { kind, bytes } => Event::Transferred {
            device,
            issue: issue(time(queued)),
            kind,
            bytes,
            start_ns: time(start),
            end_ns: time(end),
        },
    })
}
