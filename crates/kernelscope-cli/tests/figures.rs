//! The figures are true: they equal what the program, or the driver's script, knows.

mod support;

use serde_json::json;
use support::{Driver, Report, Setting, number, succeed, tool, unwrapped};

const MS: u64 = 1_000_000;
const BOOT: u64 = 5_000 * MS;

/// Each operation's `(name, count, bytes)`.
#[track_caller]
fn assert_operations(report: &Report, expected: &[(&str, u64, Option<u64>)]) {
    for (name, count, bytes) in expected {
        assert_has!(report.operation(name), { "count": count, "bytes": bytes });
    }
    report.assert_nothing_lost();
}

#[test]
fn kernel_times_equal_the_programs_own_timestamps() {
    for setting in Setting::all_real() {
        let run = setting.profile("own_timestamps", &[]);
        let stdout = run.stdout();
        let parse = |line: &str| line.split(' ').map(|word| word.parse().unwrap()).collect();
        let mut events: Vec<Vec<u64>> = stdout.lines().map(parse).collect();
        let kernel = run.report.kernel("spin");
        for (field, from, to) in [("timing", 1, 2), ("queue_wait", 0, 1)] {
            let mut times: Vec<_> = events.iter().map(|event| event[to] - event[from]).collect();
            times.sort_unstable();
            let ms = |ns: u64| ns as f64 / 1e6;
            assert_has!(kernel[field], {
                "count": 600,
                "total_duration_ms": ms(times.iter().sum()),
                "min_duration_ms": ms(times[0]),
                "max_duration_ms": ms(times[599]),
            });
            let median = ms(times[299] + times[300]) / 2.0;
            for (name, exact) in
                [("median", median), ("p95", ms(times[569])), ("p99", ms(times[593]))]
            {
                let reported = number(&kernel[field][format!("{name}_duration_ms")]);
                assert!((reported - exact).abs() <= 0.01 * exact, "{name}: {reported} for {exact}");
            }
        }
        events.sort_by_key(|event| event[1]);
        let (mut busy, mut reached) = (0, 0);
        for event in &events {
            busy += event[2].saturating_sub(event[1].max(reached));
            reached = reached.max(event[2]);
        }
        assert_eq!(run.report["run"]["devices"][0]["busy_ms"], busy as f64 / 1e6);
        assert_eq!(kernel["first_execution_ms"], (events[0][2] - events[0][1]) as f64 / 1e6);
        assert_has!(run.report.scope("clSetKernelArg"), { "count": 1200, "total_ms": null });
        assert_has!(run.report.scope("clCreateBuffer"), { "count": 600, "total_allocations": 600 * 256 });
        assert_has!(run.report["device_memory"], { "peak_live_bytes": 256, "live_bytes": 0 });
        assert_eq!(run.report.operation("buffer_deallocation")["count"], 600);
    }
}

#[test]
fn each_kind_of_transfer_is_timed_with_its_bytes() {
    let (up, down, across) =
        ("transfer_host_to_device", "transfer_device_to_host", "transfer_device_to_device");
    for setting in Setting::all_real() {
        let report = |scenario| setting.profile("commands", &[scenario]).report;
        let basics = [
            (up, 1, Some(100)),
            (down, 1, Some(200)),
            (across, 1, Some(300)),
            ("fill", 1, Some(400)),
            ("map", 1, Some(500)),
            ("unmap", 1, None),
        ];
        assert_operations(&report("buffers"), &basics);

        let rectangle = Some(128);
        let rectangles = [(up, 1, rectangle), (down, 1, rectangle), (across, 1, rectangle)];
        assert_operations(
            &report("rectangles"),
            &[&rectangles[..], &[("migrate", 1, None)]].concat(),
        );

        let images = report("images");
        let once = [up, down, "fill", "map"].map(|name| (name, 1, Some(512)));
        assert_operations(&images, &[&once[..], &[(across, 3, Some(1536))]].concat());
        assert_has!(images["device_memory"], { "allocation_count": 3, "peak_live_bytes": 3 * 4096 });

        let svm = report("svm");
        assert_operations(&svm, &basics);
        assert_eq!(svm.memory("add")["peak_memory_usage"], 12288);
        assert_has!(svm["device_memory"], { "peak_live_bytes": 12288, "live_bytes": 0 });
    }
}

#[test]
fn unified_shared_memory_is_seen_through_its_extension() {
    for setting in [Setting::new(Driver::Intel), Setting::new(Driver::Intel).with_nvidia_loader()] {
        let report = setting.profile("commands", &["usm"]).report;
        let expected = [
            ("transfer_host_to_device", 1, Some(100)),
            ("transfer_device_to_host", 1, Some(200)),
            ("fill", 1, Some(400)),
            ("buffer_allocation", 1, Some(4096)),
        ];
        assert_operations(&report, &expected);
        assert_eq!(report.memory("add")["peak_memory_usage"], 12288);
        assert_eq!(report["device_memory"]["live_bytes"], 0);
    }
}

#[test]
fn a_command_buffer_is_timed_with_its_work_and_a_native_kernel_too() {
    for setting in Setting::all_real() {
        let report = setting.profile("commands", &["command_buffer"]).report;
        let timing = &report.kernel("(command buffer)")["timing"];
        assert_eq!(timing["count"], 5);
        // A million dependent steps; the drivers' own times for it are about 100 ns.
        assert!(number(&timing["max_duration_ms"]) > 0.1, "{timing}");
        assert_eq!(report.memory("(command buffer)")["peak_memory_usage"], json!(null));

        let report = setting.profile("commands", &["native"]).report;
        assert!(number(&report.kernel("(native kernel)")["total_execution_time_ms"]) >= 2.0);
    }
}

#[test]
fn memory_per_launch_is_the_union_of_its_arguments() {
    for setting in Setting::all_real() {
        let report = setting.profile("commands", &["arguments"]).report;
        let samples = [16.0, 3.0, 1.0, 17.0].map(|kib: f64| kib * 1024.0);
        let mean = samples.iter().sum::<f64>() / 4.0;
        let variance = samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / 4.0;
        assert_has!(report.memory("add"), {
            "sample_count": 4,
            "minimum_memory_usage": 1024,
            "peak_memory_usage": 17 * 1024,
            "average_memory_usage": mean,
            "memory_variance": variance,
            "memory_efficiency_score": 1.0 - variance.sqrt() / mean,
            "usage_basis": "arguments",
        });
        assert_eq!(report.memory("spin")["peak_memory_usage"], 2048);
        assert_has!(report["device_memory"], { "allocation_count": 2, "live_bytes": 16384 });
    }
}

#[test]
fn builds_make_the_observed_cache_row() {
    for setting in Setting::all_real() {
        let with_spirv = setting.name.starts_with("Intel");
        let arguments: &[_] = if with_spirv { &["spirv"] } else { &[] };
        let bare = succeed(&mut setting.command(support::program("builds"), arguments));
        let run = setting.profile("builds", arguments);
        assert_eq!(run.stdout(), bare);
        let misses = 5 + u64::from(with_spirv);
        assert_has!(run.report["caches"][0], {
            "name": "observed",
            "kernel_type": "opencl",
            "cache_hits": 1,
            "cache_misses": misses,
            "total_requests": misses + 1,
            "eviction_count": 1,
            "time_saved_ms": null,
        });
        assert_eq!(run.report.operation("kernel_compilation")["count"], misses + 2);
        let programs = run.report.rows("programs");
        let repeated: Vec<_> = programs.iter().filter(|row| row["compile_count"] == 2).collect();
        assert_eq!(repeated.len(), 1);
        assert_eq!(repeated[0]["kernels"], json!(["spin"]));
        assert_eq!(programs.iter().map(|row| number(&row["failure_count"])).sum::<f64>(), 1.0);
        assert_has!(run.report.kernel("spin"), { "total_executions": 3, "variant_count": 3 });

        let (run, host) = (&run.report["run"], &run.report["run"]["host"]);
        let parts = ["building_ms", "waiting_ms", "own_work_ms"].map(|part| number(&host[part]));
        assert!(
            parts[0] > 0.0
                && (parts.iter().sum::<f64>() - number(&run["duration_ms"])).abs() < 1e-6
        );
    }
}

#[test]
fn a_refused_launch_is_a_failure_without_a_time() {
    let run = Setting::new(Driver::Pocl).profile("commands", &["illegal_size"]);
    assert_eq!(run.stdout(), "-54\n");
    assert_has!(run.report.kernel("spin"), {
        "total_executions": 1,
        "failed_executions": 1,
        "success_rate": 0.0,
        "total_execution_time_ms": null,
    });
    assert_eq!(run.report.memory("spin")["sample_count"], 0);
}

#[test]
fn a_refused_command_buffer_blocks_nothing_and_a_refused_transfer_is_shown() {
    for setting in [Driver::Pocl, Driver::Intel].map(Setting::new) {
        let run = setting.profile("commands", &["refused_buffer"]);
        assert_eq!(run.report.kernel("(command buffer)")["failed_executions"], 1);
        assert!(run.summary().contains("1 transfer failed"));
    }
}

#[test]
fn each_size_of_local_memory_is_a_variant() {
    let report = Setting::new(Driver::Pocl).profile("commands", &["local_sizes"]).report;
    let sizes =
        [0, 1].map(|at| number(&report.kernel("tile")["variants"][at]["local_memory_bytes"]));
    assert_eq!((sizes[0] - sizes[1]).abs(), 1024.0);
}

#[test]
fn a_launch_that_ends_in_error_is_never_part_of_a_time() {
    let setting = Setting::scripted([(BOOT, BOOT + MS, 0), (BOOT + MS, BOOT + 9 * MS, -5)]);
    assert_has!(setting.profile("launches", &["2"]).report.kernel("spin"), {
        "successful_executions": 1,
        "failed_executions": 1,
        "total_execution_time_ms": 1.0,
    });
}

#[test]
fn identical_devices_stay_apart() {
    let two_of_pocl = Setting::new(Driver::Pocl).with("POCL_DEVICES", "pthread pthread");
    for setting in [two_of_pocl, Setting::new(Driver::Null)] {
        let report = setting.profile("commands", &["two_devices"]).report;
        let row = |row: &serde_json::Value| json!([row["device_index"], row["total_executions"]]);
        let mut rows: Vec<_> = report.rows("kernels").iter().map(row).collect();
        rows.sort_by_key(ToString::to_string);
        assert_eq!(rows, [json!([0, 3]), json!([1, 5])]);
    }
}

#[test]
fn launch_sizes_beyond_the_limit_are_still_counted() {
    let report = Setting::new(Driver::Null).profile("commands", &["many_sizes"]).report;
    let kernel = report.kernel("spin");
    assert_has!(kernel, { "total_executions": 400, "variant_count": 65 });
    assert_eq!(kernel["variants"][0]["global_size"], json!(null));
    assert_eq!(kernel["variants"][0]["timing"]["count"], 400 - 2 * 64);
    assert_eq!(kernel["variants"][1]["work_group_size"], json!([1]));
}

#[test]
fn a_device_clock_that_lags_and_drifts_loses_nothing() {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let behind = now.tv_sec as u64 * 1000 * MS + now.tv_nsec as u64 - 5 * MS;
    let launches = (0..50).map(|i| (behind + i * 1_100_000, behind + i * 1_100_000 + MS, 0));
    let report = Setting::scripted(launches).profile("launches", &["50"]).report;
    assert_has!(report.kernel("spin")["timing"], { "count": 50, "total_duration_ms": 50.0 });
    report.assert_nothing_lost();
}

#[test]
fn invalid_timestamps_are_counted_and_shown_in_every_output() {
    let launches = (0..100).map(|i| match (i, BOOT + 2 * i * MS) {
        (10..20, _) => (0, 0, 0),
        (50, start) => (start, start - 1, 0),
        (_, start) => (start, start + MS, 0),
    });
    let setting = Setting::scripted(launches);
    let run = setting.profile("launches", &["100"]);
    let kernel = run.report.kernel("spin");
    assert_has!(kernel, { "successful_executions": 100, "total_execution_time_ms": 89.0 });
    assert_eq!(run.report["run"]["lost"]["invalid_timestamps"], 11);
    assert_has!(run.report["run"]["devices"][0], { "busy_ms": null, "idle_ms": null });
    let detail = succeed(&mut setting.kernelscope(&["report", "run.kscope", "--kernel", "spin"]));
    for text in [run.summary(), unwrapped(detail.as_bytes())] {
        assert!(text.contains("11 commands with invalid timestamps"), "{text}");
    }
}

#[test]
fn fake_timestamps_are_called_out_and_not_reported_as_fast() {
    let constant: fn(u64) -> (u64, u64, i32) = |_| (2, 3, 0);
    let frozen = |_| (BOOT, BOOT + MS, 0);
    let one_nanosecond = |i| (BOOT + i * MS, BOOT + i * MS + 1, 0);
    for fake in [constant, frozen, one_nanosecond] {
        let run = Setting::scripted((0..20).map(fake)).profile("launches", &["20"]);
        assert_has!(run.report.kernel("spin"), {
            "successful_executions": 20,
            "total_execution_time_ms": null,
            "first_execution_ms": null,
        });
        assert_eq!(run.report["run"]["devices"][0]["kernel_ms"], json!(null));
        assert!(run.summary().contains("reports fake timestamps"));
    }
}

#[test]
fn one_slow_first_launch_is_shown_apart() {
    let launches = (0..1000).map(|i| {
        let start = BOOT + i * 2000 * MS;
        (start, start + if i == 0 { 1000 * MS } else { MS }, 0)
    });
    let report = Setting::scripted(launches).profile("launches", &["1000"]).report;
    let kernel = report.kernel("spin");
    for percentile in ["median_duration_ms", "p99_duration_ms"] {
        assert!((number(&kernel["timing"][percentile]) - 1.0).abs() <= 0.01);
    }
    assert_eq!(kernel["timing"]["max_duration_ms"], 1000.0);
    assert_eq!(kernel["first_execution_ms"], 1000.0);
    assert_has!(kernel["variants"][0]["steady_timing"], { "count": 999, "consistency": "very_consistent" });
}

#[test]
fn overlapping_kernels_count_once_in_busy_time() {
    let setting =
        Setting::scripted([(BOOT, BOOT + 10 * MS, 0), (BOOT + 5 * MS, BOOT + 15 * MS, 0)]);
    let run = setting.profile("launches", &["2"]);
    assert_has!(run.report["run"]["devices"][0], { "kernel_ms": 20.0, "busy_ms": 15.0 });
    assert!(run.summary().contains("overlapped 5.00 ms"));
}

#[test]
fn a_pyopencl_script_gives_the_same_result_and_the_drivers_own_launch_count() {
    for driver in [Driver::Pocl, Driver::Intel] {
        let script = support::source("pyopencl_script.py");
        let setting = Setting::counting(driver);
        setting.assert_same_result_and_count(
            tool("python/bin").join("python"),
            &[script.to_str().unwrap()],
            |out| out.into(),
        );
    }
}
