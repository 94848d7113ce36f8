//! Choosing the calls for which a timer is worth its system calls.
//!
//! A CPU timer fires only at one of the system's ticks. So a brief call needs one only if a tick is
//! about to come.
#![cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A call is timed at least this often, in case the calls have grown longer.
const BETWEEN_TIMED_NS: u64 = 2_000_000;

/// How long the calls of one kind have been taking.
#[derive(Default)]
pub struct Pace {
    recent_ns: AtomicU64,
    timed_at_ns: AtomicU64,
}

impl Pace {
    pub const fn new() -> Self {
        Self { recent_ns: AtomicU64::new(0), timed_at_ns: AtomicU64::new(0) }
    }

    #[inline]
    pub(crate) fn may_meet_tick(&self, now_ns: u64, until_tick_ns: u64) -> bool {
        until_tick_ns <= 2 * self.recent_ns.load(Relaxed)
            || now_ns.saturating_sub(self.timed_at_ns.load(Relaxed)) > BETWEEN_TIMED_NS
    }

    pub(crate) fn note(&self, start_ns: u64, end_ns: u64) {
        let recent_ns = self.recent_ns.load(Relaxed);
        self.recent_ns.store((end_ns - start_ns).max(recent_ns - recent_ns / 8), Relaxed);
        self.timed_at_ns.store(end_ns, Relaxed);
    }
}
