//! Timelines, read with Perfetto's own definitions, and the window that is recorded.

mod support;

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::cuda::Cuda;
use support::{
    Driver, Report, Running, Setting, assert_fails, number, python, scoped, source, succeed,
};

const TRACED: [&str; 3] = ["--trace", "-o", "run.kscope"];

fn read(setting: &Setting) -> Report {
    succeed(&mut setting.kernelscope(&["report", "run.kscope", "-o", "run.pftrace"]));
    Report(
        serde_json::from_str(&succeed(
            setting.command(python(), &[]).arg(source("read_trace.py")).arg("run.pftrace"),
        ))
        .unwrap(),
    )
}

fn named<'a>(trace: &'a Report, name: &str) -> Vec<&'a Value> {
    trace.rows("slices").iter().filter(|slice| slice["name"] == name).collect()
}

fn length_ms(slices: &[&Value]) -> f64 {
    slices.iter().map(|slice| number(&slice["end"]) - number(&slice["start"])).sum::<f64>() / 1e6
}

#[test]
fn each_kernel_lies_between_its_launch_and_the_end_of_the_wait_for_it() {
    for driver in [Driver::Pocl, Driver::Intel] {
        let setting = Setting::new(driver);
        succeed(&mut setting.many(&TRACED, &["steady", "50", "2000"]));
        let (trace, report) = (read(&setting), setting.report(&["run.kscope"]));
        let (kernels, launches, waits) = (
            named(&trace, "spin"),
            named(&trace, "clEnqueueNDRangeKernel"),
            named(&trace, "clFinish"),
        );
        assert_eq!((kernels.len(), launches.len()), (50, 100));
        for ((kernel, launch), wait) in kernels.iter().zip(launches.iter().step_by(2)).zip(waits) {
            assert!(kernel["to"].is_u64() && kernel["to"] == launch["from"]);
            assert!(
                number(&launch["start"]) < number(&kernel["start"])
                    && number(&kernel["end"]) <= number(&wait["end"]),
                "{kernel} {wait}"
            );
            assert!(
                kernel["track"].as_str().unwrap().ends_with(", queue 0")
                    && launch["track"] == "thread"
            );
        }
        assert!(
            (length_ms(&kernels) / number(&report.kernel("spin")["total_execution_time_ms"]) - 1.0)
                .abs()
                < 1e-3
        );
        assert_has!(trace, { "counters": [256], "notes": [] });
    }
}

#[test]
fn kernels_that_overlap_on_one_queue_are_both_visible_whatever_their_names() {
    let setting =
        Setting::scripted([(1_000_000_000, 1_010_000_000, 0), (1_005_000_000, 1_015_000_000, 0)]);
    succeed(&mut setting.many(&TRACED, &["named", "1", "a\"\\\n<b>", "second"]));
    let trace = read(&setting);
    for name in ["a\"\\\\n<b>", "second"] {
        assert!(
            (length_ms(&named(&trace, name)) - 10.0).abs() < 0.01
                && named(&trace, name)[0]["parent"].is_null()
        );
    }
}

#[test]
fn scopes_that_end_together_keep_their_nesting() {
    let setting = Setting::new(Driver::Null);
    succeed(setting.kernelscope(&["run"]).args(TRACED).arg(scoped()).arg("nested"));
    let trace = read(&setting);
    for (name, parent) in
        [("parent", json!(null)), ("child", json!("parent")), ("grandchild", json!("child"))]
    {
        assert_eq!(
            named(&trace, name).iter().filter(|slice| slice["parent"] == parent).count(),
            1000,
            "{name}"
        );
    }
}

#[test]
fn cudas_graphs_ranges_and_lagging_clock_are_on_the_timeline() {
    let traced = |mode| {
        let setting = Cuda::V13.setting();
        succeed(setting.kernelscope(&["run"]).args(TRACED).arg(Cuda::V13.app()).arg(mode));
        read(&setting)
    };
    let graph = traced("graph");
    assert_eq!(
        named(&graph, "cuGraphLaunch").iter().filter(|launch| launch["parent"] == "step").count(),
        10
    );
    assert!(
        named(&graph, "load")
            .iter()
            .zip(named(&graph, "cuGraphLaunch"))
            .all(|(kernel, launch)| kernel["to"] == launch["from"])
    );
    let lagging = traced("lagging");
    let pairs = named(&lagging, "add(float*, float*, int)")
        .into_iter()
        .zip(named(&lagging, "cuLaunchKernel"));
    assert_eq!(
        pairs
            .filter(|(kernel, launch)| number(&kernel["start"]) > number(&launch["start"]))
            .count(),
        50
    );
}

#[test]
fn a_million_launches_fit_a_limit_and_the_statistics_cover_them_all() {
    let setting = Setting::new(Driver::Intel);
    let mut run = setting.kernelscope(&["run", "--trace-limit", "10MB", "-o", "run.kscope"]);
    succeed(run.arg(support::program("launches")).args(["1000000", "1000"]));
    let (trace, report) = (read(&setting), setting.report(&["run.kscope"]));
    assert!(
        ["run.kscope", "run.pftrace"].iter().all(|file| setting
            .path(file)
            .metadata()
            .unwrap()
            .len()
            <= 10_000_000)
    );
    assert!(
        number(&trace["count"]) > 100_000.0
            && trace["notes"].to_string().contains("left out of this timeline")
    );
    assert_has!(report.kernel("spin")["timing"], { "count": 1_000_000 });
    assert!(report["run"]["notices"].to_string().contains("reached its limit"));
}

#[test]
fn a_profile_without_a_timeline_says_how_to_get_one() {
    let setting = Setting::new(Driver::Null);
    setting.profile("launches", &["1"]);
    assert_fails(
        &mut setting.kernelscope(&["report", "run.kscope", "--format", "perfetto"]),
        2,
        "run --trace",
    );
}

#[test]
fn only_what_happens_in_the_window_is_recorded() {
    let (setting, began) = (Setting::new(Driver::Null), Instant::now());
    let window = |file| ["--delay", "4s", "--duration", "4", "--trace", "-o", file];
    let phases =
        ["phases", "10", "early", "both", "wait", "inside", "both", "wait", "late", "both", "wait"];
    let mut runs = [
        Running::phases(&mut setting.many(&window("run.kscope"), &phases)),
        Running::phases(
            setting.kernelscope(&["run"]).args(window("scopes.kscope")).arg(scoped()).arg("phases"),
        ),
    ];
    let started = began.elapsed();
    for seconds in [4, 8] {
        sleep(
            (started + Duration::from_millis(1000 * seconds + 700)).saturating_sub(began.elapsed()),
        );
        runs.iter_mut().for_each(|run| (run.go_on(), run.await_pause()).0);
    }
    runs.iter_mut().for_each(Running::go_on);
    runs.into_iter().for_each(Running::finish);

    let report = setting.report(&["run.kscope"]);
    report.assert_nothing_lost();
    assert_eq!((report.launches(), named(&read(&setting), "both").len()), (20, 10));
    assert_has!(report.memory("inside"), { "sample_count": 10, "peak_memory_usage": 256 });
    assert_has!(report["device_memory"], { "allocation_count": 0, "peak_live_bytes": 256 });
    assert_has!(report.scope("clEnqueueNDRangeKernel"), { "count": 20 });
    assert!((4000.0..4700.0).contains(&number(&report["run"]["duration_ms"])));

    let scopes = setting.report(&["scopes.kscope"]);
    let mut names: Vec<_> = scopes
        .rows("scopes")
        .iter()
        .map(|row| (row["name"].as_str().unwrap(), number(&row["count"])))
        .collect();
    names.sort_by_key(|(name, _)| *name);
    assert_eq!(names, [("double", 1.0), ("inside", 1.0), ("work", 1.0)]);
}

#[test]
fn a_program_that_ends_before_the_delay_says_so() {
    let setting = Setting::new(Driver::Null);
    let output = setting
        .many(&["--delay", "1h", "-o", "run.kscope"], &["named", "1", "k"])
        .output()
        .unwrap();
    assert!(support::unwrapped(&output.stderr).contains("the delay of 1h 00m had not passed"));
    assert_eq!(setting.report(&["run.kscope"]).launches(), 0);
}
