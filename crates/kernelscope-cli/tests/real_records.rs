//! Records that CUPTI 13.0 gave on an H100, replayed through the probe.
//!
//! `scripts/gpu-check` saved them, in its checks `counts` and `data-loader`. The counts and sizes
//! here are what those programs do.

mod support;

use support::cuda::Cuda;
use support::{Profiled, number};

/// Also holds the kernels' time against the sum that C code makes with NVIDIA's own structures.
fn replay(name: &str) -> Profiled {
    let records = format!("{}/tests/records/{name}.records", env!("CARGO_MANIFEST_DIR"));
    let app = Cuda::V13.app();
    let arguments = ["-c", "exec \"$0\" replays <\"$1\"", app.to_str().unwrap(), &records];
    let run = Cuda::V13.setting().try_profile("sh", &arguments);
    run.report.assert_nothing_lost();
    let kernels = run.report.rows("kernels");
    let total_ms: f64 = kernels.iter().map(|row| number(&row["total_execution_time_ms"])).sum();
    assert_eq!((1e6 * total_ms).round(), run.stdout().trim().parse::<f64>().unwrap());
    run
}

#[test]
fn launches_graphs_copies_and_a_compile_are_as_the_program_made_them() {
    let report = replay("h100_known").report;
    assert_has!(report.kernel("add"), { "total_executions": 101 });
    assert_has!(report.kernel("node"), { "total_executions": 30 });
    for (way, mib) in [("transfer_host_to_device", 1), ("transfer_device_to_host", 1), ("fill", 2)]
    {
        assert_has!(report.operation(way), { "count": 1, "bytes": mib << 20 });
    }
    assert_has!(report["caches"][0], { "cache_hits": 0, "cache_misses": 1 });
}

#[test]
fn pytorchs_kernels_and_uploads_are_as_its_loop_made_them() {
    let report = replay("h100_data_loader").report;
    for (row, name) in
        report.rows("kernels").iter().zip(["reduce<sum>", "vectorized_elementwise<add>"])
    {
        assert_has!(row, { "display_name": name, "total_executions": 64, "library": "PyTorch" });
    }
    assert_has!(report.operation("transfer_host_to_device"), { "count": 64, "bytes": 64 << 20 });
}
