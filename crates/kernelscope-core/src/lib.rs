//! kernelscope's statistics. Data flows one way: events and [recorded] totals are folded into a
//! [`Profile`], which holds what was measured, and a [`Report`] is derived from that.
#![forbid(unsafe_code)]

#[cfg(feature = "collector")]
mod collector;
mod display_names;
mod distribution;
mod merge;
pub mod profile;
pub mod recorded;
pub mod report;
mod size_class;
pub mod text;

#[cfg(feature = "collector")]
pub use collector::{Collector, MAX_LISTED_PROCESSES, ProcessId};
pub use display_names::DisplayNames;
pub use distribution::Distribution;
pub use merge::Merge;
pub use profile::Profile;
pub use report::Report;
pub use size_class::{rounded_to_class, size_class};
