//! The five statistics, derived from a [`Profile`] and nothing else.
//!
//! Durations are milliseconds and sizes are bytes. What cannot be known is `None`.

mod allocators;
mod caches;
mod device_memory;
mod findings;
mod kernels;
mod memory;
mod operations;
mod pools;
mod programs;
mod queries;
mod run;
mod scopes;
mod vectorization;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::profile::{Device, DeviceTotals};
use crate::{DisplayNames, Merge, Profile};
pub use allocators::AllocatorStatistics;
pub use caches::KernelCacheStatistics;
pub use device_memory::DeviceMemory;
pub use findings::{Finding, FindingKind, LEAST_UNMAPPED_BYTES};
pub use kernels::{ExecutionStatistics, RankSpread, VariantStatistics};
pub use memory::{AccessPattern, FragmentationBasis, MemoryUsageAnalysis};
pub use operations::{Consistency, OperationStatistics};
pub use pools::PoolStatistics;
pub use programs::ProgramStatistics;
pub use run::{DeviceSummary, HostSummary, ProcessSummary, RunSummary};
pub use scopes::{CallTreeNode, ProfilerStats, prune_tree};

/// The version of the JSON form. It rises only when a field is removed or changes its meaning.
pub const SCHEMA: u32 = 1;

/// The five statistics of a run. It serializes to the JSON of `kernelscope report --format json`,
/// and displays as the summary.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub schema: u32,
    pub run: RunSummary,
    /// The most costly first.
    pub kernels: Vec<ExecutionStatistics>,
    pub operations: Vec<OperationStatistics>,
    /// The largest peak first.
    pub memory: Vec<MemoryUsageAnalysis>,
    pub caches: Vec<KernelCacheStatistics>,
    /// The most costly first.
    pub scopes: Vec<ProfilerStats>,
    /// The largest saving first.
    pub findings: Vec<Finding>,
    pub device_memory: DeviceMemory,
    pub pools: Vec<PoolStatistics>,
    pub allocators: Vec<AllocatorStatistics>,
    /// The most costly first.
    pub programs: Vec<ProgramStatistics>,
    /// Each scope before its children, and the most costly sibling first.
    pub call_tree: Vec<CallTreeNode>,
    #[serde(skip)]
    profile: Arc<Profile>,
    #[serde(skip)]
    names: DisplayNames,
}

/// A device with the totals of all ranks that used it.
struct DeviceView<'a> {
    device: &'a Device,
    /// Its position in [`RunSummary::devices`].
    index: usize,
    totals: Cow<'a, DeviceTotals>,
}

impl Report {
    pub fn new(profile: impl Into<Arc<Profile>>) -> Self {
        let shared = profile.into();
        let profile = &*shared;
        let (scopes, call_tree) = scopes::rows_and_tree(profile);
        let mut folded = BTreeMap::<_, Cow<DeviceTotals>>::new();
        for (key, totals) in &profile.devices {
            folded
                .entry(&key.device)
                .and_modify(|all| all.to_mut().merge_from(totals))
                .or_insert(Cow::Borrowed(totals));
        }
        let devices: Vec<_> = (folded.into_iter().enumerate())
            .map(|(index, (device, totals))| DeviceView { device, index, totals })
            .collect();
        let written_at = profile.runs.iter().map(|run| run.time_at(run.duration_ns)).max();
        let written_at = written_at.unwrap_or_default();
        let names = devices.iter().flat_map(|view| view.totals.kernels.keys());
        let names = DisplayNames::of(names.map(String::as_str));
        let mut report = Self {
            schema: SCHEMA,
            run: RunSummary::new(profile, &devices),
            kernels: kernels::rows(profile, &devices, &names),
            operations: operations::rows(profile),
            memory: memory::rows(profile, &devices, written_at),
            caches: caches::rows(profile, written_at),
            scopes,
            findings: Vec::new(),
            device_memory: DeviceMemory::new(&profile.allocations),
            pools: profile
                .pools
                .iter()
                .map(|(name, pool)| PoolStatistics::of(name, pool))
                .collect(),
            allocators: allocators::rows(profile),
            programs: programs::rows(profile),
            call_tree,
            profile: Arc::clone(&shared),
            names,
        };
        // The ranks of separate jobs say nothing about each other.
        let ranks: BTreeSet<_> = profile.runs.iter().filter_map(|run| run.rank).collect();
        if ranks.len() < profile.runs.len() {
            report.kernels.iter_mut().for_each(|row| row.ranks = None);
        }
        report.findings = findings::all(&report, &devices);
        memory::recommend(&mut report.memory, &report.findings);
        report
    }
}

fn ms(ns: u64) -> f64 {
    fractional_ms(ns as f64)
}

fn fractional_ms(ns: f64) -> f64 {
    ns / 1e6
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// Sorts the largest first and the unknown last. Ties keep their order.
pub fn sort_descending<T>(rows: &mut [T], key: impl Fn(&T) -> Option<f64>) {
    rows.sort_by(|a, b| key(b).unwrap_or(f64::MIN).total_cmp(&key(a).unwrap_or(f64::MIN)));
}

fn program_id(hash: u64) -> String {
    format!("{hash:016x}")
}
