//! How well each pool is doing.

use serde::Serialize;

use super::ratio;
use crate::profile::PoolTotals;

/// Pools of one name are added up; their peaks are the largest of any one.
#[derive(Clone, Debug, Serialize)]
pub struct PoolStatistics {
    pub name: String,
    /// Requests that got a buffer which the pool already had.
    pub hits: u64,
    /// Requests that got a new one.
    pub misses: u64,
    pub hit_rate: Option<f64>,
    /// Requests that got none, even after the idle buffers were released.
    pub failures: u64,
    /// Buffers that went back to the device.
    pub releases: u64,
    /// What was asked for, of the buffers in use.
    pub requested_bytes: u64,
    /// What those buffers take.
    pub rounded_bytes: u64,
    pub idle_bytes: u64,
    pub peak_requested_bytes: Option<u64>,
    /// Of rounded and idle bytes together.
    pub peak_bytes: Option<u64>,
}

impl PoolStatistics {
    #[doc(hidden)]
    pub fn of(name: &str, totals: &PoolTotals) -> Self {
        Self {
            name: name.into(),
            hits: totals.hits,
            misses: totals.misses,
            hit_rate: ratio(totals.hits as f64, totals.hits as f64 + totals.misses as f64),
            failures: totals.failures,
            releases: totals.releases,
            requested_bytes: totals.requested_bytes,
            rounded_bytes: totals.rounded_bytes,
            idle_bytes: totals.idle_bytes,
            peak_requested_bytes: totals.peak_requested.0,
            peak_bytes: totals.peak.0,
        }
    }
}
