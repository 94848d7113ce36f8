//! The totals of kernelscope's own cache and pools.

use std::collections::BTreeMap;

use kernelscope_wire::totals::{CacheFigures, MissReason, PoolFigures};
use serde::{Deserialize, Serialize};

use super::Peak;
use crate::Merge;
use crate::merge::merge_fields;

/// For one kernel type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CacheTotals {
    pub memory_hits: u64,
    pub disk_hits: u64,
    /// By their reason.
    pub misses: BTreeMap<String, u64>,
    pub memory_evictions: u64,
    pub disk_evictions: u64,
    pub compile_ns: u64,
    /// What the hits had once cost to compile, and what they cost to load.
    pub saved_ns: u64,
    pub loading_ns: u64,
    pub storing_ns: u64,
    pub memory_entries: u64,
    pub memory_bytes: u64,
    pub memory_only_entries: u64,
    pub disk: DiskTotals,
}

merge_fields!(
    CacheTotals: memory_hits, disk_hits, misses, memory_evictions, disk_evictions, compile_ns,
    saved_ns, loading_ns, storing_ns;
    levels: memory_entries, memory_bytes, memory_only_entries, disk
);

/// Processes share the disk, so the latest look at it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DiskTotals {
    pub seen_at_unix_ns: u64,
    pub entries: u64,
    pub bytes: u64,
}

impl Merge for DiskTotals {
    fn merge_from(&mut self, other: &Self) {
        *self = (*self).max(*other);
    }
}

impl From<CacheFigures> for CacheTotals {
    fn from(figures: CacheFigures) -> Self {
        let misses = MissReason::ALL.iter().zip(figures.misses).filter(|(_, count)| *count > 0);
        Self {
            memory_hits: figures.memory_hits,
            disk_hits: figures.disk_hits,
            misses: misses
                .map(|(reason, count)| (format!("{reason:?}").to_lowercase(), count))
                .collect(),
            memory_evictions: figures.memory_evictions,
            disk_evictions: figures.disk_evictions,
            compile_ns: figures.compile_ns,
            saved_ns: figures.saved_ns,
            loading_ns: figures.loading_ns,
            storing_ns: figures.storing_ns,
            memory_entries: figures.memory_entries,
            memory_bytes: figures.memory_bytes,
            memory_only_entries: figures.memory_only_entries,
            disk: DiskTotals {
                seen_at_unix_ns: figures.disk_seen_at,
                entries: figures.disk_entries,
                bytes: figures.disk_bytes,
            },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolTotals {
    pub hits: u64,
    pub misses: u64,
    pub failures: u64,
    pub releases: u64,
    pub requested_bytes: u64,
    pub rounded_bytes: u64,
    pub idle_bytes: u64,
    pub peak_requested: Peak,
    pub peak: Peak,
}

merge_fields!(
    PoolTotals: hits, misses, failures, releases, peak_requested, peak;
    levels: requested_bytes, rounded_bytes, idle_bytes
);

impl From<PoolFigures> for PoolTotals {
    fn from(figures: PoolFigures) -> Self {
        let PoolFigures {
            hits,
            misses,
            failures,
            releases,
            requested_bytes,
            rounded_bytes,
            idle_bytes,
            ..
        } = figures;
        let [peak_requested, peak] =
            [figures.peak_requested_bytes, figures.peak_bytes].map(|bytes| Peak(Some(bytes)));
        Self {
            hits,
            misses,
            failures,
            releases,
            requested_bytes,
            rounded_bytes,
            idle_bytes,
            peak_requested,
            peak,
        }
    }
}
