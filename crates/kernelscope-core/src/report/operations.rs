//! Percentiles and variation for one kind of work.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{fractional_ms, ms, ratio};
use crate::profile::{Operation, OperationTotals, Sum};
use crate::text::units;
use crate::{Distribution, Merge, Profile};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OperationStatistics {
    pub operation: Operation,
    pub count: u64,
    pub total_duration_ms: Option<f64>,
    pub min_duration_ms: Option<f64>,
    pub max_duration_ms: Option<f64>,
    pub avg_duration_ms: Option<f64>,
    pub median_duration_ms: Option<f64>,
    pub p95_duration_ms: Option<f64>,
    pub p99_duration_ms: Option<f64>,
    /// The sample's, so `None` for one value.
    pub standard_deviation_ms: Option<f64>,
    pub coefficient_of_variation_percent: Option<f64>,
    pub consistency: Option<Consistency>,
    /// Moved or allocated.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Consistency {
    /// Below 10% variation.
    VeryConsistent,
    /// Below 20%.
    ModeratelyConsistent,
    /// Up to 30%.
    Variable,
    HighlyVariable,
}

impl Consistency {
    fn of(variation_percent: f64) -> Self {
        match variation_percent {
            ..10.0 => Self::VeryConsistent,
            ..20.0 => Self::ModeratelyConsistent,
            ..=30.0 => Self::Variable,
            _ => Self::HighlyVariable,
        }
    }
}

impl OperationStatistics {
    pub(super) fn new(operation: Operation, durations: &Distribution, bytes: Option<u64>) -> Self {
        let deviation = durations.sample_deviation();
        let variation =
            deviation.zip(durations.mean()).and_then(|(sd, mean)| ratio(100.0 * sd, mean));
        Self {
            operation,
            count: durations.count(),
            total_duration_ms: durations.mean().map(|_| fractional_ms(durations.sum() as f64)),
            min_duration_ms: durations.min().map(ms),
            max_duration_ms: durations.max().map(ms),
            avg_duration_ms: durations.mean().map(fractional_ms),
            median_duration_ms: durations.median().map(fractional_ms),
            p95_duration_ms: durations.percentile(95).map(fractional_ms),
            p99_duration_ms: durations.percentile(99).map(fractional_ms),
            standard_deviation_ms: deviation.map(fractional_ms),
            coefficient_of_variation_percent: variation,
            consistency: variation.map(Consistency::of),
            bytes,
        }
    }

    pub(super) fn of_kernel(durations: &Distribution) -> Self {
        Self::new(Operation::KernelExecution, durations, None)
    }

    /// The bandwidth, for work that touches every byte. A map or an allocation may touch none.
    pub fn bytes_per_second(&self) -> Option<f64> {
        let lazy = matches!(self.operation, Operation::Map | Operation::BufferAllocation);
        ratio(self.bytes.filter(|_| !lazy)? as f64 * 1e3, self.total_duration_ms?)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::KernelExecution => "kernel execution",
            Self::TransferHostToDevice => "host to device",
            Self::TransferDeviceToHost => "device to host",
            Self::TransferDeviceToDevice => "device to device",
            Self::TransferHostToHost => "host to host",
            Self::Fill => "fill",
            Self::Map => "map",
            Self::Unmap => "unmap",
            Self::Migrate => "migrate",
            Self::KernelCompilation => "compilation",
            Self::BufferAllocation => "allocation",
            Self::BufferDeallocation => "deallocation",
            Self::Synchronization => "synchronization",
        })
    }
}

impl fmt::Display for OperationStatistics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}: {} in {}, median {}, p95 {}, p99 {}, variation {}",
            self.operation,
            units::count(self.count),
            units::duration(self.total_duration_ms),
            units::duration(self.median_duration_ms),
            units::duration(self.p95_duration_ms),
            units::duration(self.p99_duration_ms),
            units::percent(self.coefficient_of_variation_percent),
        )
    }
}

pub(super) fn rows(profile: &Profile) -> Vec<OperationStatistics> {
    let mut all: BTreeMap<_, OperationTotals> = profile.host.operations.clone();
    for device in profile.devices.values() {
        all.merge_from(&device.transfers);
        for kernel in device.kernels.values() {
            let executions = OperationTotals { durations: kernel.durations(), bytes: Sum(None) };
            all.entry(Operation::KernelExecution).or_default().merge_from(&executions);
        }
    }
    (all.iter())
        .map(|(kind, totals)| OperationStatistics::new(*kind, &totals.durations, totals.bytes.0))
        .collect()
}
