//! Host time by name.

use std::fmt;

use serde::Serialize;

use super::{OperationStatistics, ratio, sort_descending};
use crate::Profile;
use crate::profile::ScopeTotals;
use crate::text::units;

/// The times are `None` for calls that are counted without being timed.
#[derive(Clone, Debug, Serialize)]
pub struct ProfilerStats {
    pub name: String,
    pub count: u64,
    pub total_ms: Option<f64>,
    pub mean_ms: Option<f64>,
    pub min_ms: Option<f64>,
    pub max_ms: Option<f64>,
    pub std_dev_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub ops_per_second: Option<f64>,
    /// The scopes that it ran directly under.
    pub parents: Vec<String>,
    pub allocation_count: Option<u64>,
    /// In bytes.
    pub total_allocations: Option<u64>,
    pub self_ms: Option<f64>,
}

impl ProfilerStats {
    fn new(name: &str, totals: &ScopeTotals) -> Self {
        let times = OperationStatistics::of_kernel(&totals.durations);
        let total_ms = times.total_duration_ms;
        Self {
            name: name.into(),
            count: times.count.saturating_add(totals.untimed),
            total_ms,
            mean_ms: times.avg_duration_ms,
            min_ms: times.min_duration_ms,
            max_ms: times.max_duration_ms,
            std_dev_ms: times.standard_deviation_ms,
            p50_ms: times.median_duration_ms,
            p95_ms: times.p95_duration_ms,
            p99_ms: times.p99_duration_ms,
            ops_per_second: total_ms.and_then(|ms| ratio(times.count as f64 * 1e3, ms)),
            parents: Vec::new(),
            allocation_count: Some(totals.allocation_count),
            total_allocations: Some(totals.allocated_bytes),
            self_ms: total_ms,
        }
    }
}

impl fmt::Display for ProfilerStats {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}: {} in {}, mean {}, p95 {}, p99 {}",
            self.name,
            units::count(self.count),
            units::duration(self.total_ms),
            units::duration(self.mean_ms),
            units::duration(self.p95_ms),
            units::duration(self.p99_ms),
        )
    }
}

pub(super) fn rows(profile: &Profile) -> Vec<ProfilerStats> {
    let scopes = profile.scopes.iter();
    let mut rows: Vec<_> = scopes.map(|(name, totals)| ProfilerStats::new(name, totals)).collect();
    sort_descending(&mut rows, |row| row.total_ms);
    rows
}
