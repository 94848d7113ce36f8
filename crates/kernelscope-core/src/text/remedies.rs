//! Caches, allocators and pools.

use kernelscope_wire::OBSERVED;

use super::page::{Page, Tone};
use super::table::Table;
use super::units::{bytes, count, duration};
use crate::Report;
use crate::report::KernelCacheStatistics;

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
        .column("memory + disk", |row| bytes(row.total_cache_size))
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
            Tone::Faint,
            "  ",
            &format!("{} misses: {}", row.kernel_type, reasons.collect::<Vec<_>>().join(", ")),
        );
    }

    // Where programs were told apart, the table of builds has said it all.
    let is_news = |row: &&KernelCacheStatistics| {
        row.miss_reasons.is_none() && (row.name != OBSERVED || report.programs.is_empty())
    };
    let others: Vec<_> = report.caches.iter().filter(is_news).collect();
    Table::new("Compile caches", &others, others.len(), |row| {
        format!("{} ({})", row.name, row.kernel_type)
    })
    .column("hits", |row| count(row.cache_hits))
    .column("misses", |row| count(row.cache_misses))
    .column("compiling", |row| duration(row.compile_time_ms))
    .write(page);
    Table::new("Allocators", &report.allocators, page.rows, |row| row.name.clone())
        .column("peak held", |row| bytes(row.peak_held_bytes))
        .column("in use", |row| bytes(row.peak_in_use_bytes))
        .column_if(
            |row| row.peak_requested_bytes.is_some(),
            "requested",
            |row| bytes(row.peak_requested_bytes),
        )
        .column_if(|row| row.failures > Some(0), "failed", |row| count(row.failures.unwrap_or(0)))
        .write(page);
    Table::new("Pools", &report.pools, page.rows, |row| row.name.clone())
        .column("hits", |row| count(row.hits))
        .column("misses", |row| count(row.misses))
        .column_if(|row| row.failures > 0, "failed", |row| count(row.failures))
        .column("peak", |row| bytes(row.peak_bytes))
        .column("requested", |row| bytes(row.requested_bytes))
        .column("rounded", |row| bytes(row.rounded_bytes))
        .column("idle", |row| bytes(row.idle_bytes))
        .write(page);
}
