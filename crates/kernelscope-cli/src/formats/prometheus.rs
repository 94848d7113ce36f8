//! A live report in Prometheus's text format, with a bounded number of series.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use kernelscope_core::report::ExecutionStatistics;
use kernelscope_core::text::elide;
use kernelscope_core::{Distribution, Report};
use kernelscope_wire::buckets::{bounds_of, bucket_of};
use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

const LONGEST_LABEL: usize = 120;
const MOST_HISTOGRAMS: usize = 24;
const MOST_COUNTED: usize = 200;

/// From 0.5 µs to a minute. Each is an edge of our own buckets, so that the counts are exact, and at
/// most 4.7% above the one before, so that any quantile is that close.
static EDGES_NS: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let next = |edge: &u64| {
        Some(bounds_of(bucket_of((*edge as f64 * 1.047) as u64 + 1) - 1).1)
            .filter(|_| *edge < 60_000_000_000)
    };
    std::iter::successors(Some(511), next).collect()
});

type Labels = Vec<(&'static str, String)>;

/// Rows that have had series keep them, since a counter must not come and go.
#[derive(Default)]
pub struct Exposition {
    with_histogram: BTreeSet<Labels>,
    kernels: BTreeSet<Labels>,
    scopes: BTreeSet<Labels>,
}

/// The rows that are `admitted`. Those among the first half of `most` join them while there is room.
fn admit<'a, T>(
    admitted: &mut BTreeSet<Labels>,
    rows: &'a [(Labels, T)],
    most: usize,
) -> Vec<&'a (Labels, T)> {
    for (labels, _) in rows.iter().take(most / 2) {
        if admitted.len() < most {
            admitted.insert(labels.clone());
        }
    }
    rows.iter().filter(|(labels, _)| admitted.contains(labels)).collect()
}

fn label(name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    match elide(name, LONGEST_LABEL) {
        short if short == name => short,
        short => format!("{short} {:08x}", hasher.finish() as u32),
    }
}

fn metric(labels: &Labels) -> Metric {
    let pair = |(name, value): &(&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name((*name).into());
        pair.set_value(value.clone());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

fn histogram(durations: &Distribution) -> Histogram {
    let mut counts = vec![0; EDGES_NS.len() + 1];
    durations
        .values()
        .for_each(|(ns, count)| counts[EDGES_NS.partition_point(|edge| *edge < ns)] += count);
    let buckets = EDGES_NS.iter().zip(counts).scan(0, |below, (edge, count)| {
        *below += count;
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(*edge as f64 / 1e9);
        bucket.set_cumulative_count(*below);
        Some(bucket)
    });
    let mut histogram = Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(durations.count());
    histogram.set_sample_sum(durations.sum() as f64 / 1e9);
    histogram
}

#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn add(&mut self, name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) {
        if !metrics.is_empty() {
            let family = self.0.push_mut(MetricFamily::default());
            family.set_name(format!("kernelscope_{name}"));
            family.set_help(help.into());
            family.set_field_type(kind);
            family.set_metric(metrics);
        }
    }

    /// Counters if the name says so, and else gauges. An unknown figure has no series.
    fn figures<'a, T: 'a>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = &'a (Labels, T)>,
        figure: impl Fn(&T) -> Option<f64>,
    ) {
        let is_counter = name.ends_with("_total");
        let metrics = rows.into_iter().filter_map(|(labels, row)| {
            let (mut metric, mut counter, mut gauge) =
                (metric(labels), Counter::default(), Gauge::default());
            counter.set_value(figure(row)?);
            gauge.set_value(figure(row)?);
            if is_counter {
                metric.set_counter(counter)
            } else {
                metric.set_gauge(gauge)
            }
            Some(metric)
        });
        self.add(
            name,
            help,
            if is_counter { MetricType::COUNTER } else { MetricType::GAUGE },
            metrics.collect(),
        );
    }
}

impl Exposition {
    pub fn render(&mut self, report: &Report) -> prometheus::Result<String> {
        let (mut all, seconds, count) = (
            Families::default(),
            |ms: Option<f64>| ms.map(|ms| ms / 1e3),
            |count: u64| Some(count as f64),
        );
        // Not by its index, which changes when another device comes into use.
        let device = |index: usize| {
            let device = &report.run.devices[index];
            vec![
                ("device", label(&device.name)),
                ("device_id", label(&format!("{} {}", device.platform, device.identity))),
            ]
        };
        let labelled = |row: &ExecutionStatistics| {
            [vec![("kernel", label(&row.kernel_name))], device(row.device_index)].concat()
        };
        let kernels: Vec<_> = report.kernels.iter().map(|row| (labelled(row), row)).collect();

        let histograms = admit(&mut self.with_histogram, &kernels, MOST_HISTOGRAMS)
            .into_iter()
            .map(|(labels, row)| {
                let mut metric = metric(labels);
                metric.set_histogram(histogram(&row.durations));
                metric
            });
        all.add(
            "kernel_duration_seconds",
            "Device time of each execution.",
            MetricType::HISTOGRAM,
            histograms.collect(),
        );
        let counted = admit(&mut self.kernels, &kernels, MOST_COUNTED);
        all.figures(
            "kernel_executions_total",
            "Launches, failed ones too.",
            counted.clone(),
            |row| count(row.total_executions),
        );
        all.figures(
            "kernel_failures_total",
            "Refused, or ended in an error.",
            counted.clone(),
            |row| count(row.failed_executions),
        );
        all.figures("kernel_seconds_total", "Device time.", counted.clone(), |row| {
            seconds(row.total_execution_time_ms)
        });
        all.figures(
            "kernels_left_out",
            "Kernels with no series of their own.",
            &[(vec![], kernels.len() - counted.len())],
            |left| count(*left as u64),
        );

        let scopes: Vec<_> =
            report.scopes.iter().map(|row| (vec![("scope", label(&row.name))], row)).collect();
        let scopes = admit(&mut self.scopes, &scopes, MOST_COUNTED);
        all.figures(
            "scope_calls_total",
            "Scopes, ranges and API calls that have ended.",
            scopes.clone(),
            |row| count(row.count),
        );
        all.figures("scope_seconds_total", "Their host time, children included.", scopes, |row| {
            seconds(row.total_ms)
        });

        let operations: Vec<_> = report
            .operations
            .iter()
            .map(|row| (vec![("operation", row.operation.name().into())], row))
            .collect();
        all.figures("operations_total", "Timed operations.", &operations, |row| count(row.count));
        all.figures("operation_seconds_total", "Their time.", &operations, |row| {
            seconds(row.total_duration_ms)
        });
        all.figures("operation_bytes_total", "Moved or allocated.", &operations, |row| {
            count(row.bytes?)
        });

        let devices: Vec<_> = report
            .run
            .devices
            .iter()
            .enumerate()
            .map(|(index, row)| (device(index), row))
            .collect();
        all.figures(
            "device_busy_seconds_total",
            "While any command was running.",
            &devices,
            |row| seconds(row.busy_ms),
        );
        let memory = [(vec![], &report.device_memory)];
        all.figures("device_memory_bytes", "Allocated and not freed.", &memory, |memory| {
            count(memory.live_bytes?)
        });
        all.figures(
            "device_memory_peak_bytes",
            "The most that one process held.",
            &memory,
            |memory| count(memory.peak_live_bytes?),
        );

        let lost = report.run.lost;
        let lost = [
            ("dropped", lost.dropped),
            ("invalid_timestamps", lost.invalid_timestamps),
            ("names_over_limit", lost.names_over_limit),
        ];
        all.figures(
            "lost_total",
            "What is missing from the figures.",
            &lost.map(|(kind, lost)| (vec![("kind", kind.into())], lost)),
            |lost| count(*lost),
        );
        all.figures(
            "unfinished_commands",
            "Queued or running.",
            &[(vec![], report.run.lost.unfinished)],
            |running| count(*running),
        );
        TextEncoder::new().encode_to_string(&all.0)
    }
}
