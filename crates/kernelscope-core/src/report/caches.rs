//! How often compiling was avoided.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{ms, ratio};
use crate::profile::{CacheTotals, ObservedCache};
use crate::{Merge, Profile};

/// The row named `kernelscope` is our cache. In the row named `observed`, a program loaded from a
/// binary is a hit, one compiled from source is a miss, and one released and later compiled again
/// is an eviction; what cannot be seen from outside is `None`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelCacheStatistics {
    pub name: String,
    pub kernel_type: String,
    pub total_requests: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub hit_rate: Option<f64>,
    /// Over all kernel types.
    pub total_hits: u64,
    pub total_misses: u64,
    pub memory_hits: Option<u64>,
    pub disk_hits: Option<u64>,
    /// `new`; the part of the key that changed (`source`, `includes`, `options`, `device`,
    /// `compiler`, `environment`); or `corrupt`, `refused` or `uncacheable`.
    pub miss_reasons: Option<BTreeMap<String, u64>>,
    pub memory_cache_entries: Option<u64>,
    pub disk_cache_entries: Option<u64>,
    /// An entry that is in both tiers counts once.
    pub cached_kernel_count: Option<u64>,
    /// The memory tier's bytes.
    pub memory_usage: Option<u64>,
    pub current_memory_usage_mb: Option<f64>,
    /// The bytes of both tiers.
    pub total_cache_size: Option<u64>,
    /// From either tier, to keep it within its limit.
    pub eviction_count: u64,
    pub collected_at: Timestamp,
    /// Spent on misses.
    pub compile_time_ms: f64,
    /// What the hits had cost to compile, less their loading.
    pub time_saved_ms: Option<f64>,
    /// Spent fetching binaries from the driver and writing them.
    pub store_time_ms: Option<f64>,
}

impl KernelCacheStatistics {
    fn new(name: &str, kernel_type: &str, hits: u64, misses: u64, collected_at: Timestamp) -> Self {
        let total_requests = hits.saturating_add(misses);
        Self {
            name: name.into(),
            kernel_type: kernel_type.into(),
            total_requests,
            cache_hits: hits,
            cache_misses: misses,
            hit_rate: ratio(hits as f64, total_requests as f64),
            collected_at,
            ..Self::default()
        }
    }

    /// The rows of our own cache.
    #[doc(hidden)]
    pub fn of(caches: &BTreeMap<String, CacheTotals>, at: Timestamp) -> Vec<Self> {
        with_totals(caches.iter().map(|(kernel_type, cache)| {
            let hits = cache.memory_hits.saturating_add(cache.disk_hits);
            let misses = cache.misses.values().copied().fold(0, u64::saturating_add);
            Self {
                memory_hits: Some(cache.memory_hits),
                disk_hits: Some(cache.disk_hits),
                miss_reasons: Some(cache.misses.clone()),
                memory_cache_entries: Some(cache.memory_entries),
                disk_cache_entries: Some(cache.disk.entries),
                cached_kernel_count: Some(
                    cache.disk.entries.saturating_add(cache.memory_only_entries),
                ),
                memory_usage: Some(cache.memory_bytes),
                current_memory_usage_mb: Some(cache.memory_bytes as f64 / 1_048_576.0),
                total_cache_size: Some(cache.memory_bytes.saturating_add(cache.disk.bytes)),
                eviction_count: cache.memory_evictions.saturating_add(cache.disk_evictions),
                compile_time_ms: ms(cache.compile_ns),
                time_saved_ms: Some(ms(cache.saved_ns) - ms(cache.loading_ns)),
                store_time_ms: Some(ms(cache.storing_ns)),
                ..Self::new("kernelscope", kernel_type, hits, misses, at)
            }
        }))
    }
}

fn with_totals(rows: impl Iterator<Item = KernelCacheStatistics>) -> Vec<KernelCacheStatistics> {
    let mut rows: Vec<_> = rows.collect();
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for row in &rows {
        let (hits, misses) = totals.entry(row.name.clone()).or_default();
        hits.merge_from(&row.cache_hits);
        misses.merge_from(&row.cache_misses);
    }
    rows.iter_mut().for_each(|row| (row.total_hits, row.total_misses) = totals[&row.name]);
    rows
}

pub(super) fn rows(profile: &Profile, at: Timestamp) -> Vec<KernelCacheStatistics> {
    let observed =
        |((name, kernel_type), cache): (&(String, String), &ObservedCache)| KernelCacheStatistics {
            eviction_count: cache.evictions,
            compile_time_ms: ms(cache.compile_ns),
            ..KernelCacheStatistics::new(name, kernel_type, cache.hits, cache.misses, at)
        };
    let observed = with_totals(profile.observed_caches.iter().map(observed));
    [observed, KernelCacheStatistics::of(&profile.caches, at)].concat()
}
