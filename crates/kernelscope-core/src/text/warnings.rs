//! The words for everything that is missing from a report.

use super::page::{Block, Page, Tone};
use super::units::counted;
use crate::report::RunSummary;

impl Page {
    pub fn warnings(run: &RunSummary) -> Self {
        let mut page = Self::new(0);
        write(&mut page, run);
        page
    }

    /// Its paragraphs.
    pub fn sentences(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter_map(|block| {
            if let Block::Paragraph { text, .. } = block { Some(text.as_str()) } else { None }
        })
    }
}

pub fn write(page: &mut Page, run: &RunSummary) {
    let lost = run.lost;
    let losses = [
        (run.failed_transfers, "transfer", "failed"),
        (
            lost.unfinished,
            "unfinished command",
            "still queued or running at the end, and not timed",
        ),
        (lost.invalid_timestamps, "command", "with invalid timestamps: counted, but not timed"),
        (
            lost.dropped,
            "event",
            "dropped because kernelscope fell behind or ran out of room: counts and totals are too low, and figures \
             that depend on them are left out",
        ),
        (lost.names_over_limit, "name", "over the limit, and counted together"),
        (
            run.processes_missed,
            "process",
            "not measured to the end, as when one is left running after the program or has a cleared \
             environment",
        ),
    ];
    let losses = losses.iter().filter(|(number, ..)| *number > 0);
    let losses = losses.map(|(number, noun, rest)| format!("{} {rest}.", counted(*number, noun)));
    let warnings: Vec<_> = run.notices.iter().cloned().chain(losses).collect();
    if !warnings.is_empty() {
        page.gap();
    }
    warnings.iter().for_each(|warning| page.paragraph(Tone::Warning, "! ", warning));
}
