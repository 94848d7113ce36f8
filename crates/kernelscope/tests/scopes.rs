//! Counts, bytes and parents against programs whose truth is known.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use kernelscope::{
    Parent, ProfilerStats, Report, Timer, TrackingAllocator, isolated, profile, scope,
};
use mimalloc::MiMalloc;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rayon::prelude::*;

#[global_allocator]
static ALLOC: TrackingAllocator<MiMalloc> = TrackingAllocator::new(MiMalloc);

fn report_of(work: impl FnOnce()) -> Report {
    isolated(work).1
}

fn row<'a>(report: &'a Report, name: &str) -> &'a ProfilerStats {
    report.scope(name).unwrap_or_else(|| panic!("no {name} in\n{report}"))
}

fn allocate(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

fn ns(ms: Option<f64>) -> u64 {
    (ms.unwrap() * 1e6).round() as u64
}

#[test]
fn a_duration_lies_between_the_systems_clock_inside_and_outside_it() {
    let ((inside, outside), report) = isolated(|| {
        let outside = Instant::now();
        let timer = Timer::start("nap");
        let inside = Instant::now();
        thread::sleep(Duration::from_millis(30));
        let inside = inside.elapsed();
        drop(timer);
        (inside, outside.elapsed())
    });
    let measured = Duration::from_nanos(ns(row(&report, "nap").total_ms));
    assert!(inside.mul_f64(0.999) <= measured && measured <= outside.mul_f64(1.001));
}

#[test]
fn nested_scopes_around_one_kernel_count_its_time_once() {
    let report = report_of(|| {
        scope!("outer");
        scope!("middle");
        scope!("inner");
        kernelscope::record_execution("blur", Duration::from_millis(10), true, None);
    });
    let tree: Vec<_> =
        report.call_tree.iter().map(|node| (node.depth, &*node.stats.name)).collect();
    assert_eq!(tree, [(0, "outer"), (1, "middle"), (2, "inner")]);
    assert!(report.scopes.iter().all(|scope| scope.device_ms == Some(10.0)));
    assert_eq!(report.run.devices[0].kernel_ms, Some(10.0));
    let self_ns: u64 = report.scopes.iter().map(|scope| ns(scope.self_ms)).sum();
    assert_eq!(self_ns, ns(row(&report, "outer").total_ms));
    let shares: f64 = report.scopes.iter().map(|scope| scope.self_share.unwrap()).sum();
    assert!((shares - 1.0).abs() < 1e-9);
}

#[test]
fn recursion_counts_allocations_and_time_once() {
    #[profile]
    fn descend(levels: u32) {
        let _held = allocate(1024);
        if levels > 1 {
            descend(levels - 1);
        }
    }
    let report = report_of(|| descend(10));
    let scope = row(&report, "descend");
    assert_eq!((scope.count, scope.allocation_count), (10, Some(10)));
    assert_eq!((scope.total_allocations, scope.peak_live_bytes), (Some(10_240), Some(10_240)));
    assert_eq!(scope.parents, ["descend"]);
    assert_eq!(ns(scope.self_ms), ns(scope.max_ms));
    assert_eq!(report.call_tree.len(), 2);
}

#[test]
fn mutual_recursion_keeps_the_tree_small_and_the_parents_right() {
    fn branch(name: &str, depth: u32) {
        scope!(name);
        if depth > 0 {
            branch("left", depth - 1);
            branch("right", depth - 1);
        }
    }
    let report = report_of(|| branch("root", 16));
    assert_eq!(row(&report, "left").count, (1 << 16) - 1);
    assert_eq!(row(&report, "left").parents, ["left", "right", "root"]);
    assert!(report.call_tree.len() < 16);
}

#[test]
fn scopes_ten_thousand_deep_are_reported() {
    let report = report_of(|| {
        let timers: Vec<_> =
            (0..10_000).map(|level| Timer::start(format!("level {level}"))).collect();
        timers.into_iter().rev().for_each(drop);
    });
    assert_eq!(report.call_tree.last().unwrap().depth, 9_999);
    assert!(report.to_string().lines().count() < 60);
}

#[test]
fn freeing_older_memory_is_counted_and_takes_nothing_below_zero() {
    let older = allocate(1 << 20);
    let report = report_of(|| {
        scope!("frees");
        drop(older);
    });
    let scope = row(&report, "frees");
    assert_eq!((scope.unmatched_frees, scope.peak_live_bytes), (Some(1), Some(0)));
}

#[test]
fn the_profilers_own_allocations_do_not_count() {
    let report = report_of(|| {
        scope!("outer");
        for index in 0..100 {
            scope!("name {index}");
            kernelscope::record_execution(
                "kernel",
                Duration::from_nanos(1 << (index % 40)),
                true,
                8,
            );
            Parent::current().run(|| kernelscope::set_tag("index", index));
        }
        std::mem::forget(kernelscope::report());
    });
    assert_eq!(row(&report, "outer").allocation_count, Some(0));
    assert_eq!(report.run.tags["index"], "99");
}

#[test]
fn a_panic_closes_its_scopes() {
    let report = report_of(|| {
        scope!("outer");
        let panicking = || {
            scope!("doomed");
            std::panic::resume_unwind(Box::new(()))
        };
        assert!(std::panic::catch_unwind(panicking).is_err());
        scope!("after");
    });
    assert_eq!(row(&report, "doomed").count, 1);
    assert_eq!(row(&report, "after").parents, ["outer"]);
}

#[test]
fn work_on_other_threads_goes_under_its_parent() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let report = report_of(|| {
        let frame = Timer::start("frame");
        let parent = Parent::current();
        drop(frame);
        let tile = || {
            drop(allocate(10));
            scope!("tile");
            drop(allocate(100));
        };
        pool.install(|| (0..1000).into_par_iter().for_each(|_| parent.run(tile)));
        thread::spawn(move || parent.run(tile)).join().unwrap();
    });
    assert_eq!(
        (row(&report, "tile").count, &row(&report, "tile").parents[..]),
        (1001, &["frame".to_owned()][..])
    );
    assert_eq!(
        (row(&report, "frame").count, row(&report, "frame").total_allocations),
        (1, Some(1001 * 110))
    );
}

#[test]
fn threads_that_come_and_go_lose_nothing_even_in_their_destructors() {
    struct Last;
    impl Drop for Last {
        fn drop(&mut self) {
            scope!("in a thread's destructor");
        }
    }
    thread_local!(static LAST: Last = const { Last });
    for _ in 0..500 {
        let work = || {
            LAST.with(|_| ());
            scope!("in a short thread");
        };
        thread::spawn(work).join().unwrap();
    }
    let report = kernelscope::report();
    assert_eq!(row(&report, "in a short thread").count, 500);
    assert_eq!(row(&report, "in a thread's destructor").count, 500);
}

#[test]
fn a_report_is_whole_while_other_threads_never_rest() {
    let stop = AtomicBool::new(false);
    let (written, last) = isolated(|| {
        let parent = Parent::current();
        let write = || {
            let busy = (0u64..).take_while(|_| !stop.load(Relaxed));
            busy.map(|_| kernelscope::record_execution("k", Duration::from_nanos(1000), true, None))
                .count()
        };
        thread::scope(|threads| {
            let writers = [(); 2].map(|()| threads.spawn(|| parent.run(write)));
            let readings: Vec<_> = (0..200).map(|_| kernelscope::report()).collect();
            stop.store(true, Relaxed);
            let timings: Vec<_> =
                readings.iter().filter_map(|report| Some(&report.kernel("k")?.timing)).collect();
            assert!(timings.is_sorted_by_key(|timing| timing.count));
            assert!(
                timings.iter().all(|timing| ns(timing.total_duration_ms) == timing.count * 1000)
            );
            writers.map(|writer| writer.join().unwrap() as u64).iter().sum::<u64>()
        })
    });
    assert_eq!(last.kernel("k").map_or(0, |kernel| kernel.total_executions), written);
}

#[test]
fn a_reset_forgets_other_threads_too_and_an_open_scope_is_shown() {
    let report = report_of(|| {
        let parent = Parent::current();
        thread::spawn(move || parent.run(|| drop(Timer::start("old")))).join().unwrap();
        scope!("open");
        kernelscope::reset();
        let open = kernelscope::report();
        assert_eq!((open.scopes.len(), row(&open, "open").open_count), (1, 1));
        assert_eq!(row(&open, "open").total_ms, None);
    });
    assert_eq!((report.scopes.len(), row(&report, "open").count), (1, 1));
}

#[test]
fn functions_are_named_as_a_reader_would_name_them() {
    struct Grid<T>(T);
    impl<T> Grid<T> {
        #[profile]
        fn step(&mut self) -> &mut T {
            &mut self.0
        }
    }
    trait Shape {
        #[profile]
        fn provided(&self) {}
        fn area(&self);
    }
    impl Shape for Grid<fn() -> u8> {
        #[profile]
        fn area(&self) {}
    }
    #[profile]
    fn generic<T: Default>((_, _): (u8, u8)) -> impl Sized {
        T::default()
    }
    #[profile(name = "chosen")]
    extern "C" fn exported() {}
    let report = report_of(|| {
        let mut grid = Grid((|| 0) as fn() -> u8);
        grid.step();
        grid.area();
        grid.provided();
        generic::<u8>((0, 0));
        generic::<String>((0, 0));
        exported();
    });
    let names: BTreeSet<_> =
        report.scopes.iter().map(|scope| (&*scope.name, scope.count)).collect();
    let expected = [
        ("Grid::step", 1),
        ("Grid::area", 1),
        ("Shape::provided", 1),
        ("generic", 2),
        ("chosen", 1),
    ];
    assert_eq!(names, expected.into());
}

#[derive(Clone, Debug)]
enum Step {
    Start(usize),
    Stop(prop::sample::Index),
    Allocate(usize),
}

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Timers nest, recurse and stop in any order, beside a list that does the same naively.
    #[test]
    fn timers_in_any_order_match_a_naive_reference(steps in prop::collection::vec(
        prop_oneof![(0..4usize).prop_map(Step::Start), any::<prop::sample::Index>().prop_map(Step::Stop), (1..999usize).prop_map(Step::Allocate)],
        0..60,
    )) {
        let (mut calls, mut bytes) = (BTreeMap::new(), [0; 4]);
        let mut parents: [BTreeSet<&str>; 4] = Default::default();
        let mut chains: Vec<Vec<usize>> = Vec::new();
        for step in &steps {
            let chain = chains.last().cloned().unwrap_or_default();
            match step {
                Step::Start(name) => {
                    *calls.entry(NAMES[*name]).or_insert(0) += 1;
                    parents[*name].insert(chain.last().map_or("root", |parent| NAMES[*parent]));
                    chains.push([chain, vec![*name]].concat());
                }
                Step::Stop(which) if !chains.is_empty() => _ = chains.remove(which.index(chains.len())),
                Step::Stop(_) => {}
                Step::Allocate(size) => BTreeSet::from_iter(chain).into_iter().for_each(|name| bytes[name] += *size as u64),
            }
        }
        let mut timers = Vec::with_capacity(steps.len());
        let report = report_of(|| {
            scope!("root");
            for step in &steps {
                match step {
                    Step::Start(name) => timers.push(Timer::start(NAMES[*name])),
                    Step::Stop(which) if !timers.is_empty() => drop(timers.remove(which.index(timers.len()))),
                    Step::Stop(_) => {}
                    Step::Allocate(size) => drop(allocate(*size)),
                }
            }
            timers.clear();
        });
        for (index, name) in NAMES.iter().enumerate().filter(|(_, name)| calls.contains_key(*name)) {
            let scope = row(&report, name);
            prop_assert_eq!((scope.count, scope.total_allocations), (calls[name], Some(bytes[index])));
            prop_assert!(scope.parents.iter().eq(&parents[index]));
        }
        // Each stretch is rounded to a nanosecond by itself.
        let self_ns: u64 = report.scopes.iter().map(|scope| ns(scope.self_ms)).sum();
        prop_assert!(self_ns.abs_diff(ns(row(&report, "root").total_ms)) <= steps.len() as u64);
    }

    #[test]
    fn the_part_since_an_earlier_report_is_true(
        before in prop::collection::vec(1..1_000_000u64, 0..80), after in prop::collection::vec(1..1_000_000u64, 1..80),
    ) {
        let record = |values: &[u64]| values.iter().for_each(|ns| kernelscope::record_execution("k", Duration::from_nanos(*ns), true, *ns));
        let (earlier, later) = isolated(|| {
            record(&before);
            let earlier = kernelscope::report();
            record(&after);
            earlier
        });
        let (part, alone) = (later.since(&earlier), report_of(|| record(&after)));
        let [part, alone] = [&part, &alone].map(|report| &report.kernel("k").unwrap().timing);
        prop_assert_eq!((part.count, part.total_duration_ms), (alone.count, alone.total_duration_ms));
        prop_assert_eq!(part.standard_deviation_ms, alone.standard_deviation_ms);
        prop_assert!(part.min_duration_ms.is_none() || part.min_duration_ms == alone.min_duration_ms);
        prop_assert!(part.max_duration_ms.is_none() || part.max_duration_ms == alone.max_duration_ms);
        let mut sorted = after.clone();
        sorted.sort_unstable();
        let exact = sorted[(sorted.len() * 95).div_ceil(100) - 1] as f64 / 1e6;
        prop_assert!((part.p95_duration_ms.unwrap() - exact).abs() <= 0.01 * exact);
        prop_assert!(later.since(&later).kernels.is_empty());
    }
}
