//! The few things most worth fixing.

use super::page::{FAINT, HEADING, PLAIN, Page};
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
    page.paragraph(HEADING, "", "What to fix");
    for (finding, number) in findings.iter().zip(1..=limit) {
        page.paragraph(PLAIN, &format!("  {number}. "), &finding.message);
    }
    if findings.len() > limit {
        page.paragraph(FAINT, "  ", &format!("and {} more", findings.len() - limit));
    }
}
