//! All that is known about each kernel of a report.

use super::page::{Page, Tone};
use super::summary::device_title;
use super::table::Table;
use super::units::{UNKNOWN, bytes, count, counted, duration, percent, vector_width};
use super::{Layout, findings, warnings};
use crate::report::{
    ExecutionStatistics, FragmentationBasis, MemoryUsageAnalysis, Report, RunSummary,
    VariantStatistics,
};

pub fn kernel_detail(report: &Report, layout: Layout) -> String {
    Page::in_detail(report, layout.rows).text(layout)
}

impl Page {
    pub fn in_detail(report: &Report, rows: usize) -> Self {
        let mut page =
            Self { blocks: details(report, rows).flat_map(|page| page.blocks).collect(), rows };
        warnings::write(&mut page, &report.run);
        page
    }
}

/// A page for each row of `report.kernels`.
pub fn details(report: &Report, rows: usize) -> impl Iterator<Item = Page> {
    let (memories, all_findings) = (report.memory_by_kernel(), report.findings_by_subject());
    report.kernels.iter().map(move |kernel| {
        let (mut page, name, index) =
            (Page::new(rows), kernel.kernel_name.as_str(), kernel.device_index);
        page.gap();
        page.paragraph(Tone::Heading, "", &kernel.display_name);
        if kernel.display_name != name {
            page.paragraph(Tone::Faint, "", name);
        }
        page.paragraph(
            Tone::Plain,
            "",
            &device_title(&report.run, index, &report.run.devices[index]),
        );
        executions(&mut page, kernel, &report.run);
        variants(&mut page, kernel);
        memories.get(&(name, index)).inspect(|row| memory(&mut page, row));
        let about_it = all_findings.get(name).into_iter().flatten().copied();
        findings::write(&mut page, about_it.filter(|finding| finding.is_about(name, index)), rows);
        page
    })
}

fn executions(page: &mut Page, kernel: &ExecutionStatistics, run: &RunSummary) {
    let outcomes = format!(
        "{}: {} successful, {} failed, {} unfinished",
        counted(kernel.total_executions, "execution"),
        count(kernel.successful_executions),
        count(kernel.failed_executions),
        count(kernel.unfinished_executions),
    );
    page.paragraph(Tone::Plain, "", &outcomes);
    if let Some(ranks) = &kernel.ranks {
        let (slowest, fastest) = (duration(ranks.slowest_ms), duration(ranks.fastest_ms));
        let text = format!(
            "Of {} ranks, {} is the slowest with {slowest} in all, and {} the fastest with {fastest}",
            ranks.count, ranks.slowest_rank, ranks.fastest_rank
        );
        page.paragraph(Tone::Plain, "", &text);
    }
    if let Some(reason) =
        kernel.vectorization_unknown_because.filter(|_| run.devices[kernel.device_index].is_cpu)
    {
        page.paragraph(Tone::Plain, "", &format!("Its vectors are unknown: {reason}."));
    }
    if let Some(share) = kernel.packed_time_share {
        let (width, share) = (vector_width(kernel.vector_width), percent(100.0 * share));
        let lanes = kernel
            .vectorization_factor
            .filter(|lanes| *lanes > 1)
            .map(|lanes| format!(", {lanes} at a time"));
        let (lanes, sampled) = (lanes.unwrap_or_default(), duration(kernel.sampled_ms));
        page.paragraph(
            Tone::Plain,
            "",
            &format!("Code: {width}{lanes}; {share} packed, of {sampled} sampled"),
        );
    }
    let column = |times: &crate::report::OperationStatistics, first_ms| {
        [
            ("timed", count(times.count)),
            ("total", duration(times.total_duration_ms)),
            ("first", duration(first_ms)),
            ("minimum", duration(times.min_duration_ms)),
            ("mean", duration(times.avg_duration_ms)),
            ("p50", duration(times.median_duration_ms)),
            ("p95", duration(times.p95_duration_ms)),
            ("p99", duration(times.p99_duration_ms)),
            ("maximum", duration(times.max_duration_ms)),
            ("deviation", duration(times.standard_deviation_ms)),
            ("variation", percent(times.coefficient_of_variation_percent)),
        ]
    };
    let running = column(&kernel.timing, kernel.first_execution_ms);
    let queued = column(&kernel.queue_wait, kernel.first_queue_wait_ms);
    let rows: Vec<_> = running.iter().zip(&queued).collect();
    Table::new("Time", &rows, rows.len(), |(running, _)| running.0.into())
        .column("running", |(running, _)| running.1.clone())
        .column("queued", |(_, queued)| queued.1.clone())
        .write(page);
}

fn variants(page: &mut Page, kernel: &ExecutionStatistics) {
    let size = |sizes: &[u64]| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join("×");
    let name = |row: &VariantStatistics| match (&row.global_size, &row.work_group_size) {
        (Some(global), Some(group)) => format!("{} in groups of {}", size(global), size(group)),
        (Some(global), None) => size(global),
        (None, _) => "other or unknown".into(),
    };
    let rows = &kernel.variants;
    Table::new("Launch sizes", rows, rows.len(), name)
        .column_if(
            |row| row.program != rows[0].program,
            "program",
            |row| row.program.as_deref().map_or("-", |id| &id[..8]).into(),
        )
        .column("total", |row| duration(row.timing.total_duration_ms))
        .column("timed", |row| count(row.timing.count))
        .column("p50", |row| duration(row.timing.median_duration_ms))
        .column("p99", |row| duration(row.timing.p99_duration_ms))
        .column("variation", |row| percent(row.steady_timing.coefficient_of_variation_percent))
        .column("local", |row| bytes(row.local_memory_bytes))
        .column("private", |row| bytes(row.private_memory_bytes))
        .column_if(
            |row| row.registers.is_some(),
            "registers",
            |row| row.registers.map_or(UNKNOWN.into(), |n| n.to_string()),
        )
        .column_if(
            |row| row.occupancy.is_some(),
            "occupancy",
            |row| percent(row.occupancy.map(|share| 100.0 * share)),
        )
        .write(page);
    if kernel.variant_count > rows.len() {
        page.paragraph(
            Tone::Faint,
            "  ",
            &format!("and {} more", kernel.variant_count - rows.len()),
        );
    }
    if !rows.is_empty() {
        page.paragraph(Tone::Faint, "  ", "Variation leaves out the first launch at each size.");
    }
}

fn memory(page: &mut Page, memory: &MemoryUsageAnalysis) {
    let share = |share: Option<f64>| percent(share.map(|share| 100.0 * share));
    let is_modelled = memory.fragmentation_basis == Some(FragmentationBasis::Modelled);
    let rounded = |figure: Option<f64>| bytes(figure.map(|figure| figure.round() as u64));
    let rows = [
        ("of", memory.usage_basis.name().replace('_', " ")),
        ("samples", count(memory.sample_count)),
        ("least", bytes(memory.minimum_memory_usage)),
        ("average", rounded(memory.average_memory_usage)),
        ("peak", bytes(memory.peak_memory_usage)),
        ("deviation", rounded(memory.memory_standard_deviation)),
        ("to reserve", bytes(memory.recommended_memory_allocation)),
        ("allocation overhead", percent(memory.allocation_overhead_percentage)),
        ("buffers reused", share(memory.pooling_effectiveness_score)),
        (
            if is_modelled { "fragmentation, modelled" } else { "fragmentation" },
            share(memory.fragmentation_score),
        ),
    ];
    Table::new("Memory per launch", &rows, rows.len(), |row| row.0.into())
        .column("", |row| row.1.clone())
        .write(page);
    let patterns: Vec<_> =
        memory.access_patterns.iter().flatten().map(|p| p.name().replace('_', " ")).collect();
    page.paragraph(Tone::Plain, "  Seen: ", &patterns.join(", "));
}
