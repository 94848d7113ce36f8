//! The host clock that all processes of a run share.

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
        Self::from(cfg!(target_arch = "x86_64") && trusted)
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

impl From<bool> for Clock {
    fn from(uses_counter: bool) -> Self {
        if uses_counter { Self::Counter } else { Self::Monotonic }
    }
}

/// `Instant` reads the same clock, but cannot be compared between processes.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[inline(never)]
pub fn monotonic_ns() -> u64 {
    // SAFETY: all zeroes is a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(not(target_os = "linux"))]
pub fn monotonic_ns() -> u64 {
    static ORIGIN: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    ORIGIN.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64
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

    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    pub fn elapsed_ns(&self) -> u64 {
        monotonic_ns() - self.ns
    }

    /// Waits until the rate can be told to about 0.01%.
    pub fn settle(&self) {
        while self.clock == Clock::Counter && self.elapsed_ns() < 250_000 {
            std::hint::spin_loop();
        }
    }

    /// Turns readings of [`monotonic_ns`] into this clock's.
    pub fn ticks_of(&self) -> impl Fn(u64) -> u64 + use<> {
        self.settle();
        let (start, now) = (*self, Self::start(self.clock));
        let ticks_per_ns =
            now.ticks.saturating_sub(start.ticks) as f64 / (now.ns - start.ns).max(1) as f64;
        move |ns| {
            now.ticks.saturating_add_signed(
                (ns.wrapping_sub(now.ns) as i64 as f64 * ticks_per_ns) as i64,
            )
        }
    }

    pub fn scale(&self) -> TickScale {
        if self.clock == Clock::Monotonic {
            return TickScale::NANOSECONDS.starting_at(self.ns);
        }
        let now = Self::start(self.clock);
        TickScale::new(self.ticks, now.ticks.saturating_sub(self.ticks), now.ns - self.ns)
    }
}

/// Turns the host clock's raw ticks into nanoseconds since the run began.
#[derive(Clone, Copy, Debug)]
pub struct TickScale {
    origin: u64,
    /// Fixed point, with 32 fractional bits.
    ns_per_tick: u64,
}

impl TickScale {
    /// Ticks that already are nanoseconds since the run began.
    pub const NANOSECONDS: Self = Self { origin: 0, ns_per_tick: 1 << 32 };

    /// The scale of a clock that read `origin` when the run began, and since then has advanced
    /// by `ticks` in `nanoseconds`.
    fn new(origin: u64, ticks: u64, nanoseconds: u64) -> Self {
        let ns_per_tick = (u128::from(nanoseconds) << 32) / u128::from(ticks.max(1));
        Self { origin, ns_per_tick: ns_per_tick as u64 }
    }

    pub fn parts(self) -> (u64, u64) {
        (self.origin, self.ns_per_tick)
    }

    pub fn from_parts((origin, ns_per_tick): (u64, u64)) -> Self {
        Self { origin, ns_per_tick }
    }

    pub fn starting_at(self, origin: u64) -> Self {
        Self { origin, ..self }
    }

    #[inline]
    pub fn duration_ns(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.ns_per_tick)) >> 32) as u64
    }

    #[inline]
    pub fn instant_ns(self, reading: u64) -> u64 {
        self.duration_ns(reading.saturating_sub(self.origin))
    }
}
