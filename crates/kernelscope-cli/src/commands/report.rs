//! `kernelscope report`: shows saved profiles.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use kernelscope_core::Report;
use kernelscope_core::report::{ExecutionStatistics, prune_tree, sort_descending};
use kernelscope_core::text::{Layout, Page, Section, printable};
use wildmatch::WildMatch;

use super::{Output, choices, say};
use crate::formats::{self, Format, csv};
use crate::profiles;

/// Show saved profiles; several are merged
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Profiles, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// [default: by the ending of the output's name, else text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file, or to stdout for -. Only a report is ever replaced
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep the kernels and scopes whose names contain this, in any case; with * or ? it must
    /// match the whole name
    #[arg(long, value_name = "PATTERN")]
    filter: Option<String>,
    /// Order the kernels by this, the largest first
    #[arg(long, value_name = "COLUMN", default_value = "total", ignore_case = true)]
    sort: Column,
    /// List at most this many kernels [default: 10 in text and Markdown, else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show one kernel in detail; a part of its name is enough if no other has it
    #[arg(long, value_name = "NAME", conflicts_with = "filter")]
    kernel: Option<String>,
    /// Which rows a CSV file has [default: kernels]
    #[arg(long, ignore_case = true)]
    table: Option<csv::Rows>,
}

const EXAMPLES: &str = "Examples:
  kernelscope report app.kscope --sort p99 --top 20
  kernelscope report app.kscope --kernel blur
  kernelscope report app.kscope -o app.html
  kernelscope report app.rank*.kscope -o merged.json";

#[derive(Clone, Copy, ValueEnum)]
enum Column {
    #[value(alias = "share")]
    Total,
    Count,
    Failed,
    Mean,
    P50,
    P95,
    P99,
    Max,
    Variation,
    First,
    Memory,
    Name,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let output = Output::checked(arguments.output.as_deref())?;
    let format = arguments.format.map_or_else(|| output.format(), Ok)?;
    ensure!(
        arguments.table.is_none() || format == Format::Csv,
        "--table is for CSV; add --format csv"
    );
    let chooses =
        arguments.filter.is_some() || arguments.kernel.is_some() || arguments.top.is_some();
    ensure!(
        !chooses || format != Format::Perfetto,
        "a timeline is written whole; leave out --filter, --kernel and --top"
    );
    let profile = profiles::merged(&arguments.files, format == Format::Perfetto)?;
    if format == Format::Perfetto {
        return output.write_binary(|| formats::perfetto::render(profile)).map(|()| 0);
    }
    let mut report = Report::new(profile);
    let all_findings = report.findings.len();
    if let Some(name) = &arguments.kernel {
        let name = find_kernel(&report, name)?;
        keep(&mut report, |candidate| candidate == name);
    } else if let Some(pattern) = &arguments.filter {
        let matcher = matcher(pattern);
        let matches = |name: &str| matcher.matches(&name.to_lowercase());
        let by_display_name = report.kernels.iter().filter(|row| matches(&row.display_name));
        let by_display_name: HashSet<_> =
            by_display_name.map(|row| row.kernel_name.clone()).collect();
        keep(&mut report, |name| by_display_name.contains(name) || matches(name));
        if report.kernels.is_empty() && report.scopes.is_empty() {
            say(format_args!("no kernel or scope matches {pattern:?}"));
        }
    }
    sort(&mut report, arguments.sort);

    let rows = arguments.top.unwrap_or(Layout::default().rows);
    let page = |sections: &[_]| {
        if arguments.kernel.is_some() {
            Page::in_detail(&report, rows)
        } else {
            Page::of(&report, sections, rows)
        }
    };
    let text = match format {
        Format::Text => page(&Section::ALL).text(output.layout()),
        Format::Markdown => formats::markdown::render(&page(&formats::FINDINGS_FIRST)),
        _ => {
            arguments.top.inspect(|top| keep_first(&mut report, *top));
            match format {
                Format::Csv => {
                    // A table has no place for them.
                    Page::warnings(&report.run)
                        .sentences()
                        .for_each(|warning| say(printable(warning)));
                    let table =
                        csv::render(&report, arguments.table.unwrap_or(csv::Rows::Kernels))?;
                    if table.is_empty() {
                        say("that table has no rows");
                    }
                    table
                }
                Format::Html => {
                    formats::html::render(&report, all_findings - report.findings.len())?
                }
                _ => formats::json::render(&report)?,
            }
        }
    };
    output.write(text.as_bytes())?;
    // Freeing a large report would take a fifth of the time, just before the process ends.
    std::mem::forget(report);
    Ok(0)
}

/// It is to be given names in lower case.
fn matcher(pattern: &str) -> WildMatch {
    let pattern = pattern.to_lowercase();
    WildMatch::new(&if pattern.contains(['*', '?']) { pattern } else { format!("*{pattern}*") })
}

fn find_kernel(report: &Report, wanted: &str) -> Result<String> {
    if let Some(kernel) = report.kernel(wanted) {
        return Ok(kernel.kernel_name.clone());
    }
    let mut seen = HashSet::new();
    let all: Vec<_> = report.kernels.iter().filter(|row| seen.insert(&row.kernel_name)).collect();
    let matcher = matcher(wanted);
    let matching = |name: fn(&ExecutionStatistics) -> &str| -> Vec<_> {
        all.iter().copied().filter(|row| matcher.matches(&name(row).to_lowercase())).collect()
    };
    let mut similar = matching(|row| &row.display_name);
    if similar.is_empty() {
        similar = matching(|row| &row.kernel_name);
    }
    let list = |rows: &[&ExecutionStatistics]| {
        choices(rows.iter().map(|row| printable(&row.display_name)))
    };
    match similar[..] {
        [only] => Ok(only.kernel_name.clone()),
        [] if all.is_empty() => bail!("no kernel is named {wanted:?}: the profile has no kernels"),
        [] => bail!("no kernel is named {wanted:?}; choose one of: {}", list(&all)),
        _ => bail!("several kernels match {wanted:?}; choose one of: {}", list(&similar)),
    }
}

fn keep(report: &mut Report, wanted: impl Fn(&str) -> bool) {
    report.kernels.retain(|row| wanted(&row.kernel_name));
    report.memory.retain(|row| wanted(&row.kernel_name));
    report.findings.retain(|finding| wanted(&finding.subject));
    report.scopes.retain(|row| wanted(&row.name));
    prune_tree(&mut report.call_tree, |_, node| wanted(&node.stats.name));
    report.programs.retain(|row| row.kernels.iter().any(|name| wanted(name)));
}

fn keep_first(report: &mut Report, kernels: usize) {
    report.kernels.truncate(kernels);
    let kept: HashSet<_> =
        report.kernels.iter().map(|k| (&k.kernel_name, k.device_index)).collect();
    report.memory.retain(|row| kept.contains(&(&row.kernel_name, row.device_index)));
}

fn sort(report: &mut Report, column: Column) {
    let mut kernels = std::mem::take(&mut report.kernels);
    let memories = report.memory_by_kernel();
    let figure = |row: &ExecutionStatistics| match column {
        Column::Total => row.total_execution_time_ms,
        Column::Count => Some(row.total_executions as f64),
        Column::Failed => Some(row.failed_executions as f64),
        Column::Mean => row.average_execution_time_ms,
        Column::P50 => row.timing.median_duration_ms,
        Column::P95 => row.timing.p95_duration_ms,
        Column::P99 => row.timing.p99_duration_ms,
        Column::Max => row.timing.max_duration_ms,
        Column::Variation => row.timing.coefficient_of_variation_percent,
        Column::First => row.first_execution_ms,
        Column::Memory => Some(
            memories.get(&(row.kernel_name.as_str(), row.device_index))?.peak_memory_usage? as f64,
        ),
        Column::Name => None,
    };
    kernels.sort_by(|a, b| a.display_name.cmp(&b.display_name));
    sort_descending(&mut kernels, figure);
    report.kernels = kernels;
}
