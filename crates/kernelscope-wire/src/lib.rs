//! What crosses from a profiled process to kernelscope's collector.
//!
//! [`Event`]s know no device API. The `transport` module carries them through shared memory.

mod codec;
mod event;
#[cfg(all(feature = "transport", target_os = "linux"))]
pub mod transport;

pub use event::{ADDRESS_BIT, BuildStep, Event, OVER_LIMIT_NAME, Role, Transfer};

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
    pub fn new(origin: u64, ticks: u64, nanoseconds: u64) -> Self {
        let ns_per_tick = (u128::from(nanoseconds) << 32) / u128::from(ticks.max(1));
        Self { origin, ns_per_tick: ns_per_tick as u64 }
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
