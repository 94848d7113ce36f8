//! The device memory of the whole run.

use serde::Serialize;

use super::ms;
use crate::profile::{AllocationTotals, PeakBuffer};

#[derive(Clone, Debug, Serialize)]
pub struct DeviceMemory {
    pub allocation_count: u64,
    /// All that was ever allocated.
    pub allocated_bytes: u64,
    /// Refused for their size, or for lack of memory.
    pub allocation_failures: u64,
    /// The most that one process held at once.
    pub peak_live_bytes: Option<u64>,
    /// Not freed by the end.
    pub live_bytes: Option<u64>,
    /// Frees of memory whose allocation was not seen.
    pub unmatched_frees: u64,
    /// The largest of the buffers that made up the peak.
    pub peak_buffers: Option<Vec<PeakBuffer>>,
    /// The process with that peak: the most that it held in each step since the run began.
    pub over_time: Option<Vec<u64>>,
    pub step_ms: Option<f64>,
}

impl DeviceMemory {
    pub(super) fn new(totals: &AllocationTotals) -> Self {
        let fullest = totals.peak.0.map(|_| &totals.fullest);
        Self {
            allocation_count: totals.count,
            allocated_bytes: totals.bytes,
            allocation_failures: totals.failures,
            peak_live_bytes: totals.peak.0,
            live_bytes: totals.live_bytes.0,
            unmatched_frees: totals.unmatched_frees,
            peak_buffers: fullest.map(|fullest| fullest.buffers.clone()),
            over_time: fullest.map(|fullest| fullest.steps.clone()),
            step_ms: fullest
                .filter(|fullest| fullest.step_ns > 0)
                .map(|fullest| ms(fullest.step_ns)),
        }
    }
}
