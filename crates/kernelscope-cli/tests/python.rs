//! Python programs: what their frameworks report, and what they can see of that.

mod support;

use std::fs;

use support::cuda::Cuda;
use support::{Driver, Profiled, Setting, number, python, source, succeed};

const START_CUDA: &str = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)";

/// Runs `code` beside a stand-in for PyTorch, after CUDA has started.
fn with_pytorch(code: &str) -> Profiled {
    let setting = Cuda::V13.setting().with("PYTHONDONTWRITEBYTECODE", "1");
    fs::copy(source("torch_stand_in.py"), setting.path("torch_stand_in.py")).unwrap();
    let program = format!("from torch_stand_in import *\n{START_CUDA}\n{code}");
    setting.try_profile(python(), &["-c", &program, Cuda::V13.app().to_str().unwrap()])
}

#[test]
fn modules_path_and_environment_are_as_in_a_bare_run() {
    let program = format!(
        "{START_CUDA}; import os, sys; print(sorted(sys.modules), sys.path, os.environ.get('PYTHONPATH'))"
    );
    let (setting, python) = (Cuda::V13.setting(), python());
    let bare = succeed(&mut setting.command(&python, &["-c", &program]));
    assert_eq!(setting.try_profile(&python, &["-c", &program]).stdout(), bare);
}

#[test]
fn a_launcher_scripts_default_for_pythonpath_holds() {
    let setting = Setting::new(Driver::Null);
    let mut run = setting.profiling("sh", &["-c", "echo ${PYTHONPATH:-lib}"]);
    assert_eq!(succeed(run.env_remove("PYTHONPATH")), "lib\n");
}

#[test]
fn the_real_tritons_hits_and_misses_are_counted_also_in_isolated_mode() {
    let setting = Cuda::V13.setting();
    let cache = setting.path("triton");
    let run = setting
        .with("TRITON_CACHE_DIR", cache)
        .try_profile(python(), &["-I", source("triton_script.py").to_str().unwrap()]);
    assert_eq!(run.stdout(), "[False, True, True, False]\n");
    assert_has!(run.report["caches"][0], { "name": "triton", "kernel_type": "cuda", "cache_hits": 2, "cache_misses": 2 });
    assert!(run.summary().contains("triton (cuda) 2 2"));
}

#[test]
fn pytorchs_allocator_gives_overhead_fragmentation_and_pressure() {
    let run = with_pytorch("os.spawnl(os.P_WAIT, sys.argv[1], 'app', 'graph'); allocate()");
    let memory = run.report.memory("load");
    assert_has!(memory, { "allocation_overhead_percentage": 50.0, "fragmentation_score": 0.25, "fragmentation_basis": "measured" });
    assert_has!(memory["pressure_indicators"], { "allocation_failures": 3.0, "device_memory_share": 3.0 / 1024.0 });
}

#[test]
fn pytorchs_peak_survives_a_reset_and_a_kill() {
    let run = with_pytorch(
        "allocate(); await_reading(); reset_peaks(); await_reading(); os.kill(os.getpid(), 9)",
    );
    assert_has!(run.report["allocators"][0], { "peak_held_bytes": 2000, "peak_in_use_bytes": 1500 });
}

#[test]
fn torch_compiles_builds_are_counted_for_inductor() {
    let run = with_pytorch("compile_model('a'); compile_model('a'); compile_model('b')");
    assert_has!(run.report["caches"][0], { "name": "inductor", "cache_hits": 1, "cache_misses": 2 });

    // Three times 50 ms of tracing, and two compiles of 20 ms.
    assert!(number(&run.report["run"]["host"]["building_ms"]) >= 190.0);
}

#[test]
fn the_programs_own_profiler_gets_cupti_and_what_came_before_is_kept() {
    let run = with_pytorch(
        "launch(); start_profiler({'CPU'}); launch(); print(start_profiler({'CUDA'})); launch()",
    );
    assert_eq!(run.stdout(), "0\n");
    assert_has!(run.report.kernel("add")["timing"], { "count": 2 });
    run.report.assert_nothing_lost();
    assert!(run.summary().contains("started torch.profiler"));
}

#[test]
fn the_real_proton_gets_the_cupti_that_was_in_use_and_its_setting_is_put_back() {
    let program = format!(
        "{START_CUDA}
import triton.profiler
try: triton.profiler.start('own', backend='cupti')
except Exception: pass
print('triton/backends/nvidia/lib/cupti' in open('/proc/self/maps').read())
import os; os.system('basename $TRITON_CUPTI_LIB_PATH')"
    );
    let run = Cuda::V13.setting().try_profile(python(), &["-u", "-c", &program]);
    assert_eq!(run.stdout(), "False\ncupti\n");
    assert!(run.summary().contains("started Proton"));
}
