//! Findings about builds and executions.

use super::FindingKind::*;
use super::{Evidence, Finding, Kernel, short};
use crate::profile::{CPU_DEVICE, VariantKey, VariantTotals};
use crate::report::vectorization::Vectorization;
use crate::report::{DeviceView, ProgramStatistics, fractional_ms, ms};
use crate::text::units::{count, counted, duration, percent};

const MANY_LAUNCHES: u64 = 1000;
const LONGEST_TINY_KERNEL_NS: f64 = 20_000.0;
/// More than this for each launch is some other cost, such as a compile at the first.
const LONGEST_LAUNCH_MS: f64 = 0.2;
const FEWEST_TO_JUDGE_VARIATION: u64 = 30;

pub(super) fn findings(evidence: &Evidence) -> Vec<Finding> {
    let builds =
        evidence.report.programs.iter().filter_map(|program| repeated_build(evidence, program));
    let launching_ms = launching_while_idle_ms(evidence.report);
    let host_bound = launching_ms.and_then(|ms| host_bound(evidence, ms));
    let commands = evidence.report.operations.iter().filter(|row| row.operation.is_device_time());
    let commands: f64 = commands.map(|row| row.count as f64).sum();
    // Both are about the same gaps, and their remedies overlap.
    let launch_ms = launching_ms.filter(|_| host_bound.is_none()).map(|ms| ms / commands);
    let kernels = evidence.kernels.iter().flat_map(|kernel| {
        [
            failed_launches(kernel),
            launch_ms.and_then(|launch_ms| launch_bound(evidence, kernel, launch_ms)),
            unstable_timing(evidence, kernel),
            scalar_kernel(evidence, kernel),
        ]
    });
    builds.chain(host_bound).chain(kernels.flatten()).collect()
}

fn repeated_build(evidence: &Evidence, program: &ProgramStatistics) -> Option<Finding> {
    // Each device may need a build of its own.
    let is_repeated = program.repeat_count >= evidence.report.run.devices.len().max(1) as u64;
    (is_repeated && evidence.is_much_time(program.repeat_time_ms)).then(|| {
        let name = program.kernels.first().map_or_else(|| format!("Program {}", &program.program[..8]), |k| short(evidence.report.display_name(k)));
        let message = format!(
            "{name} was compiled {} times from the same source, and the repeats took {} of {}: build \
             it once, or run with --cache.",
            count(program.compile_count),
            duration(program.repeat_time_ms),
            duration(evidence.report.run.duration_ms),
        );
        Finding::new(RepeatedBuild, &program.program, message).saving_ms(program.repeat_time_ms)
    })
}

fn failed_launches(kernel: &Kernel) -> Option<Finding> {
    let totals = kernel.totals;
    let all =
        totals.failed.saturating_add(totals.untimed).saturating_add(totals.durations().count());
    (totals.failed > 0 && totals.failed >= all.div_ceil(100)).then(|| {
        let (failed, all) = (count(totals.failed), counted(all, "execution"));
        kernel.finding(
            FailedLaunches,
            format!("failed in {failed} of {all}: check its status, its arguments and its sizes."),
        )
    })
}

/// The host's time in launching and waiting during which no device was busy.
fn launching_while_idle_ms(report: &crate::Report) -> Option<f64> {
    let launching = report
        .scopes
        .iter()
        .filter(|row| row.is_api_call && row.name.contains("Kernel") && row.device_ms > Some(0.0));
    let launching_ms: f64 = launching.filter_map(|row| row.total_ms).sum();
    let busy_ms: f64 = report.run.devices.iter().map(|device| device.busy_ms).sum::<Option<_>>()?;
    let compiling_ms: f64 = report.kernels.iter().filter_map(|row| row.first_queue_wait_ms).sum();
    Some(launching_ms + report.run.host.waiting_ms? - busy_ms - compiling_ms)
}

/// What spares a device the host's work between launches.
fn fewer_launches(view: &DeviceView) -> &'static str {
    let is_pytorchs = |name: &String| name.starts_with("void at::");
    match view.device.platform.as_str() {
        "CUDA" if view.totals.kernels.keys().any(is_pytorchs) => {
            "use torch.compile(mode=\"reduce-overhead\") or a CUDA graph, or larger batches"
        }
        "CUDA" => "replay the launches as a CUDA graph, or give each launch more work",
        _ => "give each launch more work, and wait less often",
    }
}

/// Of the device with the most such idle time.
fn host_bound(evidence: &Evidence, launching_ms: f64) -> Option<Finding> {
    let view = evidence.devices.iter().max_by_key(|view| view.totals.short_gaps.total_ns)?;
    let gaps = view.totals.short_gaps;
    let (gaps_ms, launching_ms) = (ms(gaps.total_ns), launching_ms.max(0.0));
    let own_ms = (gaps_ms - launching_ms).min(evidence.report.run.host.own_work_ms?);
    let is_bound =
        gaps.count >= MANY_LAUNCHES && own_ms > launching_ms && evidence.is_much_time(own_ms);
    is_bound.then(|| {
        let message = format!(
            "{} stood idle {} times for about {} ({} in all) while the host prepared its next \
             command, and was busy for {}: {}.",
            short(&view.device.name),
            count(gaps.count),
            duration(gaps_ms / gaps.count as f64),
            duration(gaps_ms),
            duration(view.totals.busy_ns.0.map(ms)),
            fewer_launches(view),
        );
        Finding::new(HostBound, &view.device.name, message).saving_ms(gaps_ms)
    })
}

fn launch_bound(evidence: &Evidence, kernel: &Kernel, launch_ms: f64) -> Option<Finding> {
    let durations = kernel.totals.durations();
    let (mean_ns, launches) = (durations.mean()?, durations.count());
    let lost_ms = launch_ms * launches as f64;
    let is_bound = launches >= MANY_LAUNCHES
        && kernel.view.device.name != CPU_DEVICE
        && mean_ns <= LONGEST_TINY_KERNEL_NS
        && (fractional_ms(mean_ns)..LONGEST_LAUNCH_MS).contains(&launch_ms);
    (is_bound && evidence.is_much_time(lost_ms)).then(|| {
        let rest = format!(
            "ran for {} at a time, and each of its {} launches cost about {} more ({} in all): {}.",
            duration(fractional_ms(mean_ns)),
            count(launches),
            duration(launch_ms),
            duration(lost_ms),
            fewer_launches(kernel.view),
        );
        kernel.finding(LaunchBound, rest).saving_ms(lost_ms)
    })
}

fn unstable_timing(evidence: &Evidence, kernel: &Kernel) -> Option<Finding> {
    // Without a launch size, only equal memory shows that the calls had equal work.
    let memory = &kernel.totals.memory;
    let is_one_size = |key: &VariantKey| {
        !key.global.is_empty()
            || (key.program.is_none() && memory.min() > Some(0) && memory.min() == memory.max())
    };
    let excess = |variant: &VariantTotals| {
        let steady =
            Some(&variant.steady).filter(|steady| steady.count() >= FEWEST_TO_JUDGE_VARIATION)?;
        let (mean, median, p95) = (steady.mean()?, steady.median()?, steady.percentile(95)?);
        let is_unstable = steady.sample_deviation()? > 0.3 * mean && p95 > 2.0 * median;
        is_unstable
            .then(|| [(mean - median) * steady.count() as f64, median, p95].map(fractional_ms))
    };
    let variants = kernel
        .totals
        .variants
        .0
        .iter()
        .filter(|(key, variant)| is_one_size(key) && !variant.work_may_differ);
    let [excess_ms, median_ms, p95_ms] =
        variants.filter_map(|(_, variant)| excess(variant)).max_by(|a, b| a[0].total_cmp(&b[0]))?;
    evidence.is_much_time(excess_ms).then(|| {
        let rest = format!(
            "varies at one size, from a median of {} to a p95 of {} ({} above the median in all): look \
             for work that depends on its arguments, and for other users of the device.",
            duration(median_ms),
            duration(p95_ms),
            duration(excess_ms),
        );
        kernel.finding(UnstableTiming, rest).saving_ms(excess_ms)
    })
}

fn scalar_kernel(evidence: &Evidence, kernel: &Kernel) -> Option<Finding> {
    let share = Vectorization::of(kernel.totals)?.scalar_floating_point_share;
    let total_ms = ms(kernel.totals.durations().sum().try_into().ok()?);
    (share >= 0.75 && evidence.is_much_time(share * total_ms)).then(|| {
        let rest = format!(
            "spent {} of its {} on one floating-point number at a time (sampled): make its iterations \
             independent, as with several partial sums, or use vector types.",
            percent(100.0 * share),
            duration(total_ms),
        );
        // Two at a time is the least that any vector does.
 kernel.finding(ScalarKernel, rest).saving_ms(share * total_ms / 2.0)
    })
}
