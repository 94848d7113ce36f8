//! `kernelscope diff`: compares two sets of runs.

mod noise;
mod rows;
mod side;

use std::path::PathBuf;

use anyhow::Result;
use kernelscope_core::DisplayNames;
use kernelscope_core::text::units::{UNKNOWN, bytes, count, counted, duration, percent};
use kernelscope_core::text::{Page, Table, Tone, elide};
use serde::Serialize;

use super::Output;
use crate::formats::VerdictFormat;
use noise::Verdict;
use rows::{Kind, Row};
use side::Side;

/// Compare two profiles, or two folders of repeated runs
///
/// It exits with 1 if something is worse by more than noise, and with 2 on bad input. Five runs a
/// side tell far smaller changes than one.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A profile, or a folder of them, from before the change
    base: PathBuf,
    /// The same from after it
    new: PathBuf,
    /// Changes of less than this many percent are no news
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = parse_percent)]
    threshold: f64,
    #[arg(long, default_value = "text", ignore_case = true)]
    format: VerdictFormat,
}

const EXAMPLES: &str = "Examples:
  kernelscope diff before.kscope after.kscope
  kernelscope diff base/ new/ --threshold 10 --format markdown";

/// Of each kind, beyond the regressions.
const LISTED_ROWS: usize = 20;

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|percent| (0.0..1e6).contains(percent))
        .ok_or("give a number that is not negative, such as 5")
}

#[derive(Serialize)]
struct Comparison {
    verdict: Verdict,
    base_runs: usize,
    new_runs: usize,
    warnings: Vec<String>,
    rows: Vec<Row>,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let (base, new) = (Side::read(arguments.base)?, Side::read(arguments.new)?);
    let rows = rows::compare([&base, &new], arguments.threshold / 100.0);

    let mut warnings = Vec::new();
    if base.devices != new.devices {
        let [from, to] = [&base, &new].map(|side| {
            side.devices
                .iter()
                .cloned()
                .reduce(|all, next| format!("{all}; {next}"))
                .unwrap_or("none".into())
        });
        warnings.push(format!(
            "The devices or drivers differ, and a change may be theirs. Base: {from}. New: {to}."
        ));
    }
    for (label, side) in [("Base", &base), ("New", &new)] {
        warnings.extend(side.warnings.iter().map(|warning| format!("{label}: {warning}")));
    }
    let has_kernels = rows.iter().any(|row| row.kind == Kind::Kernel);
    let time_ns = |is_open: bool| {
        let of_kind = rows
            .iter()
            .filter(|row| row.kind == if has_kernels { Kind::Kernel } else { Kind::Scope });
        let in_both =
            of_kind.filter(|row| !matches!(row.verdict, Verdict::Added | Verdict::Removed));
        in_both
            .filter(|row| (row.verdict == Verdict::Inconclusive) == is_open)
            .map(|row| row.time_ns)
            .sum::<f64>()
    };
    let verdict = match rows.iter().map(|row| row.verdict).min() {
        Some(Verdict::Regression) => Verdict::Regression,
        _ if time_ns(true) >= time_ns(false) => Verdict::Inconclusive,
        Some(Verdict::Improvement) => Verdict::Improvement,
        _ => Verdict::NoChange,
    };

    let comparison = Comparison {
        verdict,
        base_runs: base.runs.len(),
        new_runs: new.runs.len(),
        warnings,
        rows,
    };
    let output = Output::Standard;
    output.write(
        arguments.format.render(&comparison, &comparison.page(), output.layout())?.as_bytes(),
    )?;
    Ok((verdict == Verdict::Regression).into())
}

impl Comparison {
    fn page(&self) -> Page {
        let mut page = Page::new(LISTED_ROWS);
        let [base_runs, new_runs] =
            [self.base_runs, self.new_runs].map(|runs| counted(runs as u64, "run"));
        page.paragraph(Tone::Heading, "", &format!("Base: {base_runs}. New: {new_runs}."));
        let kernels = self.rows.iter().filter(|row| row.kind == Kind::Kernel);
        let names = DisplayNames::of(kernels.map(|row| row.name.as_str()));
        for rows in self.rows.chunk_by(|a, b| a.kind == b.kind) {
            table(&mut page, rows, &names);
        }
        page.gap();
        self.warnings.iter().for_each(|warning| page.paragraph(Tone::Warning, "! ", warning));

        let with = |verdict| self.rows.iter().filter(move |row| row.verdict == verdict);
        let worse: Vec<_> =
            with(Verdict::Regression).take(5).map(|row| elide(names.get(&row.name), 60)).collect();
        let conclusion = match (self.verdict, with(Verdict::Inconclusive).count() as u64) {
            (Verdict::Regression, _) => format!("{}: {}.", counted(with(Verdict::Regression).count() as u64, "regression"), worse.join(", ")),
            (Verdict::Inconclusive, _) => "The comparison is inconclusive for most of the time. Record five runs a side, at the same sizes.".into(),
            (_, 0) => "No regression.".into(),
            (_, open) => format!("No regression; {} inconclusive.", counted(open, "figure")),
        };
        page.paragraph(Tone::Plain, "", &conclusion);
        page
    }
}

fn table(page: &mut Page, rows: &[Row], names: &DisplayNames) {
    let (title, show): (_, fn(Option<f64>) -> String) = match rows[0].kind {
        Kind::Kernel => ("Kernels, median", duration),
        Kind::Failures => ("Failed launches", |share| percent(share.map(|share| 100.0 * share))),
        Kind::Scope => ("Scopes, median", duration),
        Kind::Memory => ("Peak memory", |size| bytes(size.map(|size| size as u64))),
        Kind::Builds => ("Build time", duration),
    };
    let calls = |calls: Option<u64>| calls.map_or(UNKNOWN.into(), count);
    let regressions = rows.iter().filter(|row| row.verdict == Verdict::Regression).count();
    Table::new(title, rows, regressions + LISTED_ROWS, |row| names.get(&row.name).into())
        .column("verdict", |row| row.verdict.words().into())
        .column("change", |row| {
            row.change_percent.map_or(UNKNOWN.into(), |change| format!("{change:+.1}%"))
        })
        .column("base", |row| show(row.base))
        .column("new", |row| show(row.new))
        .column("noise", |row| percent(row.noise_percent))
        .column_if(|row| row.reason.is_some(), "why", |row| row.reason.unwrap_or_default().into())
        .column_if(
            |row| row.base_calls != row.new_calls,
            "calls",
            |row| format!("{} → {}", calls(row.base_calls), calls(row.new_calls)),
        )
        .write(page);
}
