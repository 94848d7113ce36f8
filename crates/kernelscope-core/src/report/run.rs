//! The run as a whole: how it ended, and where the host's and the devices' time went.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{DeviceView, fractional_ms, ms};
use crate::Profile;
use crate::profile::{CPU_DEVICE, Ending, Lost, Run, SamplingMethod};
use crate::text::units::duration;

/// For merged profiles, times are sums over the runs, and the command is the earliest one's.
#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub command: Vec<String>,
    pub started_at: Option<Timestamp>,
    pub duration_ms: f64,
    /// Of merged runs, the first that is not 0.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// The program exited by itself, and every process was measured to its end.
    pub complete: bool,
    /// `--delay` left out its beginning.
    pub began_earlier: bool,
    /// `--duration` left out its end.
    pub went_on: bool,
    pub run_count: usize,
    pub processes: Vec<ProcessSummary>,
    pub process_count: u64,
    /// Those that outlived the program, or could not be measured at all.
    pub processes_missed: u64,
    pub host: HostSummary,
    pub devices: Vec<DeviceSummary>,
    /// Of merged runs, those that all of them agree on.
    pub tags: BTreeMap<String, String>,
    /// How running code was sampled in its processes, or why it was not.
    pub sampling: Vec<SamplingMethod>,
    /// Refused, or ended in an error.
    pub failed_transfers: u64,
    pub lost: Lost,
    /// What the reader must know to take the figures rightly.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProcessSummary {
    pub pid: u32,
    pub name: String,
    pub host: String,
    pub rank: Option<u32>,
    pub launches: u64,
}

/// The three add up to the run's duration.
#[derive(Clone, Debug, Serialize)]
pub struct HostSummary {
    /// While any thread was building a program.
    pub building_ms: Option<f64>,
    /// While any thread was waiting for a device, and none was building.
    pub waiting_ms: Option<f64>,
    pub own_work_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DeviceSummary {
    pub name: String,
    pub host: String,
    /// A UUID, a bus address or an index.
    pub identity: String,
    pub platform: String,
    pub driver: String,
    pub memory_bytes: Option<u64>,
    /// Its kernels run on the host's processor.
    pub is_cpu: bool,
    /// Above 1 where the devices of one model were added up; then it has no host or identity.
    pub folded_count: u64,
    /// Sums of durations, so overlapping commands count twice.
    pub kernel_ms: Option<f64>,
    pub transfer_ms: Option<f64>,
    /// The union of its commands' intervals.
    pub busy_ms: Option<f64>,
    /// The most that `busy_ms` and `idle_ms` can be wrong by; nearly always 0.
    pub busy_uncertainty_ms: Option<f64>,
    /// The rest of the run.
    pub idle_ms: Option<f64>,
}

impl RunSummary {
    pub(super) fn new(profile: &Profile, devices: &[DeviceView]) -> Self {
        let runs = &profile.runs;
        let earliest = runs.iter().min_by_key(|run| run.started_at);
        let sum = |part: fn(&Run) -> u64| runs.iter().map(part).fold(0, u64::saturating_add);
        let duration_ns = sum(|run| run.duration_ns);
        let processes_missed = sum(|run| run.processes_missed);
        let exit_codes: Option<Vec<_>> = (runs.iter())
            .map(|run| if let Some(Ending::Exit(code)) = run.ending { Some(code) } else { None })
            .collect();
        let mut tags = earliest.map(|run| run.tags.clone()).unwrap_or_default();
        tags.retain(|key, value| runs.iter().all(|run| run.tags.get(key) == Some(value)));
        let (building, waiting) = (profile.host.building_ns.0, profile.host.waiting_ns.0);
        let own_work = (building.zip(waiting)).map(|(building, waiting)| {
            duration_ns.saturating_sub(building).saturating_sub(waiting)
        });
        Self {
            command: earliest.map(|run| run.command.clone()).unwrap_or_default(),
            started_at: earliest.map(|run| run.started_at),
            duration_ms: ms(duration_ns),
            complete: exit_codes.is_some() && processes_missed == 0,
            exit_code: exit_codes.map(|codes| codes.into_iter().find(|c| *c != 0).unwrap_or(0)),
            signal: runs.iter().find_map(|run| match run.ending? {
                Ending::Signal(signal) => Some(signal),
                Ending::Exit(_) => None,
            }),
            began_earlier: runs.iter().any(|run| run.delay_ns > 0),
            went_on: runs.iter().any(|run| run.went_on),
            run_count: runs.len(),
            processes: runs.iter().flat_map(processes_of).collect(),
            process_count: sum(|run| run.process_count),
            processes_missed,
            host: HostSummary {
                building_ms: building.map(ms),
                waiting_ms: waiting.map(ms),
                own_work_ms: own_work.map(ms),
            },
            devices: devices.iter().map(DeviceSummary::new).collect(),
            tags,
            sampling: profile.sampling.iter().copied().collect(),
            failed_transfers: profile.failed_transfers,
            lost: profile.lost,
            notices: profile.notices.iter().cloned().chain(reach(runs)).collect(),
        }
    }
}

/// Of the first run that was saved before its end.
fn reach(runs: &[Run]) -> Option<String> {
    let run = runs.iter().find(|run| run.recorder.is_some())?;
    Some(format!(
        "This profile reaches only to {} into the run ({:.0}). The run is still going on, or all of \
         kernelscope was killed.",
        duration(ms(run.duration_ns.saturating_add(run.delay_ns))),
        run.time_at(run.duration_ns),
    ))
}

fn processes_of(run: &Run) -> impl Iterator<Item = ProcessSummary> {
    run.processes.iter().map(|process| ProcessSummary {
        pid: process.pid,
        name: process.name.clone(),
        host: run.host.clone(),
        rank: run.rank,
        launches: process.launches,
    })
}

impl DeviceSummary {
    fn new(view: &DeviceView) -> Self {
        let DeviceView { device, totals, .. } = view;
        let variants = totals.kernels.values().flat_map(|kernel| kernel.variants.totals());
        let kernels = variants.flat_map(|variant| [&variant.warm_ups, &variant.steady]);
        let transfers = totals.transfers.values().map(|transfer| &transfer.durations);
        let kernel_ns: f64 = kernels.fold(0.0, |sum, durations| sum + durations.sum() as f64);
        let transfer_ns: f64 = transfers.fold(0.0, |sum, durations| sum + durations.sum() as f64);
        let busy_ns = totals.busy_ns.0;
        // Where commands went untimed, a sum of 0 is no measurement.
        let measured = |ns: f64| (ns > 0.0 || busy_ns.is_some()).then(|| fractional_ms(ns));
        Self {
            name: device.name.clone(),
            host: device.host.clone(),
            identity: device.identity.clone(),
            platform: device.platform.clone(),
            driver: device.driver.clone(),
            memory_bytes: device.memory_bytes,
            is_cpu: device.is_cpu || device.name == CPU_DEVICE,
            folded_count: totals.folded_count.max(1),
            kernel_ms: measured(kernel_ns),
            transfer_ms: measured(transfer_ns),
            busy_ms: busy_ns.map(ms),
            busy_uncertainty_ms: busy_ns.map(|_| ms(totals.busy_uncertainty_ns)),
            idle_ms: busy_ns.map(|busy_ns| ms(totals.watched_ns.saturating_sub(busy_ns))),
        }
    }
}
