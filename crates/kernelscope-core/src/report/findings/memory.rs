//! Findings about buffers and transfers.

use std::collections::BTreeMap;

use super::FindingKind::*;
use super::{Evidence, Finding, Kernel, LEAST_UNMAPPED_BYTES, short};
use crate::Merge;
use crate::profile::{CPU_DEVICE, Operation, PeakBuffer};
use crate::report::memory::growth_bytes;
use crate::report::{fractional_ms, ratio};
use crate::text::units::{bytes, count, counted, duration, percent};

/// Fewer launches or buffers than this make no habit.
const FEWEST_REPEATS: u64 = 8;
/// Each page of a new buffer costs a fault or a clearing, and this many cost tens of milliseconds.
const MUCH_CHURNED_BYTES: u64 = 128 << 20;
/// At a gigabyte or two a second, less than this for each millisecond of the run is a trifle.
const MUCH_CHURNED_BYTES_PER_MS: f64 = 100_000.0;
/// A model: a microsecond for each 4 KiB page that the host's processor touches for the first time.
const FAULT_MS_PER_BYTE: f64 = 0.001 / 4096.0;
const NEARLY_FULL: f64 = 0.9;

pub(super) fn findings(evidence: &Evidence) -> Vec<Finding> {
    let kernels = evidence.kernels.iter().flat_map(|kernel| {
        [
            buffer_churn(evidence, kernel),
            round_trip(evidence, kernel),
            transfer_bound(evidence, kernel),
        ]
    });
    let whole_run = [unused_buffers(evidence), memory_growth(evidence), memory_pressure(evidence)];
    whole_run.into_iter().chain(kernels).flatten().chain(over_allocation(evidence)).collect()
}

fn buffer_churn(evidence: &Evidence, kernel: &Kernel) -> Option<Finding> {
    let buffers = Some(&kernel.totals.buffers)
        .filter(|buffers| buffers.churned.min(buffers.fresh) >= FEWEST_REPEATS)?;
    let calls = [Operation::BufferAllocation, Operation::BufferDeallocation];
    let each_ms: f64 =
        calls.iter().filter_map(|call| evidence.report.operation(*call)?.avg_duration_ms).sum();
    let is_much_memory = buffers.churned_bytes >= MUCH_CHURNED_BYTES
        && buffers.churned_bytes as f64
            >= MUCH_CHURNED_BYTES_PER_MS * evidence.report.run.duration_ms;
    let is_rust = kernel.view.device.name == CPU_DEVICE;
    let calls_ms = if is_rust { 0.0 } else { each_ms * buffers.churned as f64 };
    let has_faults = (is_rust || kernel.view.device.is_cpu)
        && buffers.churned_bytes / buffers.churned >= LEAST_UNMAPPED_BYTES;
    let saving_ms = match has_faults {
        true => Some(calls_ms + FAULT_MS_PER_BYTE * buffers.churned_bytes as f64),
        false => evidence.is_much_time(calls_ms).then_some(calls_ms),
    };
    (is_much_memory || evidence.is_much_time(calls_ms)).then(|| {
        let (times, all) = (count(buffers.churned), bytes(buffers.churned_bytes));
        let seen = match is_rust {
            true => format!("allocated large buffers and freed them again in {times} of its calls ({all} in all)"),
            false => format!("was given {times} new buffers ({all} in all), each after one of its size had been freed"),
        };
        let rest = format!("{seen}: keep them between launches, or take them from a pool.");
        Finding { estimated_saving_ms: saving_ms, ..kernel.finding(BufferChurn, rest) }
    })
}

/// At the device's average rate in each direction.
fn transfer_ms(kernel: &Kernel, uploaded_bytes: u64, downloaded_bytes: u64) -> f64 {
    let time = |operation, moved: u64| {
        let all = kernel.view.totals.transfers.get(&operation)?;
        let (share, durations) = (ratio(moved as f64, all.bytes.0? as f64)?, &all.durations);
        // Where these are nearly all, the slowest is the first, whose page faults would remain.
        let once_ns = if share > 0.8 { durations.max()? as f64 - durations.median()? } else { 0.0 };
        Some(share * fractional_ms(durations.sum() as f64 - once_ns))
    };
    time(Operation::TransferHostToDevice, uploaded_bytes).unwrap_or(0.0)
        + time(Operation::TransferDeviceToHost, downloaded_bytes).unwrap_or(0.0)
}

fn round_trip(evidence: &Evidence, kernel: &Kernel) -> Option<Finding> {
    let buffers =
        Some(&kernel.totals.buffers).filter(|buffers| buffers.round_trips >= FEWEST_REPEATS)?;
    let ms = transfer_ms(kernel, buffers.round_trip_bytes, buffers.round_trip_bytes);
    evidence.is_much_time(ms).then(|| {
        let rest = format!(
            "had a buffer read to the host and written back from there before {} of its launches \
             ({} each way, {}): unless that is new data each time, leave it on the device, and do \
             any step in between in a kernel.",
            count(buffers.round_trips),
            bytes(buffers.round_trip_bytes),
            duration(ms),
        );
        kernel.finding(RoundTrip, rest).costing_ms(ms)
    })
}

fn transfer_bound(evidence: &Evidence, kernel: &Kernel) -> Option<Finding> {
    let buffers = &kernel.totals.buffers;
    // Reading the result once, at the end, is no part of the habit.
    let habitual = |launches, moved| if launches >= FEWEST_REPEATS { moved } else { 0 };
    let up = habitual(buffers.uploaded, buffers.uploaded_bytes);
    let down = habitual(buffers.downloaded, buffers.downloaded_bytes);
    let (ms, kernel_ms) =
        (transfer_ms(kernel, up, down), evidence.report.run.devices[kernel.view.index].kernel_ms?);
    (ms > kernel_ms && evidence.is_much_time(ms)).then(|| {
        let moved =
            [(up, "uploaded"), (down, "downloaded")].into_iter().filter(|(size, _)| *size > 0);
        let moved = moved.map(|(size, way)| format!("{} {way}", bytes(size)));
        let rest = format!(
            "had {} around its launches, in {}, while all kernels ran for {}: move only what \
             changes, and keep the rest on the device.",
            moved.collect::<Vec<_>>().join(" and "),
            duration(ms),
            duration(kernel_ms),
        );
        kernel.finding(TransferBound, rest).costing_ms(ms)
    })
}

/// The buffers of the peak with their use. A run that was cut short might yet have used them.
fn proved<'a>(evidence: &Evidence<'a>) -> impl Iterator<Item = (&'a PeakBuffer, u64)> {
    let has_ended_well = evidence.report.run.exit_code == Some(0);
    let buffers =
        evidence.report.device_memory.peak_buffers.iter().flatten().filter(move |_| has_ended_well);
    buffers.filter_map(|buffer| Some((buffer, buffer.used_bytes?)))
}

fn unused_buffers(evidence: &Evidence) -> Option<Finding> {
    // A program with no kernel is testing memory or transfers, and means to.
    let unused = proved(evidence)
        .filter(|(buffer, _)| buffer.kernels.is_empty() && !evidence.kernels.is_empty());
    let unused: Vec<_> = unused.map(|(buffer, _)| buffer).collect();
    let (largest, total) =
        (unused.first()?, unused.iter().map(|b| b.bytes).fold(0, u64::saturating_add));
    evidence.is_much_memory(total).then(|| {
        let place = largest.scope.as_ref().map(|scope| format!(" from {}", short(scope)));
        let subject = format!("buffer of {}{}", bytes(largest.bytes), place.unwrap_or_default());
        let others = match unused.len() as u64 - 1 {
            0 => String::new(),
            more => format!(", like {} ({} in all)", counted(more, "other"), bytes(total)),
        };
        let message =
            format!("A {subject} was never given to a kernel or read{others}: do not allocate it.");
        Finding::new(UnusedBuffer, &subject, message).saving_bytes(total)
    })
}

fn over_allocation(evidence: &Evidence) -> impl Iterator<Item = Finding> {
    let mut by_kernel = BTreeMap::<_, [u64; 2]>::new();
    for (buffer, used) in
        proved(evidence).filter(|(buffer, used)| (1..=buffer.bytes / 2).contains(used))
    {
        if let Some(kernel) = buffer.kernels.first() {
            let [allocated, all_used] = by_kernel.entry(kernel).or_default();
            allocated.merge_from(&buffer.bytes);
            all_used.merge_from(&used);
        }
    }
    let worth_it = by_kernel
        .into_iter()
        .filter(|(_, [allocated, used])| evidence.is_much_memory(allocated - used));
    worth_it.map(|(kernel, [allocated, used])| {
        let message = format!(
            "{} was given read-only or write-only buffers of {}, of which only {} was ever filled or \
             read: allocate what is used.",
            short(evidence.report.display_name(kernel)),
            bytes(allocated),
            bytes(used),
        );
        Finding::new(OverAllocation, kernel, message).saving_bytes(allocated - used)
    })
}

/// Every kernel of a loop sees the same growth, so it goes to the one that saw the most.
fn memory_growth(evidence: &Evidence) -> Option<Finding> {
    let growing =
        evidence.kernels.iter().filter(|kernel| kernel.totals.buffers.rises >= FEWEST_REPEATS);
    let growing = growing.filter_map(|kernel| {
        // Arguments that get larger are the work growing, and no leak.
        let larger_by = kernel.totals.memory.max()?.abs_diff(kernel.totals.memory.min()?);
        Some((kernel, growth_bytes(&kernel.totals.buffers)?.checked_sub(larger_by)?))
    });
    let (kernel, grown) = growing.max_by_key(|(_, grown)| *grown)?;
    let held = evidence.report.device_memory.live_bytes.filter(|_| !evidence.report.run.went_on)?;
    (held >= grown && evidence.is_much_memory(grown)).then(|| {
        let rest = format!(
            "found more device memory in use at {} of its launches, {} more in all, and {} was still \
             held at the end: release each buffer after its last use.",
            count(kernel.totals.buffers.rises),
            bytes(grown),
            bytes(held),
        );
        kernel.finding(MemoryGrowth, rest).saving_bytes(grown)
    })
}

fn memory_pressure(evidence: &Evidence) -> Option<Finding> {
    const REMEDY: &str = "free buffers sooner, or work in smaller pieces.";
    let memory = &evidence.report.device_memory;
    let shares = evidence.kernels.iter().filter_map(|kernel| {
        // With several devices, nothing says which of them holds a buffer that it was not given.
        let is_alone = evidence.report.run.devices.len() == 1;
        let held = if is_alone {
            kernel.totals.buffers.most_live_bytes.0
        } else {
            kernel.totals.memory.max()
        }
        .max(kernel.totals.process_memory.max())?;
        Some((kernel, held, ratio(held as f64, kernel.view.device.memory_bytes? as f64)?))
    });
    match shares.max_by(|a, b| a.2.total_cmp(&b.2)) {
        _ if memory.allocation_failures > 0 => {
            let failed = counted(memory.allocation_failures, "allocation");
            let message = format!(
                "The driver refused {failed} as too large, or for lack of memory: {REMEDY}"
            );
            Some(Finding::new(MemoryPressure, "device memory", message))
        }
        Some((kernel, held, share @ NEARLY_FULL..)) => {
            let (held, share) = (bytes(held), percent(100.0 * share));
            Some(kernel.finding(
                MemoryPressure,
                format!("ran with {held} allocated, {share} of the device's memory: {REMEDY}"),
            ))
        }
        _ => None,
    }
}
