//! The memory that each kernel was given.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allocators::unused_share;
use super::vectorization::Vectorization;
use super::{DeviceView, Finding, ratio, sort_descending};
use crate::profile::{
    AllocatorTotals, BufferUse, C_HEAP, CPU_DEVICE, KernelTotals, UsageBasis, named_enum,
};
use crate::{Profile, size_class};

/// The name of the pools of `HostMemory`.
const HOST_POOL: &str = "host";

/// One sample is one accepted launch whose arguments were all known.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryUsageAnalysis {
    pub kernel_name: String,
    pub device: String,
    pub device_index: usize,
    pub usage_basis: UsageBasis,
    pub sample_count: u64,
    pub minimum_memory_usage: Option<u64>,
    pub average_memory_usage: Option<f64>,
    pub peak_memory_usage: Option<u64>,
    /// The population's.
    pub memory_variance: Option<f64>,
    pub memory_standard_deviation: Option<f64>,
    /// 1 − deviation / mean, and at least 0.
    pub memory_efficiency_score: Option<f64>,
    pub analysis_time: Timestamp,
    /// From the first sample to the last.
    pub analysis_time_window_ms: Option<f64>,
    /// The p99 of the samples, with each buffer rounded up to the pool's size class.
    pub recommended_memory_allocation: Option<u64>,
    /// 100 × (allocated − used) / used, over the buffers whose use can be proved.
    pub allocation_overhead_percentage: Option<f64>,
    /// The share of its buffers that were not new.
    pub pooling_effectiveness_score: Option<f64>,
    /// 1 − peak bytes in use / peak bytes held, for the allocator behind its device.
    pub fragmentation_score: Option<f64>,
    pub fragmentation_basis: Option<FragmentationBasis>,
    pub access_patterns: Option<Vec<AccessPattern>>,
    /// Those that are known.
    pub pressure_indicators: BTreeMap<&'static str, f64>,
    /// The messages of the memory findings about it.
    pub recommendations: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FragmentationBasis {
    Measured,
    /// The program's allocations and frees, replayed on a best-fit heap.
    Modelled,
}

named_enum! {
    AccessPattern {
        ReadOnlyInput = "read_only_input",
        WriteOnlyOutput = "write_only_output",
        Resident = "resident",
        UploadedEachLaunch = "uploaded_each_launch",
        DownloadedEachLaunch = "downloaded_each_launch",
        RoundTrip = "round_trip",
        FreshEachLaunch = "fresh_each_launch",
        Growing = "growing",
        GatherScatter = "gather_scatter",
    }
}

impl MemoryUsageAnalysis {
    fn new(
        name: &str,
        view: &DeviceView,
        totals: &KernelTotals,
        profile: &Profile,
        written_at: Timestamp,
    ) -> Self {
        let (usage_basis, samples) = totals.memory_samples();
        let deviation = samples.population_variance().map(f64::sqrt);
        let unevenness = deviation.zip(samples.mean()).and_then(|(sd, mean)| ratio(sd, mean));
        let window = totals.memory_sampled.map(|window| window.last.duration_since(window.first));
        let buffers = &totals.buffers;
        let (is_reported, is_blind) =
            (usage_basis == UsageBasis::Reported, usage_basis == UsageBasis::Process);
        let is_one_figure = is_reported || is_blind;
        let p99 = if is_one_figure { samples } else { &buffers.rounded }
            .percentile(99)
            .filter(|_| samples.count() > 0)
            .map(|bytes| bytes.ceil() as u64);
        let proved = match is_blind {
            true => largest_allocator(profile, false)
                .and_then(|all| Some((all.peak_in_use_bytes, all.peak_requested_bytes?))),
            false => buffers.proved_bytes.0.map(|all| (all, buffers.proved_used_bytes)),
        };
        let overhead =
            proved.and_then(|(all, used)| ratio(all.saturating_sub(used) as f64, used as f64));
        let fragmentation = fragmentation(view, is_reported, profile);
        let is_seen =
            samples.count() > 0 && !is_one_figure && buffers.largest_buffer_bytes.0.is_some();
        let seconds = window.map_or(0.0, |window| window.as_secs_f64());
        Self {
            kernel_name: name.into(),
            device: view.device.name.clone(),
            device_index: view.index,
            usage_basis,
            sample_count: samples.count(),
            minimum_memory_usage: samples.min(),
            average_memory_usage: samples.mean(),
            peak_memory_usage: samples.max(),
            memory_variance: samples.population_variance(),
            memory_standard_deviation: deviation,
            memory_efficiency_score: unevenness.map(|share| (1.0 - share).max(0.0)),
            analysis_time: written_at,
            analysis_time_window_ms: window.map(|window| window.as_millis_f64()),
            recommended_memory_allocation: p99
                .and_then(|bytes| Some(if is_one_figure { size_class(bytes)?.1 } else { bytes })),
            allocation_overhead_percentage: overhead.map(|share| 100.0 * share),
            pooling_effectiveness_score: buffers
                .given
                .0
                .filter(|_| !is_blind)
                .and_then(|all| ratio(buffers.reused as f64, all as f64)),
            fragmentation_score: fragmentation.map(|(score, _)| score),
            fragmentation_basis: fragmentation.map(|(_, basis)| basis),
            access_patterns: is_seen.then(|| patterns(totals)),
            pressure_indicators: if is_blind {
                pressure_of_process(view, samples.max(), profile)
            } else if is_seen {
                pressure(view, buffers, profile, seconds)
            } else {
                BTreeMap::new()
            },
            recommendations: Vec::new(),
        }
    }
}

fn largest_allocator(profile: &Profile, is_host: bool) -> Option<&AllocatorTotals> {
    let of_that_side = profile.allocators.iter().filter(|(name, _)| (*name == C_HEAP) == is_host);
    of_that_side.map(|(_, totals)| totals).max()
}

fn fragmentation(
    view: &DeviceView,
    is_reported: bool,
    profile: &Profile,
) -> Option<(f64, FragmentationBasis)> {
    let is_host = view.device.name == CPU_DEVICE;
    let pools = profile.pools.iter().filter(|(name, _)| (*name == HOST_POOL) == is_host);
    let pools = pools.filter_map(|(_, pool)| pool.peak_requested.0.zip(pool.peak.0));
    let allocator =
        largest_allocator(profile, is_host).map(|all| (all.peak_in_use_bytes, all.peak_held_bytes));
    let largest = pools.max_by_key(|peaks| peaks.1).or(allocator);
    let measured = largest.and_then(|(in_use, held)| {
        Some((unused_share(in_use, held)?, FragmentationBasis::Measured))
    });
    measured.or_else(|| {
        let fullest = profile
            .allocations
            .peak
            .0
            .filter(|_| !is_host && !is_reported)
            .map(|_| &profile.allocations.fullest)?;
        Some((
            unused_share(fullest.peak_bytes, fullest.modelled_heap_bytes)?,
            FragmentationBasis::Modelled,
        ))
    })
}

/// How much more the process held at its last launch than at its first, if that rose steadily.
pub(super) fn growth_bytes(buffers: &BufferUse) -> Option<u64> {
    let is_steady = buffers.rises / 4 > buffers.falls;
    buffers.risen_bytes.checked_sub(buffers.fallen_bytes).filter(|bytes| is_steady && *bytes > 0)
}

fn patterns(totals: &KernelTotals) -> Vec<AccessPattern> {
    let buffers = &totals.buffers;
    let nearly_always =
        |launches: u64| launches > 0 && launches as f64 >= 0.9 * buffers.later_launches as f64;
    let observed = [
        (AccessPattern::ReadOnlyInput, buffers.read_only > 0),
        (AccessPattern::WriteOnlyOutput, buffers.write_only > 0),
        (AccessPattern::Resident, nearly_always(buffers.resident)),
        (AccessPattern::UploadedEachLaunch, nearly_always(buffers.uploaded)),
        (AccessPattern::DownloadedEachLaunch, nearly_always(buffers.downloaded)),
        (AccessPattern::RoundTrip, buffers.round_trips > 0),
        (AccessPattern::FreshEachLaunch, nearly_always(buffers.fresh)),
        (AccessPattern::Growing, growth_bytes(buffers).is_some()),
        (
            AccessPattern::GatherScatter,
            Vectorization::of(totals).is_some_and(|v| v.gathering_share >= 0.25),
        ),
    ];
    observed
        .into_iter()
        .filter_map(|(pattern, is_observed)| is_observed.then_some(pattern))
        .collect()
}

fn pressure(
    view: &DeviceView,
    buffers: &BufferUse,
    profile: &Profile,
    seconds: f64,
) -> BTreeMap<&'static str, f64> {
    if view.device.name == CPU_DEVICE {
        let rate = buffers
            .given
            .0
            .and_then(|all| ratio(all.saturating_sub(buffers.reused) as f64, seconds));
        return rate.map(|rate| ("allocations_per_second", rate)).into_iter().collect();
    }
    let indicators = [
        (
            "largest_allocation_share",
            share(buffers.largest_buffer_bytes.0, view.device.largest_allocation_bytes),
        ),
        ("allocations_per_second", ratio(buffers.allocations as f64, seconds)),
        (
            "growth_bytes_per_second",
            ratio(buffers.risen_bytes as f64 - buffers.fallen_bytes as f64, seconds),
        ),
    ];
    let known = indicators.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.chain(pressure_of_process(view, buffers.most_live_bytes.0, profile)).collect()
}

fn share(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    ratio(part? as f64, whole? as f64)
}

fn pressure_of_process(
    view: &DeviceView,
    held: Option<u64>,
    profile: &Profile,
) -> BTreeMap<&'static str, f64> {
    let share = share(held, view.device.memory_bytes).map(|share| ("device_memory_share", share));
    share
        .into_iter()
        .chain([("allocation_failures", profile.allocation_failures() as f64)])
        .collect()
}

pub(super) fn rows(
    profile: &Profile,
    devices: &[DeviceView],
    written_at: Timestamp,
) -> Vec<MemoryUsageAnalysis> {
    let mut rows = Vec::new();
    for view in devices {
        let kernels = view.totals.kernels.iter();
        rows.extend(
            kernels.map(|(name, k)| MemoryUsageAnalysis::new(name, view, k, profile, written_at)),
        );
    }
    sort_descending(&mut rows, |row| row.peak_memory_usage.map(|bytes| bytes as f64));
    rows
}

pub(super) fn recommend(rows: &mut [MemoryUsageAnalysis], findings: &[Finding]) {
    let by_subject = super::findings::by_subject(findings);
    for row in rows {
        let own = by_subject.get(row.kernel_name.as_str()).into_iter().flatten();
        let own = own.filter(|finding| {
            finding.kind.is_about_memory() && finding.is_about(&row.kernel_name, row.device_index)
        });
        row.recommendations = own.map(|finding| finding.message.clone()).collect();
    }
}
