//! The few things most worth fixing.

use super::page::{Page, Tone};
use crate::report::Finding;

pub(super) fn write<'a>(
    page: &mut Page,
    findings: impl IntoIterator<Item = &'a Finding>,
    limit: usize,
) {
    let findings: Vec<_> = findings.into_iter().collect();
    if findings.is_empty() {
        return;
    }
    page.gap();
    page.paragraph(Tone::Heading, "", "What to fix");
    for (finding, number) in findings.iter().zip(1..=limit) {
        page.paragraph(Tone::Plain, &format!("  {number}. "), &finding.message);
    }
    if findings.len() > limit {
        page.paragraph(Tone::Faint, "  ", &format!("and {} more", findings.len() - limit));
    }
}
