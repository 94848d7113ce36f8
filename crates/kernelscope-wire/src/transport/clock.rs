//! The host clock that all processes of a run share.

use rustix::time::{ClockId, clock_gettime};

use crate::TickScale;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Monotonic,
    /// The processor's counter, which costs less than half as much to read.
    Counter,
}

impl Clock {
    /// The counter, if the kernel trusts it to be steady and the same on every core.
    pub fn best() -> Self {
        let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        let trusted = std::fs::read_to_string(source).is_ok_and(|name| name.trim() == "tsc");
        if cfg!(target_arch = "x86_64") && trusted { Self::Counter } else { Self::Monotonic }
    }

    #[inline(always)]
    pub fn now(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code)]
        if self == Self::Counter {
            // SAFETY: every x86-64 processor has this instruction, and it touches no memory.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        monotonic_ns()
    }
}

#[inline(never)]
fn monotonic_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Measures a clock's rate over the run so far, so that start-up need not pause to do it.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    clock: Clock,
    ticks: u64,
    ns: u64,
}

impl Calibration {
    /// Marks the beginning of the run.
    pub fn start(clock: Clock) -> Self {
        let bracket = || {
            let (before, ns, after) = (clock.now(), monotonic_ns(), clock.now());
            (after.wrapping_sub(before), Self { clock, ticks: before.midpoint(after), ns })
        };
        // The tightest of a few readings, because any one of them can be preempted.
        let mut best = bracket();
        for _ in 0..3 {
            best = std::cmp::min_by_key(best, bracket(), |(width, _)| *width);
        }
        best.1
    }

    pub fn elapsed_ns(&self) -> u64 {
        monotonic_ns() - self.ns
    }

    pub fn scale(&self) -> TickScale {
        let now = Self::start(self.clock);
        TickScale::new(self.ticks, now.ticks.saturating_sub(self.ticks), now.ns - self.ns)
    }
}
