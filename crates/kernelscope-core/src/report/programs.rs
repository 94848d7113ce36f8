//! What each program cost to build.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{ms, program_id, sort_descending};
use crate::Profile;

#[derive(Clone, Debug, Serialize)]
pub struct ProgramStatistics {
    /// A hash of its text and options.
    pub program: String,
    /// Those of its kernels that were launched.
    pub kernels: Vec<String>,
    pub compile_count: u64,
    pub load_count: u64,
    pub failure_count: u64,
    /// Compiling, loading and linking.
    pub build_time_ms: f64,
    /// Reading its binaries back, which makes some drivers finish compiling.
    pub binary_fetch_time_ms: f64,
    /// The compiles that followed a successful one in the same process.
    pub repeat_count: u64,
    pub repeat_time_ms: f64,
}

pub(super) fn rows(profile: &Profile) -> Vec<ProgramStatistics> {
    let mut kernels_of = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, kernel) in profile.devices.values().flat_map(|device| &device.kernels) {
        for program in kernel.variants.keys().filter_map(|key| key.program) {
            kernels_of.entry(program).or_default().insert(name);
        }
    }
    let mut rows: Vec<_> = (profile.programs.iter())
        .map(|(hash, totals)| ProgramStatistics {
            program: program_id(*hash),
            kernels: kernels_of.remove(hash).into_iter().flatten().cloned().collect(),
            compile_count: totals.compiles,
            load_count: totals.loads,
            failure_count: totals.failures,
            build_time_ms: ms(totals.build_ns),
            binary_fetch_time_ms: ms(totals.fetch_ns),
            repeat_count: totals.repeats,
            repeat_time_ms: ms(totals.repeat_ns),
        })
        .collect();
    sort_descending(&mut rows, |row| Some(row.build_time_ms + row.binary_fetch_time_ms));
    rows
}
