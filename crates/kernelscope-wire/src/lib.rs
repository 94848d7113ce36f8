//! What crosses from a profiled process to kernelscope's collector.
//!
//! [`Event`]s know no device API, and [`totals`] are what threads add up for themselves. The
//! `transport` module carries both through shared memory.

pub mod buckets;
mod clock;
mod code;
mod codec;
mod event;
mod hand_over;
pub mod recent;
pub mod sync;
pub mod totals;
#[cfg(all(feature = "transport", target_os = "linux"))]
pub mod transport;

pub use clock::{Calibration, Clock, TickScale, monotonic_ns};
pub use code::Code;
pub use event::{
    ADDRESS_BIT, Access, BuildStep, Event, Issue, OBSERVED, OVER_LIMIT_NAME, Origin, Role,
    Sampling, Touch, Transfer,
};
pub use hand_over::HandOver;
