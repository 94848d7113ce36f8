//! The call tree. Rust scopes, NVTX ranges and API calls are its nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Peak;
use crate::merge::merge_fields;
use crate::{Distribution, Merge};

/// Names a node within one tree.
pub type NodeId = u32;

/// Flat, because scopes can be nested deeper than a stack can recurse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScopeTree(BTreeMap<(NodeId, String), (NodeId, ScopeTotals)>);

/// Apart from `durations` and `heap_peak`, nothing here includes the node's children.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScopeTotals {
    pub durations: Distribution,
    /// Calls that were counted without being timed.
    pub untimed: u64,
    /// Calls that had begun and not ended.
    pub open: u64,
    pub self_ns: u64,
    /// The part of `durations` in which a task was not being polled.
    pub away_ns: u64,
    /// Of the device work that it issued.
    pub device_ns: u64,
    /// Of more device work, which the program timed itself.
    pub reported_ns: u64,
    pub device_allocations: Allocations,
    pub heap_allocations: Allocations,
    pub heap_peak: Peak,
    pub unmatched_frees: u64,
    pub kind: ScopeKind,
    /// The names that it ran directly under. Where recursion is folded, that is not its parent's.
    pub callers: BTreeSet<String>,
}

merge_fields!(
    ScopeTotals: durations, untimed, self_ns, away_ns, device_ns, reported_ns, device_allocations,
    heap_allocations, heap_peak, unmatched_frees, kind, callers;
    levels: open
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocations {
    pub count: u64,
    pub bytes: u64,
}

merge_fields!(Allocations: count, bytes);

/// Where one name is of several kinds, the later one here holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ScopeKind {
    /// Known only as the place of API calls.
    #[default]
    Unknown,
    ApiCall,
    Range,
    RustWithHeap,
    Rust,
}

impl Merge for ScopeKind {
    fn merge_from(&mut self, other: &Self) {
        *self = (*self).max(*other);
    }
}

/// A node, as a walk meets it.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    /// The position of its parent in the walk.
    pub parent: Option<usize>,
    pub depth: usize,
    pub name: &'a str,
    pub totals: &'a ScopeTotals,
}

impl ScopeTree {
    pub const ROOT: NodeId = 0;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The child of `parent` with this name, which is made if need be.
    pub fn node(&mut self, parent: NodeId, name: &str) -> (NodeId, &mut ScopeTotals) {
        let fresh = self.0.len() as NodeId + 1;
        let (id, totals) =
            self.0.entry((parent, name.into())).or_insert((fresh, Default::default()));
        (*id, totals)
    }

    pub fn totals_mut(&mut self) -> impl Iterator<Item = &mut ScopeTotals> {
        self.0.values_mut().map(|(_, totals)| totals)
    }

    /// Every node before its children, and the most costly sibling first.
    pub fn walk(&self) -> Vec<Visit<'_>> {
        let (mut visits, mut seen) = (Vec::new(), BTreeSet::new());
        let mut waiting = vec![(Self::ROOT, None)];
        while let Some((id, visit)) = waiting.pop() {
            let depth = visit.map_or(0, |visit: Visit| visit.depth + 1);
            let parent = visit.map(|_| visits.len());
            visits.extend(visit);
            // A file can hold anything, also a cycle.
            if !seen.insert(id) {
                continue;
            }
            let children = self.0.range((id, String::new())..).take_while(|((of, _), _)| *of == id);
            let mut children: Vec<_> = children.collect();
            children.sort_by_key(|(_, (_, totals))| {
                std::cmp::Reverse(if totals.open > 0 { u128::MAX } else { totals.durations.sum() })
            });
            waiting.extend(children.into_iter().rev().map(|((_, name), (id, totals))| {
                (*id, Some(Visit { parent, depth, name, totals }))
            }));
        }
        visits
    }

    /// Calls `change` with each node of `other`, and the node of the same path here.
    pub fn pair_with(
        &mut self,
        other: &Self,
        mut change: impl FnMut(&mut ScopeTotals, &ScopeTotals),
    ) {
        let mut ids = Vec::new();
        for visit in other.walk() {
            let (id, totals) = self.node(visit.parent.map_or(Self::ROOT, |at| ids[at]), visit.name);
            change(totals, visit.totals);
            ids.push(id);
        }
    }

    /// Without the nodes in and under which nothing happened.
    pub fn pruned(&self) -> Self {
        let visits = self.walk();
        let mut wanted = vec![false; visits.len()];
        for (at, Visit { parent, totals, .. }) in visits.iter().enumerate().rev() {
            let counts = [totals.durations.count(), totals.untimed, totals.open, totals.self_ns];
            wanted[at] |= counts.iter().any(|count| *count > 0)
                || totals.device_ns > 0
                || totals.reported_ns > 0
                || totals.heap_allocations.count > 0;
            parent.inspect(|parent| wanted[*parent] |= wanted[at]);
        }
        let (mut kept, mut ids) = (Self::default(), vec![Self::ROOT; visits.len()]);
        for (at, visit) in visits.iter().enumerate().filter(|(at, _)| wanted[*at]) {
            let (id, totals) = kept.node(visit.parent.map_or(Self::ROOT, |at| ids[at]), visit.name);
            (ids[at], *totals) = (id, visit.totals.clone());
        }
        kept
    }
}

impl Merge for ScopeTree {
    fn subtract(&mut self, earlier: &Self) {
        self.pair_with(earlier, ScopeTotals::subtract);
        *self = self.pruned();
    }

    fn merge_from(&mut self, other: &Self) {
        self.pair_with(other, ScopeTotals::merge_from);
    }
}
