//! The report as one web page that needs no network. Its script lays out data that is ready to show.

use anyhow::{Context, Result};
use kernelscope_core::report::{CallTreeNode, ExecutionStatistics};
use kernelscope_core::text::units::{bytes, count, counted, duration, percent, vector_width};
use kernelscope_core::text::{Page, Section, details, printable};
use kernelscope_core::{Distribution, Report};
use serde::Serialize;
use serde_json::{Value, json};

const ROWS: usize = 100;
const BINS: f64 = 48.0;
const MOST_FLAMES: usize = 2000;
const DEEPEST_FLAME: usize = 100;

/// A figure to sort by, and its text.
type Cell = (Option<f64>, String);
type Column<'a> = (&'static str, &'a dyn Fn(&ExecutionStatistics) -> Cell);

#[derive(Serialize)]
struct Data {
    sections: Value,
    #[serde(rename = "withoutFindings")]
    without_findings: String,
    headings: Vec<&'static str>,
    names: Vec<String>,
    rows: Vec<Vec<Cell>>,
    memory: Value,
    flames: Vec<Value>,
}

fn cells(report: &Report) -> (Vec<&'static str>, Vec<Vec<Cell>>) {
    let memories = report.memory_by_kernel();
    let time = |ms: Option<f64>| (ms, duration(ms));
    let share = |share: Option<f64>| (share, percent(share));
    let number = |number: u64| ((number > 0).then_some(number as f64), count(number));
    let peak = |row: &ExecutionStatistics| {
        let peak = memories
            .get(&(row.kernel_name.as_str(), row.device_index))
            .and_then(|row| row.peak_memory_usage);
        (peak.map(|peak| peak as f64), bytes(peak))
    };
    let has_several_devices = report.run.devices.len() > 1;
    let columns: [Column; _] = [
        ("device", &|row| {
            (has_several_devices.then_some(row.device_index as f64), row.device_index.to_string())
        }),
        ("total", &|row| time(row.total_execution_time_ms)),
        ("share", &|row| share(row.time_share.map(|share| 100.0 * share))),
        ("count", &|row| number(row.total_executions)),
        ("failed", &|row| number(row.failed_executions)),
        ("p50", &|row| time(row.timing.median_duration_ms)),
        ("p99", &|row| time(row.timing.p99_duration_ms)),
        ("variation", &|row| share(row.timing.coefficient_of_variation_percent)),
        ("memory", &peak),
        ("vectors", &|row| (row.vector_width.map(f64::from), vector_width(row.vector_width))),
        ("slowest rank", &|row| {
            row.ranks.as_ref().map_or(time(None), |ranks| {
                (Some(ranks.slowest_ms / ranks.mean_ms), ranks.to_string())
            })
        }),
    ];
    let known: Vec<_> = columns
        .iter()
        .filter(|(_, cell)| report.kernels.iter().any(|row| cell(row).0.is_some()))
        .collect();
    let rows = report.kernels.iter().map(|row| known.iter().map(|(_, cell)| cell(row)).collect());
    (known.iter().map(|(heading, _)| *heading).collect(), rows.collect())
}

/// Bins of equal width in the logarithm of the nanoseconds, since tails are long.
#[derive(Serialize)]
struct Histogram {
    from: f64,
    width: f64,
    /// The bins in use, and their counts.
    bins: Vec<(u8, u64)>,
    marks: Vec<(&'static str, f64, String)>,
}

impl Histogram {
    fn of(durations: &Distribution) -> Option<Self> {
        let log = |ns: f64| ns.max(1.0).log10();
        let (from, to) = (log(durations.percentile(0)?), log(durations.percentile(100)?));
        // No narrower than two of the distribution's own buckets, or there would be false gaps.
        let width = ((to - from) / BINS).max(0.014);
        let mut counts = [0u64; BINS as usize + 1];
        for (ns, count) in durations.values() {
            let bin = &mut counts[(((log(ns as f64) - from) / width) as usize).min(BINS as usize)];
            *bin = bin.saturating_add(count);
        }
        let marks = [
            ("p50", durations.median()?),
            ("p95", durations.percentile(95)?),
            ("p99", durations.percentile(99)?),
        ];
        let marks = marks.map(|(name, ns)| (name, log(ns), duration(ns / 1e6))).into();
        Some(Self {
            from,
            width,
            bins: (0..).zip(counts).filter(|(_, count)| *count > 0).collect(),
            marks,
        })
    }
}

/// The largest places of the call tree, each as wide as the self time of all that is under it.
fn flames(tree: &[CallTreeNode]) -> Vec<Value> {
    let (mut parents, mut above) = (Vec::new(), Vec::new());
    for (at, node) in tree.iter().enumerate() {
        above.truncate(node.depth);
        parents.push(above.last().copied());
        above.push(at);
    }
    let mut widths: Vec<_> = tree.iter().map(|node| node.stats.self_ms.unwrap_or(0.0)).collect();
    for (at, parent) in parents.iter().enumerate().rev() {
        parent.inspect(|parent| widths[*parent] += widths[at]);
    }
    // A parent is at least as wide as its child and comes before it, so it is kept too.
    let mut kept: Vec<_> =
        (0..tree.len()).filter(|at| widths[*at] > 0.0 && tree[*at].depth < DEEPEST_FLAME).collect();
    kept.sort_by(|a, b| widths[*b].total_cmp(&widths[*a]));
    let flame = |at: usize| {
        let stats = &tree[at].stats;
        let device =
            stats.device_ms.map(|ms| format!(", device {}", duration(ms))).unwrap_or_default();
        let about = format!(
            "{}, self {}, {}{device}",
            duration(widths[at]),
            duration(stats.self_ms),
            counted(stats.count, "call")
        );
        json!({ "id": at, "parent": parents[at], "name": printable(&stats.name), "ms": widths[at], "about": about, "isCall": stats.is_api_call })
    };
    kept.into_iter().take(MOST_FLAMES).map(flame).collect()
}

/// JSON that cannot end its script element.
fn embedded(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', "\\u003c"))
}

/// What stands in the place of the findings, if there are none to show.
fn without_findings(report: &Report, hidden: usize) -> String {
    let is_timed = |row: &ExecutionStatistics| row.timing.count > 0;
    match hidden {
        1.. => format!("The filter hides {}.", counted(hidden as u64, "finding")),
        0 if report.kernels.iter().any(is_timed) => "Nothing stands out.".into(),
        0 => "No kernel here was timed, so there is nothing to judge.".into(),
    }
}

pub fn render(report: &Report, hidden_findings: usize) -> Result<String> {
    use Section::*;
    let page = |sections: &[Section]| Page::of(report, sections, ROWS);
    let (headings, rows) = cells(report);
    let memory = &report.device_memory;
    let data = Data {
        sections: json!({
            "title": page(&[Title, Warnings]), "findings": page(&[Findings]), "time": page(&[Time]),
            "transfers": page(&[Transfers]), "memory": Page::of(report, &[Memory], 10), "builds": page(&[Builds]),
            "scopes": page(&[Scopes]), "calls": Page::of(report, &[Calls], 12),
        }),
        without_findings: without_findings(report, hidden_findings),
        headings,
        names: report.kernels.iter().map(|row| printable(&row.display_name)).collect(),
        rows,
        memory: json!({ "stepMs": memory.step_ms, "steps": memory.over_time }),
        flames: flames(&report.call_tree),
    };
    // A line for each kernel, which is parsed only when it is chosen.
    let mut lines = String::new();
    for (page, row) in details(report, ROWS).zip(&report.kernels) {
        lines += &embedded(&(page, Histogram::of(&row.durations)))?;
        lines.push('\n');
    }
    // The crate offers plotly.js only together with MathJax, which comes second.
    let libraries = plotly::Plot::offline_js_sources();
    let plotly = libraries.split_inclusive("</script>").next().context("plotly.js is missing")?;
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    Ok(format!(
        include_str!("page.html"),
        style = style,
        data = embedded(&data)?,
        script = script,
        details = lines,
        plotly = plotly
    ))
}
