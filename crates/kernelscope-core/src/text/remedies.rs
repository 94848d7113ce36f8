//! The cache and the pools.

use super::page::{FAINT, Page};
use super::table::Table;
use super::units::{bytes, count, duration};
use crate::Report;

pub fn write(page: &mut Page, report: &Report) {
    let caches: Vec<_> = report
        .caches
        .iter()
        .filter(|row| row.miss_reasons.is_some() && row.total_requests > 0)
        .collect();
    Table::new("Kernel cache", &caches, caches.len(), |row| row.kernel_type.clone())
        .column("hits", |row| count(row.cache_hits))
        .column("misses", |row| count(row.cache_misses))
        .column("saved", |row| duration(row.time_saved_ms))
        .column("compiling", |row| duration(row.compile_time_ms))
        .column("storing", |row| duration(row.store_time_ms))
        .column("entries", |row| count(row.cached_kernel_count.unwrap_or(0)))
        .column("size", |row| bytes(row.total_cache_size))
        .write(page);
    for row in caches.iter().filter(|row| row.cache_misses > 0) {
        let reasons =
            row.miss_reasons.iter().flatten().map(|(reason, misses)| match reason.as_str() {
                "new" | "corrupt" | "refused" | "uncacheable" => {
                    format!("{} {reason}", count(*misses))
                }
                part => format!("{} with changed {part}", count(*misses)),
            });
        page.paragraph(
            FAINT,
            "  ",
            &format!("{} misses: {}", row.kernel_type, reasons.collect::<Vec<_>>().join(", ")),
        );
    }

    Table::new("Pools", &report.pools, page.layout.rows, |row| row.name.clone())
        .column("hits", |row| count(row.hits))
        .column("misses", |row| count(row.misses))
        .column_if(|row| row.failures > 0, "failed", |row| count(row.failures))
        .column("peak", |row| bytes(row.peak_bytes))
        .column("requested", |row| bytes(row.requested_bytes))
        .column("rounded", |row| bytes(row.rounded_bytes))
        .column("idle", |row| bytes(row.idle_bytes))
        .write(page);
}
