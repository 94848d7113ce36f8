//! What `top` shows.

use kernelscope_core::Report;
use kernelscope_core::profile::Lost;
use kernelscope_core::report::{ExecutionStatistics, RunSummary, sort_descending};
use kernelscope_core::text::units::{bytes, count, duration, percent};
use kernelscope_core::text::{Layout, Page, Section, elide, printable};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{self, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{LineGauge, Row, Table};

type Figure = fn(&ExecutionStatistics) -> Option<f64>;
const ORDERS: [(&str, Figure); 4] = [
    ("total", |row| row.total_execution_time_ms),
    ("per second", |row| Some(row.total_executions as f64)),
    ("p99", |row| row.timing.p99_duration_ms),
    ("variation", |row| row.timing.coefficient_of_variation_percent),
];
const MOST_DEVICES: usize = 8;
const COLUMN: u16 = 11;

#[derive(Default)]
pub struct View {
    pub is_whole: bool,
    pub has_ended: bool,
    pub order: usize,
    /// The kernels that have been scrolled past.
    pub skipped: usize,
}

impl View {
    pub fn draw(&mut self, report: &Report, frame: &mut Frame) {
        let (run, area) = (&report.run, frame.area());
        let layout = Layout { width: area.width.into(), ..Layout::default() };
        let devices = &run.devices[..run.devices.len().min(MOST_DEVICES)];
        // Commands that are in flight are no loss yet.
        let settled = RunSummary { lost: Lost { unfinished: 0, ..run.lost }, ..run.clone() };
        let warnings = Text::from(Page::warnings(&settled).text(layout)).yellow();
        let warning_lines = if warnings.width() > 0 { warnings.height().min(6) } else { 0 };
        let rest = Text::from(
            Page::of(report, &[Section::Scopes, Section::Transfers, Section::Calls], 4)
                .text(layout),
        );

        let kernel_lines = if report.kernels.is_empty() {
            0
        } else {
            (report.kernels.len() + 2).min(usize::from(area.height) / 2)
        };
        let heights =
            [2, devices.len(), warning_lines, 1, kernel_lines].map(|lines| Length(lines as u16));
        let [title, gauges, warned, _, kernels, others, keys] =
            layout::Layout::vertical(heights.into_iter().chain([Fill(1), Length(1)])).areas(area);

        let span = if self.is_whole { "the whole run," } else { "the last" };
        let mut facts = format!("{span} {}", duration(run.duration_ms));
        if let (Some(live), Some(peak @ 1..)) =
            (report.device_memory.live_bytes, report.device_memory.peak_live_bytes)
        {
            facts += &format!("; device memory {}, at most {}", bytes(live), bytes(peak));
        }
        let command =
            Line::from(elide(&printable(&run.command.join(" ")), area.width.into())).bold();
        let ended = if self.has_ended { "The run has ended. " } else { "" };
        frame.render_widget(
            Text::from(vec![command, Line::from(vec![ended.yellow(), facts.into()])]),
            title,
        );

        for (device, line) in devices.iter().zip(gauges.rows()) {
            let share = device
                .busy_ms
                .filter(|_| run.duration_ms > 0.0)
                .map(|ms| (ms / run.duration_ms).min(1.0));
            let label = format!(
                "{} busy {:>5}",
                elide(&printable(&device.name), 30),
                percent(share.map(|share| 100.0 * share))
            );
            let gauge = LineGauge::default()
                .ratio(share.unwrap_or(0.0))
                .label(label)
                .filled_symbol("█")
                .unfilled_symbol("░");
            frame.render_widget(
                gauge.filled_style(Style::new().cyan()).unfilled_style(Style::new().dim()),
                line,
            );
        }
        frame.render_widget(warnings, warned);
        self.kernels(report, frame, kernels);
        frame.render_widget(rest, others);
        frame.render_widget(
            Line::from("w last seconds or whole run   s order   ↑↓ scroll   q quit").dim(),
            keys,
        );
    }

    fn kernels(&mut self, report: &Report, frame: &mut Frame, area: Rect) {
        let (ordered_by, figure) = ORDERS[self.order % ORDERS.len()];
        let mut kernels: Vec<_> = report.kernels.iter().collect();
        sort_descending(&mut kernels, |row| figure(row));
        let room = usize::from(area.height.saturating_sub(2));
        self.skipped = self.skipped.min(kernels.len().saturating_sub(room));

        let headings = ["total", "share", "per second", "p50", "p99", "variation", "failed"];
        let shown = usize::from(area.width.saturating_sub(16) / (COLUMN + 1)).min(headings.len());
        let name_width = usize::from(area.width - (COLUMN + 1) * shown as u16);
        let row = |name: String, cells: [String; 7]| {
            let figures =
                cells.into_iter().take(shown).map(|cell| Line::from(cell).right_aligned());
            Row::new([Line::from(name)].into_iter().chain(figures))
        };
        let rows = kernels.iter().skip(self.skipped).take(room).map(|kernel| {
            let timing = &kernel.timing;
            let rate = 1e3
                * (kernel.successful_executions as f64 + kernel.failed_executions as f64)
                / report.run.duration_ms.max(1.0);
            let device = if report.run.devices.len() > 1 {
                format!("{}: ", kernel.device_index)
            } else {
                String::new()
            };
            let cells = [
                duration(kernel.total_execution_time_ms),
                percent(kernel.time_share.map(|share| 100.0 * share)),
                if rate < 100.0 { format!("{rate:.1}") } else { count(rate as u64) },
                duration(timing.median_duration_ms),
                duration(timing.p99_duration_ms),
                percent(timing.coefficient_of_variation_percent),
                count(kernel.failed_executions),
            ];
            row(elide(&format!("  {device}{}", printable(&kernel.display_name)), name_width), cells)
        });
        let headings = headings.map(|heading| {
            if heading == ordered_by { format!("▾{heading}") } else { heading.into() }
        });
        let widths = [Fill(1)].into_iter().chain(std::iter::repeat_n(Length(COLUMN), shown));
        frame.render_widget(
            Table::new(rows, widths).header(row("Kernels".into(), headings).bold()),
            area,
        );
    }
}
