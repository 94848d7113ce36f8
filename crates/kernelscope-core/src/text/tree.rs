//! The most costly part of the call tree.

use super::page::{Page, Tone};
use super::table::Table;
use super::units::{UNKNOWN, bytes, count, counted, duration, percent};
use crate::report::{CallTreeNode, Report, prune_tree, sort_descending};

/// Deeper scopes show their depth as a number.
const DEEPEST_INDENT: usize = 8;

pub fn write(page: &mut Page, report: &Report) {
    // Calls outside every scope have a table of their own, and untimed ones say nothing here.
    let is_shown = |node: &&CallTreeNode| {
        !node.stats.is_api_call || (node.depth > 0 && node.stats.total_ms.is_some())
    };
    let all = report.call_tree.iter().filter(is_shown);
    let mut nodes: Vec<_> = all.cloned().collect();
    let (total, limit) = (nodes.len(), page.rows.saturating_mul(2));
    let mut ranks: Vec<_> = (0..total).collect();
    sort_descending(&mut ranks, |at| {
        let stats = &nodes[*at].stats;
        let is_open = (stats.open_count > 0).then_some(f64::MAX);
        [is_open, stats.total_ms, stats.device_ms].into_iter().flatten().reduce(f64::max)
    });
    let chosen: foldhash::HashSet<_> = ranks.into_iter().take(limit).collect();
    prune_tree(&mut nodes, |at, _| chosen.contains(&at));
    nodes.truncate(limit.saturating_mul(2));

    let has_heap = |node: &CallTreeNode| node.stats.unmatched_frees.is_some();
    Table::new("Scopes", &nodes, nodes.len(), name)
        .column("total", |node| match node.is_recursive {
            true => UNKNOWN.into(),
            false => duration(node.stats.total_ms),
        })
        .column("self", |node| duration(node.stats.self_ms))
        .column("share", |node| percent(node.stats.self_share.map(|share| 100.0 * share)))
        .column("count", |node| count(node.stats.count))
        .column_if(
            |node| node.stats.device_ms.is_some(),
            "device",
            |node| duration(node.stats.device_ms),
        )
        .column_if(
            |node| node.stats.polled_ms.is_some(),
            "polled",
            |node| duration(node.stats.polled_ms),
        )
        .column("p99", |node| duration(node.stats.p99_ms))
        .column_if(has_heap, "allocated", |node| {
            bytes(node.stats.total_allocations.filter(|_| has_heap(node)))
        })
        .column_if(has_heap, "peak live", |node| bytes(node.stats.peak_live_bytes))
        .write(page);
    if total > nodes.len() {
        page.paragraph(
            Tone::Faint,
            "  ",
            &format!("and {}", counted((total - nodes.len()) as u64, "more place")),
        );
    }
}

fn name(node: &CallTreeNode) -> String {
    let mut name = "  ".repeat(node.depth.min(DEEPEST_INDENT));
    if node.depth > DEEPEST_INDENT {
        name += &format!("[{}] ", node.depth);
    }
    name += &node.stats.name;
    match node.stats.open_count {
        0 if node.is_recursive => name + " (recursive)",
        0 => name,
        open => format!("{name} ({open} open)"),
    }
}
