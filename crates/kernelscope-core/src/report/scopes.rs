//! Host time, by name and as a tree.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{OperationStatistics, ms, ratio, sort_descending};
use crate::profile::{Allocations, ScopeKind, ScopeTotals, Visit};
use crate::text::units;
use crate::{Merge, Profile};

/// The times are `None` for calls that are counted without being timed.
#[derive(Clone, Debug, Serialize)]
pub struct ProfilerStats {
    pub name: String,
    /// The calls that have ended.
    pub count: u64,
    /// The calls that had begun and not ended. They are in no other figure.
    pub open_count: u64,
    /// Over all calls, children included, so recursion counts at each level.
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
    /// Heap in Rust scopes and device memory otherwise, children included, and once in recursion.
    pub allocation_count: Option<u64>,
    /// The bytes of those allocations, whether or not they were freed again.
    pub total_allocations: Option<u64>,
    /// The most that its thread's heap grew during one call.
    pub peak_live_bytes: Option<u64>,
    /// Its own frees that were surely of memory older than the call.
    pub unmatched_frees: Option<u64>,
    /// Without its children on the same thread.
    pub self_ms: Option<f64>,
    /// Its share, from 0 to 1, of the self time of all scopes.
    pub self_share: Option<f64>,
    /// For async scopes, the part of `total_ms` in which they were being polled.
    pub polled_ms: Option<f64>,
    /// Of the kernels and transfers that it issued, children included.
    pub device_ms: Option<f64>,
    pub is_api_call: bool,
}

/// The figures of a scope at one place in the tree. Its children follow it, one level deeper.
#[derive(Clone, Debug, Serialize)]
pub struct CallTreeNode {
    pub depth: usize,
    /// Its name is also above it, where its time has been counted already.
    pub is_recursive: bool,
    #[serde(flatten)]
    pub stats: ProfilerStats,
}

/// The figures that a scope has only together with its children.
#[derive(Clone, Copy, Default)]
struct Inclusive {
    device_ns: u64,
    device_allocations: Allocations,
    heap_allocations: Allocations,
}

crate::merge::merge_fields!(Inclusive: device_ns, device_allocations, heap_allocations);

impl ProfilerStats {
    fn new(name: &str, totals: &ScopeTotals, inclusive: Inclusive, all_self_ns: f64) -> Self {
        let times = OperationStatistics::of_kernel(&totals.durations);
        let total_ms = times.total_duration_ms;
        let has_heap = totals.kind == ScopeKind::RustWithHeap;
        let allocations = match totals.kind {
            ScopeKind::RustWithHeap => Some(inclusive.heap_allocations),
            ScopeKind::ApiCall | ScopeKind::Range => Some(inclusive.device_allocations),
            ScopeKind::Rust | ScopeKind::Unknown => None,
        };
        let self_ns = (times.count > 0 || totals.self_ns > 0).then_some(totals.self_ns);
        Self {
            name: name.into(),
            count: times.count.saturating_add(totals.untimed),
            open_count: totals.open,
            total_ms,
            mean_ms: times.avg_duration_ms,
            min_ms: times.min_duration_ms,
            max_ms: times.max_duration_ms,
            std_dev_ms: times.standard_deviation_ms,
            p50_ms: times.median_duration_ms,
            p95_ms: times.p95_duration_ms,
            p99_ms: times.p99_duration_ms,
            ops_per_second: total_ms.and_then(|ms| ratio(times.count as f64 * 1e3, ms)),
            parents: totals.callers.iter().cloned().collect(),
            allocation_count: allocations.map(|allocations| allocations.count),
            total_allocations: allocations.map(|allocations| allocations.bytes),
            peak_live_bytes: totals.heap_peak.0.filter(|_| has_heap && self_ns.is_some()),
            unmatched_frees: has_heap.then_some(totals.unmatched_frees),
            self_ms: self_ns.map(ms),
            self_share: self_ns.and_then(|ns| ratio(ns as f64, all_self_ns)),
            polled_ms: total_ms.filter(|_| totals.away_ns > 0).map(|all| all - ms(totals.away_ns)),
            device_ms: (inclusive.device_ns > 0).then(|| ms(inclusive.device_ns)),
            is_api_call: totals.kind == ScopeKind::ApiCall,
        }
    }
}

impl fmt::Display for ProfilerStats {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}: {} in {}, mean {}, p95 {}, p99 {}",
            crate::text::printable(&self.name),
            units::count(self.count),
            units::duration(self.total_ms),
            units::duration(self.mean_ms),
            units::duration(self.p95_ms),
            units::duration(self.p99_ms),
        )
    }
}

pub(super) fn rows_and_tree(profile: &Profile) -> (Vec<ProfilerStats>, Vec<CallTreeNode>) {
    let visits = profile.scopes.walk();
    let all_self_ns = visits.iter().map(|visit| visit.totals.self_ns as f64).sum();
    let mut inclusive = vec![Inclusive::default(); visits.len()];
    for (at, Visit { parent, totals, .. }) in visits.iter().enumerate().rev() {
        let ScopeTotals { device_allocations, heap_allocations, .. } = **totals;
        let device_ns = totals.device_ns.saturating_add(totals.reported_ns);
        inclusive[at].merge_from(&Inclusive { device_ns, device_allocations, heap_allocations });
        let whole = inclusive[at];
        parent.inspect(|parent| inclusive[*parent].merge_from(&whole));
    }

    let mut by_name = BTreeMap::<_, (ScopeTotals, Inclusive)>::new();
    // The names above the node in hand, and the depth at which each came first.
    let (mut above, mut first_depths) = (Vec::new(), foldhash::HashMap::default());
    let mut tree = Vec::new();
    for (Visit { depth, name, totals, .. }, inclusive) in visits.into_iter().zip(inclusive) {
        above.truncate(depth);
        let is_recursive = first_depths.get(name).is_some_and(|at| above.get(*at) == Some(&name));
        above.push(name);
        let row = by_name.entry(name).or_default();
        row.0.merge_from(totals);
        if !is_recursive {
            first_depths.insert(name, depth);
            row.1.merge_from(&inclusive);
        }
        let stats = ProfilerStats::new(name, totals, inclusive, all_self_ns);
        tree.push(CallTreeNode { depth, is_recursive, stats });
    }
    let mut rows: Vec<_> = (by_name.iter())
        .map(|(name, (totals, inclusive))| {
            ProfilerStats::new(name, totals, *inclusive, all_self_ns)
        })
        .collect();
    sort_descending(&mut rows, |row| row.total_ms);
    (rows, tree)
}

/// Keeps the nodes that are `wanted`, and those above them.
pub fn prune_tree(
    tree: &mut Vec<CallTreeNode>,
    mut wanted: impl FnMut(usize, &CallTreeNode) -> bool,
) {
    let mut needed_below = 0;
    let mut keep: Vec<_> = (tree.iter().enumerate().rev())
        .map(|(at, node)| {
            let is_kept = wanted(at, node) || node.depth < needed_below;
            needed_below = if is_kept { node.depth } else { needed_below };
            is_kept
        })
        .collect();
    tree.retain(|_| keep.pop() == Some(true));
}
