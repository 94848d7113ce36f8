//! What a profile has gained since an earlier moment of its run.
//!
//! Counts, sums and histograms subtract exactly. An extreme that has not moved says nothing about
//! the time in between, and becomes unknown.

use std::collections::BTreeMap;

use super::*;

fn each_pair<K: Ord, V>(
    later: &mut BTreeMap<K, V>,
    earlier: &BTreeMap<K, V>,
    keep: impl Fn(&mut V, &V) -> bool,
) {
    later.retain(|key, later| earlier.get(key).is_none_or(|earlier| keep(later, earlier)));
}

fn take(later: &mut u64, earlier: u64) {
    *later = later.saturating_sub(earlier);
}

macro_rules! take_fields {
    ($later:expr, $earlier:expr; $($field:ident),*) => { $(take(&mut $later.$field, $earlier.$field);)* };
}

impl Profile {
    /// All of this profile, unless `earlier` is an earlier moment of the same recording.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut part = self.clone();
        let ([run], [before]) = (&mut part.runs[..], &earlier.runs[..]) else { return part };
        if run.identity() != before.identity() {
            return part;
        }
        run.started_at = before.time_at(before.duration_ns);
        take(&mut run.duration_ns, before.duration_ns);
        part.subtract(earlier);
        part
    }

    pub(crate) fn subtract(&mut self, earlier: &Self) {
        let part = self;
        sum(&mut part.host.building_ns, earlier.host.building_ns);
        sum(&mut part.host.waiting_ns, earlier.host.waiting_ns);
        take_fields!(part.lost, earlier.lost; dropped, invalid_timestamps);
        take(&mut part.lost.names_over_limit, earlier.lost.names_over_limit);
        part.scopes.pair_with(&earlier.scopes, scope);
        part.scopes = part.scopes.pruned();
        each_pair(&mut part.host.operations, &earlier.host.operations, operation);
        each_pair(&mut part.caches, &earlier.caches, cache);
        each_pair(&mut part.pools, &earlier.pools, pool);
        each_pair(&mut part.devices, &earlier.devices, |later, earlier| {
            each_pair(&mut later.transfers, &earlier.transfers, operation);
            each_pair(&mut later.kernels, &earlier.kernels, kernel);
            sum(&mut later.busy_ns, earlier.busy_ns);
            take(&mut later.watched_ns, earlier.watched_ns);
            take_fields!(later.short_gaps, earlier.short_gaps; count, total_ns);
            later.watched_ns > 0 || !later.transfers.is_empty() || !later.kernels.is_empty()
        });
    }
}

fn scope(later: &mut ScopeTotals, earlier: &ScopeTotals) {
    later.durations = later.durations.since(&earlier.durations);
    take_fields!(later, earlier; untimed, self_ns, away_ns, device_ns, reported_ns, unmatched_frees);
    take_fields!(later.heap_allocations, earlier.heap_allocations; count, bytes);
    take_fields!(later.device_allocations, earlier.device_allocations; count, bytes);
    peak(&mut later.heap_peak, earlier.heap_peak);
}

fn sum(later: &mut Sum, earlier: Sum) {
    later.0 = later.0.zip(earlier.0).and_then(|(all, before)| all.checked_sub(before));
}

fn count(later: &mut u64, earlier: &u64) -> bool {
    take(later, *earlier);
    *later > 0
}

fn peak(later: &mut Peak, earlier: Peak) {
    if *later == earlier && earlier != Peak::default() {
        *later = Peak(None);
    }
}

/// What it holds is as of the later moment.
fn cache(later: &mut CacheTotals, earlier: &CacheTotals) -> bool {
    take_fields!(later, earlier; memory_hits, disk_hits, memory_evictions, disk_evictions);
    take_fields!(later, earlier; compile_ns, saved_ns, loading_ns, storing_ns);
    each_pair(&mut later.misses, &earlier.misses, count);
    true
}

fn pool(later: &mut PoolTotals, earlier: &PoolTotals) -> bool {
    take_fields!(later, earlier; hits, misses, failures, releases);
    peak(&mut later.peak, earlier.peak);
    peak(&mut later.peak_requested, earlier.peak_requested);
    true
}

fn operation(later: &mut OperationTotals, earlier: &OperationTotals) -> bool {
    later.durations = later.durations.since(&earlier.durations);
    sum(&mut later.bytes, earlier.bytes);
    later.durations.count() > 0
}

fn kernel(later: &mut KernelTotals, earlier: &KernelTotals) -> bool {
    take_fields!(later, earlier; failed, untimed);
    later.queue_wait = later.queue_wait.since(&earlier.queue_wait);
    later.process_memory = later.process_memory.since(&earlier.process_memory);
    later.first.take_if(|_| earlier.first.is_some());
    later.memory = later.memory.since(&earlier.memory);
    later.buffers.rounded = later.buffers.rounded.since(&earlier.buffers.rounded);
    take_fields!(later.buffers, earlier.buffers; reused, proved_used_bytes, later_launches, read_only, fresh, churned, churned_bytes);
    sum(&mut later.buffers.given, earlier.buffers.given);
    sum(&mut later.buffers.proved_bytes, earlier.buffers.proved_bytes);
    each_pair(&mut later.samples, &earlier.samples, count);
    later.memory_sampled.take_if(|_| earlier.memory_sampled.is_some());
    later.variants.0.retain_mut(|(key, later)| {
        let Ok(place) = earlier.variants.place_of(key) else { return true };
        let earlier = &earlier.variants.0[place].1;
        later.warm_ups = later.warm_ups.since(&earlier.warm_ups);
        later.steady = later.steady.since(&earlier.steady);
        later.warm_ups.count() > 0 || later.steady.count() > 0
    });
    later.failed > 0 || later.untimed > 0 || !later.variants.0.is_empty()
}
