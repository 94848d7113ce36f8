//! What the recent calls issued, by correlation id, for when their records arrive.
//!
//! Ids count up, so a ring of fixed size serves, with no lock and nothing to remove.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

const SLOTS: usize = 1 << 19;
const IS_LAUNCH: u64 = 1 << 63;

pub struct Issued(Box<[[AtomicU64; 4]]>);

#[derive(Clone, Copy)]
pub struct Issue {
    pub call: u32,
    /// When the call began, in ticks and by CUPTI's clock.
    pub at: u64,
    pub at_ns: u64,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Work {
    /// It has been counted.
    Launch { site: u32 },
    /// A graph or a transfer, and what the process held on the device.
    Other { process_bytes: u64 },
}

pub enum Found {
    Issue(Issue),
    /// A later call has taken its slot.
    Overwritten,
    /// No callback told of it.
    Never,
}

impl Default for Issued {
    fn default() -> Self {
        Self(bytemuck::zeroed_slice_box(SLOTS))
    }
}

impl Issued {
    #[inline]
    pub fn note(&self, correlation: u32, issue: Issue) {
        let [tag, at, at_ns, work] = &self.0[correlation as usize % SLOTS];
        tag.store(0, Relaxed);
        fence(Release);
        at.store(issue.at, Relaxed);
        at_ns.store(issue.at_ns, Relaxed);
        let word = match issue.work {
            Work::Launch { site } => IS_LAUNCH | u64::from(site),
            Work::Other { process_bytes } => process_bytes & !IS_LAUNCH,
        };
        work.store(word, Relaxed);
        // The call is counted from 1, so that 0 is an empty slot.
        tag.store(u64::from(correlation) << 32 | u64::from(issue.call + 1), Release);
    }

    #[inline]
    pub fn find(&self, correlation: u32) -> Found {
        let [tag, at, at_ns, work] = &self.0[correlation as usize % SLOTS];
        let (seen, [at, at_ns, work]) =
            (tag.load(Acquire), [at, at_ns, work].map(|word| word.load(Relaxed)));
        fence(Acquire);
        match ((seen >> 32) as u32).wrapping_sub(correlation) as i32 {
            _ if seen != tag.load(Relaxed) => Found::Overwritten,
            _ if seen == 0 => Found::Never,
            ..0 => Found::Never,
            1.. => Found::Overwritten,
            0 => {
                let work = match work & IS_LAUNCH {
                    0 => Work::Other { process_bytes: work },
                    _ => Work::Launch { site: work as u32 },
                };
                Found::Issue(Issue { call: seen as u32 - 1, at, at_ns, work })
            }
        }
    }
}
