//! `kernelscope check`: holds a profile against budgets.

mod budgets;
mod fitness;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use kernelscope_core::Report;

use kernelscope_core::text::units::{bytes, counted, duration, percent};
use kernelscope_core::text::{Page, Table, Tone};
use serde::Serialize;

use super::Output;
use crate::formats::VerdictFormat;
use crate::profiles;
use budgets::{Amount, Budgets, Rate, chosen};

/// Check profiles against the budgets in a TOML file
///
/// It exits with 1 if a budget is broken or its figure was not measured, or if the run failed, was
/// cut short or lost what a budget is about. It exits with 2 on bad input, such as a budget that
/// matches nothing.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Profiles, or folders of them; several are merged
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The budgets
    #[arg(long, value_name = "FILE")]
    budget: PathBuf,
    #[arg(long, default_value = "text", ignore_case = true)]
    format: VerdictFormat,
    /// Judge what was measured of a run that is meant to be stopped, to exit with an error or to leave work behind. A crash still fails
    #[arg(long)]
    allow_partial: bool,
}

const EXAMPLES: &str = r#"Example:
  kernelscope check app.kscope --budget budget.toml

budget.toml:
  [[kernel]]
  pattern = "gemm*"         # or name = "..."
  p99_ms = 2.5              # also p95_ms and variation_percent
  peak_memory = "64 MiB"
  success_rate = 1.0

  [[cache]]
  name = "kernelscope"
    hit_rate = 0.9

  [[scope]]
  name = "frame"
  p99_ms = 16.6

  [run]
  peak_memory = "2 GiB""#;

/// Of those that are kept.
const LISTED_ROWS: usize = 30;

#[derive(Serialize)]
struct Row {
    name: String,
    display_name: String,
    /// As the budget file has it.
    key: &'static str,
    limit: f64,
    measured: Option<f64>,
    is_kept: bool,
}

#[derive(Serialize)]
struct Checked {
    passed: bool,
    /// Why the run cannot pass, whatever its figures.
    problems: Vec<String>,
    warnings: Vec<String>,
    rows: Vec<Row>,
}

type Limit = (&'static str, Option<f64>, Option<f64>);

fn amount(key: &'static str, limit: Option<Amount>, measured: Option<f64>) -> Limit {
    (key, limit.map(|limit| limit.0), measured)
}

fn rate(key: &'static str, limit: Option<Rate>, measured: Option<f64>) -> Limit {
    (key, limit.map(|limit| limit.0), measured)
}

fn memory(limit: Option<ByteSize>, measured: Option<u64>) -> Limit {
    ("peak_memory", limit.map(|limit| limit.0 as f64), measured.map(|bytes| bytes as f64))
}

/// Also returns what is missing from the kernels that have a budget.
fn hold(budgets: &Budgets, report: &Report) -> Result<(Vec<Row>, Vec<String>)> {
    let (mut rows, mut gaps) = (Vec::new(), BTreeSet::new());
    let mut add = |name: &str, place: &str, limits: &[Limit]| {
        let [name, display_name] =
            [name, report.display_name(name)].map(|name| format!("{name}{place}"));
        ensure!(
            limits.iter().any(|limit| limit.1.is_some()),
            "the budget for {name:?} sets no limit; add one, such as p99_ms = 2.5"
        );
        for &(key, limit, measured) in limits {
            let keeps = |limit| {
                measured.is_some_and(|measured| {
                    if key.ends_with("_rate") { measured >= limit } else { measured <= limit }
                })
            };
            rows.extend(limit.map(|limit| Row {
                name: name.clone(),
                display_name: display_name.clone(),
                key,
                limit,
                measured,
                is_kept: keeps(limit),
            }));
        }
        Ok(())
    };
    let memories = report.memory_by_kernel();
    for budget in &budgets.kernel {
        for row in chosen("kernel", &budget.name, &budget.pattern, &report.kernels, |row| {
            [&row.display_name, &row.kernel_name]
        })? {
            let peak = memories
                .get(&(row.kernel_name.as_str(), row.device_index))
                .and_then(|row| row.peak_memory_usage);
            let device = if report.run.devices.len() > 1 {
                format!(" on device {}", row.device_index)
            } else {
                String::new()
            };
            let limits = [
                amount("p95_ms", budget.p95_ms, row.timing.p95_duration_ms),
                amount("p99_ms", budget.p99_ms, row.timing.p99_duration_ms),
                amount("variation_percent", budget.variation_percent, row.worst_variation_percent),
                memory(budget.peak_memory, peak),
                rate("success_rate", budget.success_rate, row.success_rate),
            ];
            add(&row.kernel_name, &device, &limits)?;
            gaps.extend(fitness::gap_in(row));
        }
    }
    for budget in &budgets.scope {
        for row in
            chosen("scope", &budget.name, &budget.pattern, &report.scopes, |row| [&row.name])?
        {
            let variation = row
                .std_dev_ms
                .zip(row.mean_ms.filter(|mean| *mean > 0.0))
                .map(|(deviation, mean)| 100.0 * deviation / mean);
            let limits = [
                amount("p95_ms", budget.p95_ms, row.p95_ms),
                amount("p99_ms", budget.p99_ms, row.p99_ms),
                amount("variation_percent", budget.variation_percent, variation),
                memory(budget.peak_memory, row.peak_live_bytes),
            ];
            add(&row.name, "", &limits)?;
        }
    }
    for budget in &budgets.cache {
        for row in
            chosen("cache", &budget.name, &budget.pattern, &report.caches, |row| [&row.name])?
        {
            add(
                &row.name,
                &format!(" ({})", row.kernel_type),
                &[rate("hit_rate", Some(budget.hit_rate), row.hit_rate)],
            )?;
        }
    }
    if let Some(budget) = &budgets.run {
        let peak = report.device_memory.peak_live_bytes.filter(|peak| *peak > 0);
        add("(all device memory)", "", &[memory(Some(budget.peak_memory), peak)])?;
    }
    ensure!(!rows.is_empty(), "it has no budget; `kernelscope check --help` shows some");
    rows.sort_by_key(|row| row.is_kept);
    Ok((rows, gaps.into_iter().take(LISTED_ROWS).collect()))
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let in_budgets = || format!("cannot use the budgets in {}", arguments.budget.display());
    let budgets = Budgets::read(&arguments.budget).with_context(in_budgets)?;
    let profile = profiles::merged(&arguments.files, false)?;
    let (crash, cuts) = (fitness::crash_in(&profile), fitness::cuts_in(&profile));
    let report = Report::new(profile);
    let (rows, gaps) = hold(&budgets, &report).with_context(in_budgets)?;

    let warnings = super::doubts_about(&report.run);
    let partial = cuts.into_iter().chain(gaps).filter(|_| !arguments.allow_partial);
    let partial =
        partial.map(|problem| format!("{problem} If that is meant, add --allow-partial."));
    let problems: Vec<_> = crash.into_iter().chain(partial).collect();
    let checked = Checked {
        passed: problems.is_empty() && rows.iter().all(|row| row.is_kept),
        problems,
        warnings,
        rows,
    };
    let output = Output::Standard;
    output
        .write(arguments.format.render(&checked, &checked.page(), output.layout())?.as_bytes())?;
    Ok((!checked.passed).into())
}

impl Checked {
    fn page(&self) -> Page {
        let show = |row: &Row, figure: Option<f64>| match row.key {
            "peak_memory" => bytes(figure.map(|bytes| bytes as u64)),
            "variation_percent" => percent(figure),
            "success_rate" | "hit_rate" => figure.map_or(percent(None), |rate| {
                format!("{rate:.6}").trim_end_matches('0').trim_end_matches('.').into()
            }),
            _ => duration(figure),
        };
        let verdict = |row: &Row| match row.measured {
            _ if row.is_kept => "ok",
            Some(_) => "BROKEN",
            None => "NOT MEASURED",
        };
        let (mut page, broken) =
            (Page::new(LISTED_ROWS), self.rows.iter().filter(|row| !row.is_kept).count());
        Table::new("Budgets", &self.rows, broken + LISTED_ROWS, |row| row.display_name.clone())
            .column("verdict", |row| verdict(row).into())
            .column("of", |row| row.key.into())
            .column("measured", |row| show(row, row.measured))
            .column("limit", |row| show(row, Some(row.limit)))
            .write(&mut page);
        page.gap();
        self.warnings.iter().for_each(|warning| page.paragraph(Tone::Warning, "! ", warning));
        page.paragraph(
            Tone::Plain,
            "",
            &format!(
                "{} of {} kept.",
                self.rows.len() - broken,
                counted(self.rows.len() as u64, "limit")
            ),
        );
        self.problems.iter().for_each(|problem| page.paragraph(Tone::Warning, "FAILED: ", problem));
        page
    }
}
