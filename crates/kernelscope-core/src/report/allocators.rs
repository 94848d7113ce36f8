//! How full the allocators were that say so themselves.

use serde::Serialize;

use super::ratio;
use crate::Profile;

/// Of several with one name, the one that held the most.
#[derive(Clone, Debug, Serialize)]
pub struct AllocatorStatistics {
    pub name: String,
    /// What its users had asked for, before its rounding.
    pub peak_requested_bytes: Option<u64>,
    pub peak_in_use_bytes: u64,
    /// What it had taken from the system or the driver.
    pub peak_held_bytes: u64,
    pub fragmentation_score: Option<f64>,
    /// Requests that it could not meet, in all of them.
    pub failures: Option<u64>,
}

pub(super) fn unused_share(in_use: u64, held: u64) -> Option<f64> {
    ratio(held.saturating_sub(in_use) as f64, held as f64)
}

pub(super) fn rows(profile: &Profile) -> Vec<AllocatorStatistics> {
    let rows = profile.allocators.iter().map(|(name, totals)| AllocatorStatistics {
        name: name.clone(),
        peak_requested_bytes: totals.peak_requested_bytes,
        peak_in_use_bytes: totals.peak_in_use_bytes,
        peak_held_bytes: totals.peak_held_bytes,
        fragmentation_score: unused_share(totals.peak_in_use_bytes, totals.peak_held_bytes),
        failures: totals.failures,
    });
    rows.collect()
}
