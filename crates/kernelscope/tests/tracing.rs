//! Spans as scopes.

use kernelscope::{Report, TracingLayer, isolated, scope};
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

fn traced(work: impl FnOnce()) -> Report {
    static INSTALL: std::sync::Once = std::sync::Once::new();
    let subscriber = tracing_subscriber::registry().with(TracingLayer);
    INSTALL.call_once(|| tracing::subscriber::set_global_default(subscriber).unwrap());
    isolated(work).1
}

fn tree(report: &Report) -> Vec<(usize, &str, u64)> {
    assert!(report.scopes.iter().all(|scope| scope.open_count == 0));
    let mut tree: Vec<_> =
        report.call_tree.iter().map(|n| (n.depth, &*n.stats.name, n.stats.count)).collect();
    tree.sort_unstable();
    tree
}

#[test]
fn spans_and_scopes_nest_in_each_other() {
    let report = traced(|| {
        scope!("scope");
        let span = info_span!("span");
        for _ in 0..3 {
            let (_once, _again) = (span.enter(), span.enter());
            scope!("inner");
        }
        info_span!(parent: &span, "explicit").in_scope(|| ());
        info_span!(parent: None, "root").in_scope(|| ());
        drop(info_span!("never entered"));
    });
    let expected =
        [(0, "root", 1), (0, "scope", 1), (1, "span", 1), (2, "explicit", 1), (2, "inner", 3)];
    assert_eq!(tree(&report), expected);
}

#[test]
fn an_instrumented_task_is_one_call_under_the_scope_that_spawned_it() {
    let report = traced(|| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        scope!("server");
        let work = || async {
            for _ in 0..10 {
                tokio::task::yield_now().await;
                scope!("work");
            }
        };
        let tasks: Vec<_> =
            (0..50).map(|_| runtime.spawn(work().instrument(info_span!("task")))).collect();
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        drop(runtime);
    });
    assert_eq!(tree(&report), [(0, "server", 1), (1, "task", 50), (2, "work", 500)]);
    let task = report.scope("task").unwrap();
    assert!(task.polled_ms.is_some() && task.polled_ms < task.total_ms);
}
