//! CUDA programs, on a stand-in driver whose buffers the real CUPTI walks. The data is synthetic.

mod support;

use std::fmt::Write;
use std::fs;

use kernelscope_cupti::layout::{CONSTANTS, FIELDS};
use serde_json::json;
use support::cuda::Cuda;
use support::{Driver, Setting, succeed, text};

const MIB: u64 = 1 << 20;
const ADD: &str = "add(float*, float*, int)";

#[test]
fn layouts_and_constants_are_those_of_the_headers() {
    for cuda in Cuda::BOTH {
        let setting = cuda.setting();
        let mut code = String::from("#include <cupti.h>\n#include <stddef.h>\n");
        let file = setting.path("layouts.c");
        fs::write(&file, &code).unwrap();
        let headers = succeed(cuda.compiler().arg("-E").arg(&file));
        for (field, structure) in
            FIELDS.iter().flat_map(|field| field.structures.iter().map(move |name| (field, name)))
        {
            // The first version of these that CUDA 12 still fills.
            let oldest = match *structure {
                "CUpti_ActivityKernel" => 9,
                "CUpti_ActivityMemcpy" => 5,
                "CUpti_ActivityMemcpyPtoP" | "CUpti_ActivityMemset" => 4,
                "CUpti_ActivityMemory" => 3,
                "CUpti_ActivityMemoryPool" => 2,
                "CUpti_ActivityOverhead" => 3,
                "CUpti_ActivityGraphTrace" => 2,
                _ => 1,
            };
            let versions = (oldest..20).map(|number| {
                if number == 1 { structure.to_string() } else { format!("{structure}{number}") }
            });
            let versions: Vec<_> =
                versions.filter(|name| headers.contains(&format!(" {name};"))).collect();
            assert!(!versions.is_empty(), "{cuda:?} has no {structure}");
            for name in versions {
                let (member, offset, bytes) = (field.name, field.offset, field.bytes);
                let fits = format!(
                    "offsetof({name}, {member}) == {offset} && sizeof((({name} *)0)->{member}) == {bytes}"
                );
                writeln!(code, "_Static_assert({fits}, \"{name}.{member}\");").unwrap();
            }
        }
        for (name, value) in CONSTANTS {
            writeln!(code, "_Static_assert((size_t){name} == {value}, \"{name}\");").unwrap();
        }
        fs::write(&file, code).unwrap();
        succeed(cuda.compiler().arg("-fsyntax-only").arg(&file));
    }
}

#[test]
fn a_program_with_known_counts_and_sizes_gets_them() {
    for cuda in Cuda::BOTH {
        let report = cuda.profile("known").report;
        report.assert_nothing_lost();
        assert_has!(report["run"], { "notices": [] });
        assert_has!(report["run"]["devices"][0], { "name": "Stand-in GPU", "platform": "CUDA", "identity": "01".repeat(16) });
        assert_has!(report.kernel(ADD), {
            "successful_executions": 10, "failed_executions": 2, "total_execution_time_ms": 0.02,
            "use_vectorization": null, "variant_count": 1,
        });
        assert_has!(report.kernel(ADD)["variants"][0], {
            "global_size": [256], "work_group_size": [64], "registers": 24, "local_memory_bytes": 512,
        });
        assert_has!(report.kernel(ADD)["queue_wait"], { "count": 10 });
        for (kernel, basis, bytes) in [
            (ADD, "arguments", 3),
            ("inside", "arguments", 1),
            ("packed", "arguments", 2),
            ("no_pointers", "process", 3),
        ] {
            assert_has!(report.memory(kernel), { "usage_basis": basis, "peak_memory_usage": bytes * MIB });
        }
        let moved = [
            ("transfer_host_to_device", MIB),
            ("transfer_device_to_host", MIB / 2),
            ("transfer_device_to_device", 4096),
            ("fill", 2 * MIB),
        ];
        for (kind, bytes) in moved {
            assert_has!(report.operation(kind), { "count": 1, "bytes": bytes, "total_duration_ms": bytes as f64 / 1e6 });
        }
        assert_has!(report.operation("buffer_allocation"), { "count": 2, "bytes": 3 * MIB });
        assert_has!(report.scope("cuStreamSynchronize"), { "count": 1, "parents": ["solve"] });
        assert_has!(report.scope("solve"), { "device_ms": 0.02 });
        assert_has!(report["device_memory"], { "peak_live_bytes": 3 * MIB, "live_bytes": 2 * MIB, "allocation_failures": 1 });
        assert_has!(report["caches"][0], { "name": "observed", "kernel_type": "cuda", "cache_hits": 1, "cache_misses": 1 });
        assert!(support::number(&report["caches"][0]["compile_time_ms"]) >= 4.9);
    }
}

#[test]
fn pools_report_their_own_figures_and_a_context_takes_only_its_own_memory_with_it() {
    let report = Cuda::V13.profile("pools").report;
    assert_has!(report.memory(ADD), { "peak_memory_usage": 9 * MIB, "fragmentation_score": 0.75, "fragmentation_basis": "measured" });
    assert_has!(report["device_memory"], { "peak_live_bytes": 14 * MIB, "live_bytes": 9 * MIB });
}

#[test]
fn allocating_for_each_launch_is_churn_and_memory_that_is_no_argument_is_not_called_unused() {
    let report = Cuda::V13.profile("churn").report;
    let kinds: Vec<_> = report.rows("findings").iter().map(|finding| &finding["kind"]).collect();
    assert_eq!(kinds, ["buffer_churn"]);
    assert_has!(report["device_memory"]["peak_buffers"][2], { "bytes": MIB, "used_bytes": null });
}

#[test]
fn a_graph_of_three_kernels_replayed_ten_times_is_thirty_launches() {
    for cuda in Cuda::BOTH {
        let report = cuda.profile("graph").report;
        report.assert_nothing_lost();
        assert_eq!(report.launches(), 30);
        assert_has!(report.kernel("void at::native::vectorized_elementwise_kernel<4, float>(int, float)"), { "successful_executions": 10 });
        assert_has!(report.memory("load"), { "usage_basis": "process", "sample_count": 10, "peak_memory_usage": 3 * MIB, "access_patterns": null });
        assert_has!(report.scope("step"), { "device_ms": 0.06 });
    }
    assert!(Cuda::V13.profile("conditional").summary().contains("counts may be incomplete"));
}

#[test]
fn a_device_clock_that_lags_and_drifts_loses_nothing() {
    let report = Cuda::V13.profile("lagging").report;
    report.assert_nothing_lost();
    assert_has!(report.kernel(ADD)["timing"], { "count": 50, "min_duration_ms": 0.002, "max_duration_ms": 0.002 });
}

#[test]
fn invalid_dropped_and_unfinished_records_are_counted_and_others_kinds_are_passed_over() {
    let cases = [
        ("invalid", 89, [0, 11, 0], "11 commands with invalid timestamps"),
        ("dropped", 93, [7, 0, 7], "7 events dropped"),
        ("still_running", 98, [2, 0, 0], "2 unfinished commands"),
        ("unknown_kinds", 100, [0, 0, 0], ""),
    ];
    for (cuda, (mode, timed, [unfinished, invalid, dropped], words)) in
        Cuda::BOTH.into_iter().flat_map(|cuda| cases.map(|case| (cuda, case)))
    {
        let run = cuda.profile(mode);
        assert_eq!(
            (run.report.launches(), &run.report.kernel(ADD)["timing"]["count"]),
            (100, &json!(timed))
        );
        assert_has!(run.report["run"]["lost"], { "unfinished": unfinished, "invalid_timestamps": invalid, "dropped": dropped });
        assert_has!(run.report["run"], { "notices": [] });
        assert!(run.summary().contains(words));
    }
}

#[test]
fn a_kill_keeps_what_had_ended() {
    let run = Cuda::V13.setting().try_profile(Cuda::V13.app(), &["killed"]);
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&run.output.status), Some(9));
    assert_has!(run.report.kernel(ADD)["timing"], { "count": 100 });
}

#[test]
fn a_forked_child_leaves_cupti_alone_and_a_new_program_starts_its_own() {
    let report = Cuda::V13.profile("forks").report;
    report.assert_nothing_lost();
    let mut launches: Vec<_> = report["run"]["processes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|process| process["launches"].as_u64())
        .collect();
    launches.sort();
    assert_eq!(launches, [Some(5), Some(20)]);
}

#[test]
fn eight_threads_lose_no_launch() {
    let report = Cuda::V13.profile("threads").report;
    report.assert_nothing_lost();
    assert_has!(report.kernel(ADD), { "total_executions": 80_000, "successful_executions": 80_000 });
}

#[test]
fn the_summary_says_what_each_side_missed_when_the_program_uses_cupti_too() {
    let cases = [
        ("subscribes_first", "0\n", 0, "another had it first"),
        ("subscribes_late", "39\n", 10, "Its own profile may lack the GPU's work"),
        ("takes_records", "", 30, "no record for 20 of the launches"),
        ("finalizes", "", 10, "Later CUDA work is missing here"),
        ("faults", "", 1, "cuStreamSynchronize returned error 700"),
    ];
    for (mode, printed, launches, words) in cases {
        let run = Cuda::V13.profile(mode);
        assert_eq!((&*run.stdout(), run.report.launches()), (printed, launches));
        assert!(run.summary().contains(words));
        assert_eq!(run.report["run"]["notices"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_cupti_that_cannot_be_used_is_named_and_the_program_runs_on() {
    // With no real driver, the real CUPTI refuses to start.
    for (library, words) in [
        ("missing.so".into(), "missing.so cannot be loaded"),
        (Cuda::V12.cupti(), "libcupti.so.12 refused with error"),
    ] {
        let setting = Cuda::V12.setting().with("KERNELSCOPE_CUPTI", library);
        let run = setting.try_profile(Cuda::V12.app(), &["launches", "3"]);
        assert!(run.output.status.success());
        assert!(run.report["run"]["notices"][0].as_str().unwrap().contains(words));
    }
}

#[test]
fn doctor_names_the_cupti_that_would_be_used_and_tries_it() {
    let found = text(&Cuda::V13.setting().kernelscope(&["doctor"]).output().unwrap().stdout);
    assert!(
        found.contains("ok       CUPTI: ") && found.contains("Stand-in GPU (CUDA): 10 of 10"),
        "{found}"
    );

    let setting = Setting::new(Driver::Null).with("PYTHONPATH", support::tool("nvidia"));
    let found = text(&setting.kernelscope(&["doctor"]).output().unwrap().stdout);
    assert!(found.contains("cu13/lib/libcupti.so.13"), "{found}");
}

#[test]
fn an_asynchronous_copy_waits_only_if_it_touches_pageable_memory() {
    let report = Cuda::V13.profile("copies").report;
    assert_has!(report.operation("synchronization"), { "count": 3 });
    assert_has!(report.scope("cuMemcpyAsync"), { "count": 3 });
}

#[test]
fn a_launch_takes_two_callbacks() {
    assert_eq!(Cuda::V13.profile("calls_back").stdout(), "2\n");
}

#[test]
fn only_cuda_12s_runtime_is_listened_to() {
    for (runtime, callbacks) in
        [("cuda_runtime/lib/libcudart.so.12", "4\n"), ("cu13/lib/libcudart.so.13", "2\n")]
    {
        let preload =
            format!("LD_PRELOAD={}", support::tool(&format!("nvidia/nvidia/{runtime}")).display());
        let arguments = [&preload, &Cuda::V13.app().display().to_string(), "calls_back", "1"];
        assert_eq!(Cuda::V13.setting().try_profile("env", &arguments).stdout(), callbacks);
    }
}

#[test]
fn exit_from_a_signal_handler_ends_the_program_wherever_it_is() {
    for moment in 0..6 {
        let run = Cuda::V13
            .setting()
            .try_profile(Cuda::V13.app(), &["exits_in_handler", &moment.to_string()]);
        assert_eq!(run.output.status.code(), Some(7));
    }
}

#[test]
fn without_cupti_the_programs_own_profiler_gets_it() {
    let setting = Cuda::V13.setting();
    let mut run = setting.kernelscope(&["run", "--cuda", "off", "-o", "run.kscope"]);
    assert_eq!(succeed(run.arg(Cuda::V13.app()).arg("subscribes_late")), "0\n");
    assert!(setting.report(&["run.kscope"])["run"]["notices"].to_string().contains("--cuda off"));
}

#[test]
fn the_hardware_check_passes_where_it_needs_only_a_driver() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/gpu-check");
    let only =
        "counts times waits kill fault unfinished reset jit-cache whole-graphs occupancy soak";
    let setting = Cuda::V13.setting();
    let mut check =
        setting.command(script, &[support::KERNELSCOPE, "--soak-kernels", "300000", "--only"]);
    let printed = text(&check.args(only.split(' ')).output().unwrap().stdout);
    assert!(printed.contains("11 passed, 0 failed"), "{printed}");
}
