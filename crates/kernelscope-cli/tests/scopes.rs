//! Rust scopes and NVTX ranges under `run`.

mod support;

use serde_json::{Value, json};
use support::{Driver, Report, Setting, number, scoped, succeed, tool};

fn assert_shares_add_up(report: &Report) {
    let shares = report.rows("scopes").iter().filter_map(|scope| scope["self_share"].as_f64());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn device_work_appears_once_under_the_rust_scope_that_issued_it() {
    for setting in Setting::all_real() {
        let run = setting.try_profile(scoped(), &["opencl"]);
        let (report, device_ms) = (&run.report, run.stdout().trim().parse::<f64>().unwrap() / 1e6);
        assert_eq!(report.launches(), 10);
        assert_eq!(report.kernel("k")["total_execution_time_ms"], device_ms);
        for name in ["outer", "middle", "inner", "clEnqueueNDRangeKernel"] {
            assert_eq!(report.scope(name)["device_ms"], device_ms);
        }
        assert_has!(report.scope("clWaitForEvents"), { "count": 10, "parents": ["inner"] });
        assert_eq!(report.scope("clBuildProgram")["parents"], json!([]));
        assert_shares_add_up(report);

        let tree = report.rows("call_tree");
        let outer = tree.iter().position(|node| node["name"] == "outer").unwrap();
        let below = tree[outer + 1..].iter().take_while(|node| node["depth"] != 0);
        let self_ms: f64 =
            below.chain([&tree[outer]]).filter_map(|node| node["self_ms"].as_f64()).sum();
        assert!((self_ms / number(&tree[outer]["total_ms"]) - 1.0).abs() < 0.001);
    }
}

#[test]
fn a_fork_inside_an_open_scope_counts_each_process_once() {
    let run = Setting::new(Driver::Null).try_profile(scoped(), &["fork"]);
    assert!(run.output.status.success());
    let processes = run.report["run"]["processes"].as_array().unwrap();
    let mut launches: Vec<_> =
        processes.iter().map(|process| number(&process["launches"])).collect();
    launches.sort_by(f64::total_cmp);
    assert_eq!(launches, [2.0, 3.0, 10.0]);
    assert_has!(run.report.scope("work"), { "count": 15, "total_allocations": 15 * 1024 });
    assert_has!(run.report.scope("open across the fork"), { "count": 1, "open_count": 0 });
}

#[test]
fn a_kill_loses_no_scope_and_the_library_starts_no_thread() {
    let run = Setting::new(Driver::Null).try_profile(scoped(), &["killed"]);
    assert_has!(run.report["run"], { "signal": 9, "tags": { "from": "the program" } });
    assert_has!(run.report.scope("work"), { "count": 100, "parents": ["main"] });
    assert_has!(run.report.kernel("double"), { "total_executions": 100, "device": "CPU" });
    assert!(run.summary().contains("main (1 open)"));
}

#[test]
fn a_profile_that_the_library_saves_reads_back_as_the_same_report() {
    let setting = Setting::new(Driver::Null);
    let own: Value =
        serde_json::from_str(&succeed(&mut setting.command(scoped(), &["save"]))).unwrap();
    let read = setting.report(&["own.kscope"]);
    assert_eq!(read.kernel("double")["total_executions"], 7);
    assert_eq!(read.0, own);
}

#[test]
fn a_library_of_another_version_is_turned_away_and_the_summary_says_so() {
    let run = Setting::new(Driver::Null).try_profile(scoped(), &["other-version"]);
    assert!(run.output.status.success() && run.summary().contains("speaks version 9999"));
}

#[test]
fn nvtx_ranges_in_python_hold_the_device_work_that_they_issued() {
    let script = support::source("nvtx_script.py");
    let run = Setting::new(Driver::Pocl)
        .try_profile(tool("python/bin").join("python"), &[script.to_str().unwrap()]);
    let (report, device_ms) = (&run.report, run.stdout().trim().parse::<f64>().unwrap() / 1e6);
    assert_has!(report.scope("solver:step"), { "count": 20, "parents": ["solve"], "device_ms": device_ms });
    assert_has!(report.scope("solve"), { "count": 1, "device_ms": device_ms });
    assert_has!(report.scope("set up"), { "allocation_count": 1, "total_allocations": 4096 });
    let download_ms = &report.operation("transfer_device_to_host")["total_duration_ms"];
    assert_eq!(&report.scope("download")["device_ms"], download_ms);
    assert_shares_add_up(report);
}

#[test]
fn nvtx_ranges_in_c_need_no_device() {
    let run = Setting::new(Driver::Null).profile("nvtx_ranges", &[]);
    assert_eq!(run.stdout(), "0101101101");
    let row = |row: &Value| json!([row["name"], row["count"], row["open_count"], row["parents"]]);
    let mut rows: Vec<_> = run.report.rows("scopes").iter().map(row).collect();
    rows.sort_by_key(ToString::to_string);
    let expected = json!([
        ["größe", 3, 0, ["outer"]],
        ["handed over", 1, 0, []],
        ["io:größe", 1, 0, []],
        ["io:read", 3, 0, ["größe"]],
        ["never popped", 0, 1, []],
        ["outer", 1, 0, []],
    ]);
    assert_eq!(json!(rows), expected);
    assert!(number(&run.report.scope("handed over")["total_ms"]) >= 20.0);
    assert_eq!(run.report["run"]["notices"], json!([]));
}

#[test]
fn the_demo_runs_on_cpu_kernels_where_there_is_no_driver() {
    let setting = Setting::new(Driver::Null);
    std::fs::remove_file(setting.path("vendors/driver.icd")).unwrap();
    succeed(&mut setting.kernelscope(&["demo"]));
    let report = setting.report(&["demo.kscope"]);
    assert_has!(report.kernel("blur"), { "device": "CPU", "total_executions": 100 });
    assert_eq!(report.scope("blur")["parents"], json!(["frame"]));
}
