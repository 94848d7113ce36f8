//! The whole run at a glance.

use super::names::{elide, printable};
use super::page::{Block, Page, Tone};
use super::table::Table;
use super::units::{UNKNOWN, bandwidth, bytes, count, counted, duration, percent, vector_width};
use super::{Layout, findings, remedies, tree, warnings};
use crate::profile::{Operation, PeakBuffer, UsageBasis};
use crate::report::{
    DeviceSummary, ExecutionStatistics, ProgramStatistics, RankSpread, Report, RunSummary,
};

#[derive(Clone, Copy)]
pub enum Section {
    Title,
    Time,
    Scopes,
    Kernels,
    Transfers,
    Memory,
    Builds,
    Calls,
    Warnings,
    Findings,
}

impl Section {
    /// In the order of a summary, whose end is what a terminal shows.
    pub const ALL: [Self; 10] = {
        use Section::*;
        [Title, Time, Scopes, Kernels, Transfers, Memory, Builds, Calls, Warnings, Findings]
    };
}

pub fn summary(report: &Report, layout: Layout) -> String {
    Page::of(report, &Section::ALL, layout.rows).text(layout)
}

/// A reader would expect the vector figures of a kernel that ran for this long.
const LONG_KERNEL_MS: f64 = 300.0;

impl Page {
    pub fn of(report: &Report, sections: &[Section], rows: usize) -> Self {
        let mut whole = Self::new(rows);
        let page = &mut whole;
        // The lesser tables grow only when more rows than usual were asked for.
        let few = if rows > Layout::default().rows { rows } else { rows.min(5) };
        for section in sections {
            match section {
                Section::Title => title(page, &report.run),
                Section::Time if report.scopes.iter().any(|scope| scope.is_api_call) => {
                    time_spent(page, &report.run)
                }
                Section::Time => {}
                Section::Scopes => tree::write(page, report),
                Section::Kernels => kernels(page, report),
                Section::Transfers => transfers(page, report),
                Section::Memory => memory(page, report, few),
                Section::Builds => {
                    builds(page, report, few);
                    remedies::write(page, report);
                }
                Section::Calls => calls(page, report, few),
                Section::Warnings => warnings::write(page, &report.run),
                Section::Findings => findings::write(page, &report.findings, few),
            }
        }
        whole
    }
}

fn title(page: &mut Page, run: &RunSummary) {
    page.blocks.push(Block::Title { text: run.command.join(" ") });
    let mut facts = vec![duration(run.duration_ms)];
    if run.run_count > 1 {
        facts[0] += &format!(" over {}", counted(run.run_count as u64, "run"));
    }
    facts.push(match (run.signal, run.exit_code) {
        (Some(signal), _) => format!("ended by signal {signal}"),
        (None, Some(code)) => format!("exit code {code}"),
        (None, None) => "still running when this was written".into(),
    });
    if !run.complete {
        facts.push("partial profile".into());
    }
    if run.process_count > 1 {
        facts.push(counted(run.process_count, "process"));
    }
    facts.extend(run.tags.iter().map(|(key, value)| format!("{key}={value}")));
    page.paragraph(Tone::Plain, "", &facts.join(", "));
}

fn time_spent(page: &mut Page, run: &RunSummary) {
    let host = &run.host;
    let parts = [
        ("building", host.building_ms),
        ("waiting", host.waiting_ms),
        ("own work", host.own_work_ms),
    ];
    bars(page, "Host", &parts, run.duration_ms);
    for (index, device) in run.devices.iter().enumerate() {
        let mut parts = vec![("kernels", device.kernel_ms), ("transfers", device.transfer_ms)];
        let commands_ms = device.kernel_ms.unwrap_or(0.0) + device.transfer_ms.unwrap_or(0.0);
        if run.began_earlier || run.went_on {
            // The commands that were issued in a window need not be those that ran in it.
            parts = vec![("busy", device.busy_ms)];
        } else if device.busy_ms.is_some_and(|busy_ms| commands_ms > 1.01 * busy_ms) {
            parts.push(("overlapped", device.busy_ms.map(|busy_ms| commands_ms - busy_ms)));
        }
        parts.push(("idle", device.idle_ms));
        let watched_ms = device.busy_ms.zip(device.idle_ms).map(|(busy, idle)| busy + idle);
        bars(
            page,
            &device_title(run, index, device),
            &parts,
            watched_ms.unwrap_or(run.duration_ms),
        );
    }
}

pub(super) fn device_title(run: &RunSummary, index: usize, device: &DeviceSummary) -> String {
    let several_hosts =
        run.devices.iter().any(|other| other.host != device.host) && !device.host.is_empty();
    match run.devices.len() {
        _ if device.folded_count > 1 => format!(
            "Device {index}: {}, summed over {}",
            device.name,
            counted(device.folded_count, "run")
        ),
        1 => format!("Device: {}", device.name),
        _ if several_hosts => format!("Device {index}: {} on {}", device.name, device.host),
        _ => format!("Device {index}: {}", device.name),
    }
}

/// A short name if that tells the devices apart, else the number in the device's heading.
fn device_label(report: &Report, index: usize) -> String {
    let names = || report.run.devices.iter().map(|device| &device.name);
    let is_plain =
        |name: &String| name.len() <= 12 && names().filter(|other| *other == name).count() == 1;
    let has_headings = report.scopes.iter().any(|scope| scope.is_api_call);
    match &report.run.devices[index].name {
        name if names().all(is_plain) => printable(name),
        name if !has_headings => format!("{index}: {}", elide(&printable(name), 12)),
        _ => index.to_string(),
    }
}

fn bars(page: &mut Page, heading: &str, parts: &[(&'static str, Option<f64>)], whole_ms: f64) {
    page.gap();
    page.paragraph(Tone::Heading, "", heading);
    for (label, ms) in parts {
        let share = ms.filter(|_| whole_ms > 0.0).map(|ms| ms / whole_ms);
        let (duration, percent) = (duration(*ms), percent(share.map(|share| 100.0 * share)));
        page.blocks.push(Block::Bar { label, duration, percent, share });
    }
}

fn kernels(page: &mut Page, report: &Report) {
    let mixed = |row: &ExecutionStatistics| {
        row.variant_count > 1 && row.timing.coefficient_of_variation_percent.is_some()
    };
    let limit = page.rows;
    Table::new("Kernels", &report.kernels, limit, |row| row.display_name.clone())
        .column_if(
            |_| report.run.devices.len() > 1,
            "device",
            |row| device_label(report, row.device_index),
        )
        .column("total", |row| duration(row.total_execution_time_ms))
        .column("share", |row| percent(row.time_share.map(|share| 100.0 * share)))
        .column("count", |row| count(row.total_executions))
        .column_if(
            |row| row.ranks.is_some(),
            "slowest rank",
            |row| row.ranks.as_ref().map_or(UNKNOWN.into(), RankSpread::to_string),
        )
        .column("p50", |row| duration(row.timing.median_duration_ms))
        .column("p99", |row| duration(row.timing.p99_duration_ms))
        .column("variation", |row| {
            let mark = if mixed(row) { "*" } else { "" };
            format!("{mark}{}", percent(row.timing.coefficient_of_variation_percent))
        })
        .column_if(|row| row.failed_executions > 0, "failed", |row| count(row.failed_executions))
        .column_if(
            |row| row.vector_width.is_some(),
            "vectors",
            |row| vector_width(row.vector_width),
        )
        .column("first", |row| duration(row.first_execution_ms))
        .footnote(
            mixed,
            "variation",
            "mixes launch sizes or programs; `report --kernel NAME` shows each",
        )
        .write(page);
    let is_on_cpu = |row: &ExecutionStatistics| report.run.devices[row.device_index].is_cpu;
    let is_long = |row: &&ExecutionStatistics| {
        is_on_cpu(row) && row.total_execution_time_ms >= Some(LONG_KERNEL_MS)
    };
    if let Some((row, reason)) = report
        .kernels
        .iter()
        .filter(is_long)
        .find_map(|row| Some((row, row.vectorization_unknown_because?)))
    {
        page.paragraph(
            Tone::Faint,
            "  ",
            &format!("The vectors of {} are unknown: {reason}.", elide(&row.display_name, 60)),
        );
    }
    if let Some(worst) = report.kernels.iter().max_by_key(|row| row.failed_executions)
        && worst.failed_executions > 0
    {
        let all =
            report.kernels.iter().map(|row| row.failed_executions).fold(0, u64::saturating_add);
        let part = if all == worst.failed_executions { "in" } else { "most often in" };
        let (all, name) = (counted(all, "execution"), elide(&worst.display_name, 60));
        page.paragraph(Tone::Warning, "  ! ", &format!("{all} failed, {part} {name}."));
    }
}

fn transfers(page: &mut Page, report: &Report) {
    let kinds = Operation::TransferHostToDevice..=Operation::Migrate;
    let rows: Vec<_> =
        report.operations.iter().filter(|row| kinds.contains(&row.operation)).collect();
    Table::new("Transfers", &rows, rows.len(), |row| row.operation.to_string())
        .column("total", |row| duration(row.total_duration_ms))
        .column("count", |row| count(row.count))
        .column("size", |row| bytes(row.bytes))
        .column("bandwidth", |row| bandwidth(row.bytes_per_second()))
        .column("p50", |row| duration(row.median_duration_ms))
        .column("p99", |row| duration(row.p99_duration_ms))
        .write(page);
}

fn memory(page: &mut Page, report: &Report, limit: usize) {
    let memory = &report.device_memory;
    let rows: Vec<_> = report.memory.iter().filter(|row| row.sample_count > 0).collect();
    Table::new("Memory per launch", &rows, limit, |row| {
        report.display_name(&row.kernel_name).into()
    })
    .column_if(
        |_| report.run.devices.len() > 1,
        "device",
        |row| device_label(report, row.device_index),
    )
    .column("peak", |row| bytes(row.peak_memory_usage))
    .column("average", |row| bytes(row.average_memory_usage.map(|mean| mean.round() as u64)))
    .column("least", |row| bytes(row.minimum_memory_usage))
    .column_if(
        |row| row.usage_basis == UsageBasis::Process,
        "of",
        |row| row.usage_basis.name().replace('_', " "),
    )
    .write(page);
    if memory.allocation_count == 0 && memory.peak_live_bytes.unwrap_or(0) == 0 {
        return;
    }
    if rows.is_empty() {
        page.gap();
    }
    let mut facts = format!(
        "{} allocated in {}",
        bytes(memory.allocated_bytes),
        counted(memory.allocation_count, "buffer")
    );
    if let Some(peak) = memory.peak_live_bytes {
        let holder = if report.run.process_count > 1 { " by one process" } else { "" };
        facts += &format!("; at most {} held at once{holder}", bytes(peak));
    }
    if let Some(live @ 1..) = memory.live_bytes {
        facts += &format!(
            "; {} {}",
            bytes(live),
            if report.run.went_on { "still held" } else { "never freed" }
        );
    }
    let lead = if rows.is_empty() { "" } else { "  " };
    page.paragraph(Tone::Plain, lead, &facts);
    let describe = |buffer: &PeakBuffer| {
        let user = buffer
            .kernels
            .first()
            .map(|kernel| format!(" for {}", elide(report.display_name(kernel), 30)));
        let scope = buffer.scope.as_ref().map(|scope| format!(" in {}", elide(scope, 30)));
        [Some(bytes(buffer.bytes)), user, scope].into_iter().flatten().collect::<String>()
    };
    let largest: Vec<_> = memory.peak_buffers.iter().flatten().take(3).map(describe).collect();
    if largest.len() > 1 {
        page.paragraph(Tone::Plain, lead, &format!("Largest at the peak: {}", largest.join(", ")));
    }
}

fn builds(page: &mut Page, report: &Report, limit: usize) {
    let name = |row: &ProgramStatistics| match row.kernels.as_slice() {
        [] => format!("program {}", &row.program[..8]),
        [only] => report.display_name(only).into(),
        [first, others @ ..] => format!("{} and {} more", report.display_name(first), others.len()),
    };
    Table::new("Builds", &report.programs, limit, name)
        .column("total", |row| duration(row.build_time_ms + row.binary_fetch_time_ms))
        .column("from source", |row| count(row.compile_count))
        .column_if(|row| row.load_count > 0, "from binary", |row| count(row.load_count))
        .column_if(|row| row.failure_count > 0, "failed", |row| count(row.failure_count))
        .column_if(
            |row| row.binary_fetch_time_ms > 0.0,
            "fetching binaries",
            |row| duration(row.binary_fetch_time_ms),
        )
        .write(page);
}

fn calls(page: &mut Page, report: &Report, limit: usize) {
    let rows: Vec<_> = report.scopes.iter().filter(|row| row.is_api_call).collect();
    Table::new("Host calls", &rows, limit, |row| row.name.clone())
        .column("total", |row| duration(row.total_ms))
        .column("count", |row| count(row.count))
        .column("p50", |row| duration(row.p50_ms))
        .column("p99", |row| duration(row.p99_ms))
        .write(page);
}
