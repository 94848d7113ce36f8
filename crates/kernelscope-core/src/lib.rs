//! kernelscope's statistics. Data flows one way: a [`Collector`] folds events into a [`Profile`],
//! which holds what was measured, and a [`Report`] is derived from that.
#![forbid(unsafe_code)]

mod collector;
mod distribution;
mod intervals;
mod merge;
pub mod profile;
pub mod report;
pub mod text;

pub use collector::{Collector, ProcessId};
pub use distribution::Distribution;
pub use merge::Merge;
pub use profile::Profile;
pub use report::Report;
