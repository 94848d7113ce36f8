//! The memory that each kernel was given, and that the program held.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{DeviceView, ratio, sort_descending};
use crate::profile::{AllocationTotals, KernelTotals, UsageBasis};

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
    pub recommended_memory_allocation: Option<u64>,
    pub allocation_overhead_percentage: Option<f64>,
    pub pooling_effectiveness_score: Option<f64>,
    pub fragmentation_score: Option<f64>,
    pub fragmentation_basis: Option<String>,
    pub access_patterns: Option<Vec<String>>,
    pub pressure_indicators: Option<BTreeMap<String, f64>>,
    pub recommendations: Option<Vec<String>>,
}

impl MemoryUsageAnalysis {
    fn new(name: &str, view: &DeviceView, totals: &KernelTotals, written_at: Timestamp) -> Self {
        let samples = &totals.memory;
        let deviation = samples.population_variance().map(f64::sqrt);
        let unevenness = deviation.zip(samples.mean()).and_then(|(sd, mean)| ratio(sd, mean));
        let window = totals.memory_sampled.map(|window| window.last.duration_since(window.first));
        Self {
            kernel_name: name.into(),
            device: view.device.name.clone(),
            device_index: view.index,
            usage_basis: totals.memory_basis,
            sample_count: samples.count(),
            minimum_memory_usage: samples.min(),
            average_memory_usage: samples.mean(),
            peak_memory_usage: samples.max(),
            memory_variance: samples.population_variance(),
            memory_standard_deviation: deviation,
            memory_efficiency_score: unevenness.map(|share| (1.0 - share).max(0.0)),
            analysis_time: written_at,
            analysis_time_window_ms: window.map(|window| window.as_millis_f64()),
            recommended_memory_allocation: None,
            allocation_overhead_percentage: None,
            pooling_effectiveness_score: None,
            fragmentation_score: None,
            fragmentation_basis: None,
            access_patterns: None,
            pressure_indicators: None,
            recommendations: None,
        }
    }
}

/// The device memory of the whole run.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceMemory {
    pub allocation_count: u64,
    /// All that was ever allocated.
    pub allocated_bytes: u64,
    /// The most that one process held at once.
    pub peak_live_bytes: Option<u64>,
    /// Not freed by the end.
    pub live_bytes: Option<u64>,
    /// Frees of memory whose allocation was not seen.
    pub unmatched_frees: u64,
}

impl DeviceMemory {
    pub(super) fn new(totals: &AllocationTotals) -> Self {
        Self {
            allocation_count: totals.count,
            allocated_bytes: totals.bytes,
            peak_live_bytes: totals.peak.0,
            live_bytes: totals.live_bytes.0,
            unmatched_frees: totals.unmatched_frees,
        }
    }
}

pub(super) fn rows(devices: &[DeviceView], written_at: Timestamp) -> Vec<MemoryUsageAnalysis> {
    let mut rows = Vec::new();
    for view in devices {
        let kernels = view.totals.kernels.iter();
        rows.extend(kernels.map(|(name, k)| MemoryUsageAnalysis::new(name, view, k, written_at)));
    }
    sort_descending(&mut rows, |row| row.peak_memory_usage.map(|bytes| bytes as f64));
    rows
}
