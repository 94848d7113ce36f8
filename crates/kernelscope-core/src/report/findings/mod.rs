//! What is most worth fixing. docs/findings.md gives each kind's threshold.

mod gpu;
mod memory;
mod time;

use foldhash::HashMap;
use serde::Serialize;

use super::{DeviceView, Report, ratio, sort_descending};
use crate::profile::KernelTotals;
use crate::text::elide;

/// Anything smaller is a trifle: first in itself, and then as a share of the run or of its peak.
const LEAST_MS: f64 = 20.0;
const LEAST_SHARE_OF_RUN: f64 = 0.05;
const LEAST_BYTES: u64 = 8 << 20;
const LEAST_SHARE_OF_PEAK: f64 = 0.1;
const LONGEST_NAME: usize = 60;

/// glibc keeps smaller blocks for reuse, and hands those of this size back to the system.
#[doc(hidden)]
pub const LEAST_UNMAPPED_BYTES: u64 = 32 << 20;

/// Something worth fixing.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// A kernel's or a device's name, a program's hash or a buffer.
    pub subject: String,
    /// The evidence, and then the remedy.
    pub message: String,
    pub estimated_saving_ms: Option<f64>,
    pub estimated_saving_bytes: Option<u64>,
    /// The position in `run.devices` of the kernel's device.
    pub device_index: Option<usize>,
    /// What it is ordered by where it has no saving.
    #[serde(skip)]
    cost_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    RepeatedBuild,
    BufferChurn,
    OverAllocation,
    UnusedBuffer,
    MemoryGrowth,
    MemoryPressure,
    RoundTrip,
    TransferBound,
    LaunchBound,
    UnstableTiming,
    FailedLaunches,
    ScalarKernel,
    HostBound,
    LowOccupancy,
    RegisterSpills,
}

impl FindingKind {
    pub(super) fn is_about_memory(self) -> bool {
        use FindingKind::*;
        matches!(
            self,
            BufferChurn
                | OverAllocation
                | UnusedBuffer
                | MemoryGrowth
                | MemoryPressure
                | RoundTrip
                | TransferBound
        )
    }
}

impl Finding {
    pub(crate) fn is_about(&self, kernel: &str, device_index: usize) -> bool {
        self.subject == kernel && self.device_index.is_none_or(|index| index == device_index)
    }

    fn new(kind: FindingKind, subject: &str, message: String) -> Self {
        let subject = subject.into();
        Self {
            kind,
            subject,
            message,
            estimated_saving_ms: None,
            estimated_saving_bytes: None,
            device_index: None,
            cost_ms: None,
        }
    }

    fn saving_ms(self, ms: f64) -> Self {
        Self { estimated_saving_ms: Some(ms), ..self }
    }

    /// For a cost of which an unknown part can be saved, as for transfers: their contents are never
    /// looked at, and new data has to be moved.
    fn costing_ms(self, ms: f64) -> Self {
        Self { cost_ms: Some(ms), ..self }
    }

    fn saving_bytes(self, bytes: u64) -> Self {
        Self { estimated_saving_bytes: Some(bytes), ..self }
    }
}

/// One kernel on one device.
#[derive(Clone, Copy)]
struct Kernel<'a> {
    name: &'a str,
    display_name: &'a str,
    view: &'a DeviceView<'a>,
    totals: &'a KernelTotals,
}

impl Kernel<'_> {
    /// Its name begins the message.
    fn finding(&self, kind: FindingKind, rest: String) -> Finding {
        let message = format!("{} {rest}", short(self.display_name));
        Finding { device_index: Some(self.view.index), ..Finding::new(kind, self.name, message) }
    }
}

fn short(name: &str) -> String {
    elide(name, LONGEST_NAME)
}

struct Evidence<'a> {
    report: &'a Report,
    devices: &'a [DeviceView<'a>],
    kernels: Vec<Kernel<'a>>,
}

impl Evidence<'_> {
    fn share_of_run(&self, ms: f64) -> Option<f64> {
        ratio(ms, self.report.run.duration_ms)
    }

    fn share_of_peak(&self, bytes: u64) -> Option<f64> {
        ratio(bytes as f64, self.report.device_memory.peak_live_bytes? as f64)
    }

    fn is_much_time(&self, ms: f64) -> bool {
        ms >= LEAST_MS && self.share_of_run(ms) >= Some(LEAST_SHARE_OF_RUN)
    }

    fn is_much_memory(&self, bytes: u64) -> bool {
        bytes >= LEAST_BYTES && self.share_of_peak(bytes) >= Some(LEAST_SHARE_OF_PEAK)
    }
}

/// Time before memory, the largest saving first, and last those whose saving is unknown.
pub(super) fn all(report: &Report, devices: &[DeviceView]) -> Vec<Finding> {
    let kernels = devices.iter().flat_map(|view| {
        view.totals.kernels.iter().map(move |(name, totals)| Kernel {
            name,
            display_name: report.display_name(name),
            view,
            totals,
        })
    });
    let evidence = Evidence { report, devices, kernels: kernels.collect() };
    let mut findings = time::findings(&evidence);
    findings.extend(memory::findings(&evidence));
    findings.extend(gpu::findings(&evidence));
    sort_descending(&mut findings, |finding| {
        finding.estimated_saving_bytes.map(|bytes| bytes as f64)
    });
    sort_descending(&mut findings, |finding| finding.estimated_saving_ms.or(finding.cost_ms));
    findings
}

pub(super) fn by_subject(findings: &[Finding]) -> HashMap<&str, Vec<&Finding>> {
    let mut all = HashMap::<_, Vec<_>>::default();
    findings
        .iter()
        .for_each(|finding| all.entry(finding.subject.as_str()).or_default().push(finding));
    all
}
