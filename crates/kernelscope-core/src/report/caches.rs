//! How often compiling was avoided.

use jiff::Timestamp;
use serde::Serialize;

use super::{ms, ratio};
use crate::profile::ObservedCache;
use crate::{Merge, Profile};

/// In the row named `observed`, a program loaded from a binary is a hit, one compiled from
/// source is a miss, and one released and later compiled again is an eviction.
#[derive(Clone, Debug, Serialize)]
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
    pub memory_cache_entries: Option<u64>,
    pub disk_cache_entries: Option<u64>,
    pub cached_kernel_count: Option<u64>,
    pub memory_usage: Option<u64>,
    pub current_memory_usage_mb: Option<f64>,
    pub total_cache_size: Option<u64>,
    pub eviction_count: u64,
    pub collected_at: Timestamp,
    /// Spent on misses.
    pub compile_time_ms: f64,
    pub time_saved_ms: Option<f64>,
}

pub(super) fn rows(profile: &Profile, written_at: Timestamp) -> Vec<KernelCacheStatistics> {
    let mut all = ObservedCache::default();
    profile.observed_caches.values().for_each(|cache| all.merge_from(cache));
    let row = |(kernel_type, cache): (&String, &ObservedCache)| {
        let total_requests = cache.hits.saturating_add(cache.misses);
        KernelCacheStatistics {
            name: "observed".into(),
            kernel_type: kernel_type.clone(),
            total_requests,
            cache_hits: cache.hits,
            cache_misses: cache.misses,
            hit_rate: ratio(cache.hits as f64, total_requests as f64),
            total_hits: all.hits,
            total_misses: all.misses,
            memory_cache_entries: None,
            disk_cache_entries: None,
            cached_kernel_count: None,
            memory_usage: None,
            current_memory_usage_mb: None,
            total_cache_size: None,
            eviction_count: cache.evictions,
            collected_at: written_at,
            compile_time_ms: ms(cache.compile_ns),
            time_saved_ms: None,
        }
    };
    profile.observed_caches.iter().map(row).collect()
}
