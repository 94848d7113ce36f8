//! Each kind of finding, on a program that has the fault and on the same program mended.

mod support;

use serde_json::{Value, json};
use support::{Driver, Profiled, Setting, number};

const MIB: u64 = 1 << 20;

fn of_kind<'a>(run: &'a Profiled, kind: &str) -> Option<&'a Value> {
    run.report.rows("findings").iter().find(|finding| finding["kind"] == kind)
}

/// Returns the faulty run and the mended one.
fn found_and_mended(kind: &str) -> [Profiled; 2] {
    let setting = Setting::new(Driver::Pocl);
    // Fills PoCL's own cache, so that its first compiles do not dwarf the fault.
    setting.profile("faults", &[kind]);
    let runs = [setting.profile("faults", &[kind]), setting.profile("faults", &[kind, "mended"])];
    let finding = of_kind(&runs[0], kind).unwrap_or_else(|| panic!("no {kind}"));
    assert!(runs[0].summary().contains(finding["message"].as_str().unwrap()));
    assert_eq!(of_kind(&runs[1], kind), None);
    runs
}

#[test]
fn faults_of_time_are_found() {
    ["repeated_build", "launch_bound", "unstable_timing", "failed_launches", "scalar_kernel"]
        .into_iter()
        .for_each(|kind| drop(found_and_mended(kind)));
}

#[test]
fn fresh_buffers_are_churn_and_kept_ones_are_resident() {
    let [faulty, mended] = found_and_mended("buffer_churn");
    assert_has!(faulty.report.memory("first"), {
        "pooling_effectiveness_score": 0.0,
        "access_patterns": ["fresh_each_launch"],
        "fragmentation_score": 0.0,
        "fragmentation_basis": "modelled",
        "recommendations": [of_kind(&faulty, "buffer_churn").unwrap()["message"]],
    });
    assert_has!(mended.report.memory("first"), {
        "pooling_effectiveness_score": 1.0,
        "access_patterns": ["resident"],
        "allocation_overhead_percentage": null,
        "recommendations": [],
    });
}

#[test]
fn the_part_of_a_buffer_that_is_never_filled_or_read_is_overhead() {
    let [faulty, _] = found_and_mended("over_allocation");
    assert_has!(of_kind(&faulty, "over_allocation").unwrap(), { "subject": "pair", "estimated_saving_bytes": 63 * MIB + 256 });
    assert_has!(faulty.report.memory("pair"), {
        "allocation_overhead_percentage": 100.0 * ((63 * MIB + 256) as f64 / (MIB + 256) as f64),
        "recommended_memory_allocation": 64 * MIB + 512,
        "access_patterns": ["read_only_input", "write_only_output", "resident"],
    });
}

#[test]
fn the_peak_names_its_buffers_and_the_one_that_nothing_read() {
    let [faulty, _] = found_and_mended("unused_buffer");
    let memory = &faulty.report["device_memory"];
    assert_eq!(
        memory["peak_buffers"],
        json!([
            { "bytes": 64 * MIB, "used_bytes": 0, "kernels": [], "scope": null },
            { "bytes": MIB, "used_bytes": null, "kernels": ["first"], "scope": null },
        ])
    );
    let over_time = memory["over_time"].as_array().unwrap();
    assert_eq!((&over_time[0], over_time.last().unwrap()), (&json!(0), &json!(65 * MIB)));
}

#[test]
fn buffers_that_are_never_released_are_growth() {
    let [faulty, _] = found_and_mended("memory_growth");
    assert_has!(of_kind(&faulty, "memory_growth").unwrap(), { "estimated_saving_bytes": 39 * MIB });
    let memory = faulty.report.memory("first");
    assert_has!(memory, { "access_patterns": ["fresh_each_launch", "growing"] });
    let seconds = number(&memory["analysis_time_window_ms"]) / 1e3;
    let indicator = |name| number(&memory["pressure_indicators"][name]);
    assert!((indicator("allocations_per_second") * seconds - 39.0).abs() < 1e-6);
    let device_bytes = number(&faulty.report["run"]["devices"][0]["memory_bytes"]);
    assert_eq!(indicator("device_memory_share"), (40 * MIB) as f64 / device_bytes);
}

#[test]
fn a_refused_allocation_is_pressure() {
    let [faulty, _] = found_and_mended("memory_pressure");
    assert_has!(faulty.report.memory("first")["pressure_indicators"], { "allocation_failures": 1.0 });
}

#[test]
fn transfers_around_each_launch_are_found_once() {
    let [returning, _] = found_and_mended("round_trip");
    let patterns = ["uploaded_each_launch", "downloaded_each_launch", "round_trip"];
    assert_has!(returning.report.memory("first"), { "access_patterns": patterns });
    assert_eq!(of_kind(&returning, "transfer_bound"), None);
    let [uploading, _] = found_and_mended("transfer_bound");
    assert_has!(uploading.report.memory("first"), { "access_patterns": ["uploaded_each_launch"] });
}

#[test]
fn a_build_with_another_header_is_no_repeat() {
    let run = Setting::new(Driver::Pocl).profile("lookalikes", &["headers"]);
    let mut counts: Vec<_> = run
        .report
        .rows("programs")
        .iter()
        .map(|row| row["repeat_count"].as_u64().unwrap())
        .collect();
    counts.sort_unstable();
    assert_eq!(counts, [0, 0, 0, 0, 0, 1]);
}

#[test]
fn transfers_promise_no_saving_since_their_data_may_be_new() {
    for kind in ["round_trip", "transfer_bound"] {
        let run = Setting::new(Driver::Pocl).profile("faults", &[kind]);
        assert_has!(of_kind(&run, kind).unwrap(), { "estimated_saving_ms": null });
    }
}

#[test]
fn host_memory_is_an_argument_and_takes_none_of_the_device() {
    let run = Setting::new(Driver::Intel).profile("lookalikes", &["host_memory"]);
    assert_has!(run.report.memory("spin"), { "peak_memory_usage": 1 << 20 });
    assert_has!(run.report["device_memory"], { "peak_live_bytes": 256, "unmatched_frees": 0 });
}

#[test]
fn several_devices_do_not_each_get_the_share_of_all() {
    let run = Setting::new(Driver::Null).profile("lookalikes", &["two_devices"]);
    for row in run.report.rows("memory") {
        assert_has!(row, { "peak_memory_usage": 256, "access_patterns": [] });
        assert!(row["pressure_indicators"]["device_memory_share"].is_null(), "{row}");
    }
}
