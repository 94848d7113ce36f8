//! How each kernel ran on each device.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::vectorization::{Vectorization, why_unknown};
use super::{
    DeviceView, OperationStatistics, fractional_ms, ms, program_id, ratio, sort_descending,
};
use crate::profile::{Capacity, KernelTotals, Ranks, VariantKey, VariantTotals};
use crate::text::units::percent;
use crate::{DisplayNames, Distribution, Profile};

const LISTED_VARIANTS: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub struct ExecutionStatistics {
    pub kernel_name: String,
    /// What tables show: for a C++ name, only what tells it from the report's other kernels.
    pub display_name: String,
    /// The library whose own kernel it is, where that is known.
    pub library: Option<String>,
    pub device: String,
    /// The device's position in `run.devices`, which tells identical ones apart.
    pub device_index: usize,
    /// Successful, failed and unfinished.
    pub total_executions: u64,
    pub successful_executions: u64,
    pub failed_executions: u64,
    pub unfinished_executions: u64,
    pub success_rate: Option<f64>,
    pub total_execution_time_ms: Option<f64>,
    pub average_execution_time_ms: Option<f64>,
    /// Its share, from 0 to 1, of the time of all kernels.
    pub time_share: Option<f64>,
    pub last_execution_time: Option<Timestamp>,
    /// Sampled, like the next three: at least half of its time is in packed instructions.
    pub use_vectorization: Option<bool>,
    pub vector_width: Option<u32>,
    pub vectorization_factor: Option<u32>,
    pub packed_time_share: Option<f64>,
    /// The CPU time of the samples that those rest on.
    pub sampled_ms: Option<f64>,
    /// Why those five are unknown, and what would fill them.
    pub vectorization_unknown_because: Option<&'static str>,
    /// From start to end.
    pub timing: OperationStatistics,
    /// From queued to start.
    pub queue_wait: OperationStatistics,
    pub first_execution_ms: Option<f64>,
    /// Some drivers compile a kernel here, before its first start.
    pub first_queue_wait_ms: Option<f64>,
    /// The most costly few of `variant_count`.
    pub variants: Vec<VariantStatistics>,
    pub variant_count: usize,
    /// Where the profiles of several ranks were merged.
    pub ranks: Option<RankSpread>,
    #[doc(hidden)]
    #[serde(skip)]
    pub durations: Distribution,
    /// The largest of all its variants' steady timings, listed or not.
    #[doc(hidden)]
    #[serde(skip)]
    pub worst_variation_percent: Option<f64>,
}

/// A kernel's total time in each rank that ran it.
#[derive(Clone, Debug, Serialize)]
pub struct RankSpread {
    pub count: u64,
    pub slowest_rank: u32,
    pub slowest_ms: f64,
    pub mean_ms: f64,
    pub fastest_rank: u32,
    pub fastest_ms: f64,
}

/// The slowest rank, and how far it is above the mean.
impl fmt::Display for RankSpread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let above = ratio(100.0 * (self.slowest_ms - self.mean_ms), self.mean_ms);
        write!(f, "{} (+{})", self.slowest_rank, percent(above))
    }
}

/// The executions of one program's kernel at one launch size.
#[derive(Clone, Debug, Serialize)]
pub struct VariantStatistics {
    pub program: Option<String>,
    /// `None` where it is unknown, and for the variant that gathers those beyond the limit.
    pub global_size: Option<Vec<u64>>,
    /// Also `None` where the driver chose it.
    pub work_group_size: Option<Vec<u64>>,
    pub local_memory_bytes: Option<u64>,
    pub private_memory_bytes: Option<u64>,
    /// For each thread.
    pub registers: Option<u32>,
    /// The share of a multiprocessor's threads that launches of this kind can use at most.
    pub occupancy: Option<f64>,
    pub timing: OperationStatistics,
    /// Without the first execution in each process.
    pub steady_timing: OperationStatistics,
}

impl ExecutionStatistics {
    fn new(
        name: &str,
        names: &DisplayNames,
        view: &DeviceView,
        totals: &KernelTotals,
        profile: &Profile,
    ) -> Self {
        let durations = totals.durations();
        let timing = OperationStatistics::of_kernel(&durations);
        let successful = timing.count.saturating_add(totals.untimed);
        let ended = successful.saturating_add(totals.failed);
        let mut variants: Vec<_> = totals.variants.0.iter().collect();
        variants.sort_by_key(|(_, variant)| {
            std::cmp::Reverse(variant.steady.sum().saturating_add(variant.warm_ups.sum()))
        });
        let sampled = Vectorization::of(totals);
        let packing = sampled.as_ref().map(|sampled| sampled.packing);
        Self {
            kernel_name: name.into(),
            display_name: names.get(name).into(),
            library: library_of(name, totals).map(String::from),
            device: view.device.name.clone(),
            device_index: view.index,
            total_executions: ended.saturating_add(totals.unfinished),
            successful_executions: successful,
            failed_executions: totals.failed,
            unfinished_executions: totals.unfinished,
            success_rate: ratio(successful as f64, ended as f64),
            total_execution_time_ms: timing.total_duration_ms,
            average_execution_time_ms: timing.avg_duration_ms,
            time_share: None,
            last_execution_time: totals.launched.map(|window| window.last),
            use_vectorization: packing.map(|packing| packing.is_some()),
            vector_width: packing.map(|packing| packing.map_or(0, |(bits, _)| bits.into())),
            vectorization_factor: packing
                .map(|packing| packing.map_or(1, |(_, lanes)| lanes.into()))
                .filter(|lanes| *lanes > 0),
            packed_time_share: sampled.as_ref().map(|sampled| sampled.packed_share),
            sampled_ms: sampled.map(|sampled| sampled.sampled_ms),
            vectorization_unknown_because: why_unknown(totals, view.device, &profile.sampling),
            timing,
            queue_wait: OperationStatistics::of_kernel(&totals.queue_wait),
            first_execution_ms: totals.first.and_then(|first| first.duration_ns).map(ms),
            first_queue_wait_ms: totals.first.and_then(|first| first.queue_wait_ns).map(ms),
            ranks: totals.ranks.filter(|ranks| ranks.count > 1).map(
                |Ranks { count, slowest, fastest }| RankSpread {
                    count,
                    slowest_rank: slowest.1,
                    slowest_ms: ms(slowest.0),
                    mean_ms: fractional_ms(durations.sum() as f64 / count as f64),
                    fastest_rank: fastest.1,
                    fastest_ms: ms(fastest.0),
                },
            ),
            durations,
            worst_variation_percent: (variants.iter())
                .filter_map(|(_, variant)| {
                    variant.steady.sample_deviation().zip(variant.steady.mean())
                })
                .filter_map(|(deviation, mean)| ratio(100.0 * deviation, mean))
                .reduce(f64::max),
            variant_count: variants.len(),
            variants: (variants.into_iter().take(LISTED_VARIANTS))
                .map(|(key, totals)| VariantStatistics::new(key, totals, view.totals.capacity))
                .collect(),
        }
    }

    pub fn execution_count(&self) -> u64 {
        self.total_executions
    }

    pub fn average_execution_time(&self) -> Option<Duration> {
        self.average_execution_time_ms.map(|ms| Duration::from_secs_f64(ms / 1e3))
    }
}

impl VariantStatistics {
    fn new(key: &VariantKey, totals: &VariantTotals, capacity: Option<Capacity>) -> Self {
        let known = |sizes: &Vec<u64>| (!sizes.is_empty()).then(|| sizes.clone());
        Self {
            program: key.program.map(program_id),
            global_size: known(&key.global),
            work_group_size: known(&key.local),
            local_memory_bytes: key.local_memory_bytes,
            private_memory_bytes: key.private_memory_bytes,
            registers: key.registers,
            occupancy: capacity.and_then(|capacity| Some(capacity.occupancy(key)?.share)),
            timing: OperationStatistics::of_kernel(&totals.durations()),
            steady_timing: OperationStatistics::of_kernel(&totals.steady),
        }
    }
}

/// Libraries that are linked into the program, or that compile at run time, show only in names.
pub(super) fn library_of<'a>(name: &str, totals: &'a KernelTotals) -> Option<&'a str> {
    const BY_START: [(&str, &str); 16] = [
        ("at::", "PyTorch"),
        ("triton_poi_", "Inductor"),
        ("triton_per_", "Inductor"),
        ("triton_red_", "Inductor"),
        ("triton_tem_", "Inductor"),
        ("cub::", "CUB"),
        ("thrust::", "Thrust"),
        ("cutlass", "CUTLASS"),
        ("cupy_", "CuPy"),
        ("cudnn", "cuDNN"),
        ("cublas", "cuBLAS"),
        ("nvjet_", "cuBLAS"),
        ("ampere_", "cuBLAS"),
        ("volta_", "cuBLAS"),
        ("turing_", "cuBLAS"),
        ("nccl", "NCCL"),
    ];
    let name = name.trim_start_matches("void ");
    let by_name =
        || BY_START.iter().find(|(start, _)| name.starts_with(start)).map(|(_, library)| *library);
    let by_tag = || name.contains("_xmma_").then_some("cuBLAS");
    totals.library.as_deref().or_else(by_name).or_else(by_tag)
}

pub(super) fn rows(
    profile: &Profile,
    devices: &[DeviceView],
    names: &DisplayNames,
) -> Vec<ExecutionStatistics> {
    let mut rows = Vec::new();
    for view in devices {
        let kernels = view.totals.kernels.iter();
        rows.extend(
            kernels
                .map(|(name, totals)| ExecutionStatistics::new(name, names, view, totals, profile)),
        );
    }
    let all_ms = rows.iter().filter_map(|row| row.total_execution_time_ms).sum();
    for row in &mut rows {
        row.time_share = row.total_execution_time_ms.and_then(|ms| ratio(ms, all_ms));
    }
    sort_descending(&mut rows, |row| row.total_execution_time_ms);
    rows
}
