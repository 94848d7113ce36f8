//! Python programs: what their frameworks report, and what they can see of that.

mod support;

use std::fs;

use support::cuda::Cuda;
use support::{Driver, Setting, python, source, succeed};

const WHAT_IT_SEES: &str =
    "import sys; print(sorted(sys.modules), sys.path, getattr(sys, 'marked', 0))";

#[test]
fn modules_and_path_are_as_in_a_bare_run_with_or_without_a_sitecustomize() {
    let own = Setting::new(Driver::Null);
    fs::write(
        own.path("sitecustomize.py"),
        "import sys\nsys.marked = getattr(sys, 'marked', 0) + 1\n",
    )
    .unwrap();
    for (path, marked) in [(own.folder.path(), "] 1\n"), ("".as_ref(), "] 0\n")] {
        let (setting, python) = (Setting::new(Driver::Null).with("PYTHONPATH", path), python());
        let bare = succeed(&mut setting.command(&python, &["-c", WHAT_IT_SEES]));
        let run = setting.try_profile(&python, &["-c", WHAT_IT_SEES]);
        assert_eq!(run.stdout(), bare);
        assert!(bare.ends_with(marked) && !run.summary().contains("sitecustomize"));
    }
}

#[test]
fn the_real_tritons_hits_and_misses_are_counted() {
    let setting = Setting::new(Driver::Null);
    let cache = setting.path("triton");
    let run = setting
        .with("TRITON_CACHE_DIR", cache)
        .try_profile(python(), &[source("triton_script.py").to_str().unwrap()]);
    assert_eq!(run.stdout(), "[False, True, True, False]\n");
    assert_has!(run.report["caches"][0], { "name": "triton", "kernel_type": "cuda", "cache_hits": 2, "cache_misses": 2 });
    assert!(run.summary().contains("triton (cuda) 2 2"));
}

#[test]
fn pytorchs_allocator_gives_overhead_fragmentation_and_pressure() {
    let setting = Cuda::V13.setting();
    fs::create_dir(setting.path("torch")).unwrap();
    let figures = "{'requested_bytes': {'all': {'peak': 1000}}, 'allocated_bytes': {'all': {'peak': 1500}}, \
                   'reserved_bytes': {'all': {'peak': 2000}}, 'num_ooms': 3}";
    let cuda = format!(
        "def is_initialized(): return True\ndef device_count(): return 1\ndef memory_stats_as_nested_dict(device): return {figures}\n"
    );
    let start = "import atexit, ctypes\nimport torch.cuda\nimport json\n";
    for (name, code) in [("__init__", start), ("cuda", &cuda)] {
        fs::write(setting.path(&format!("torch/{name}.py")), code).unwrap();
    }
    let program = "import os, sys, torch; os.spawnl(os.P_WAIT, sys.argv[1], 'app', 'graph')";
    let run = setting.try_profile(python(), &["-c", program, Cuda::V13.app().to_str().unwrap()]);
    let memory = run.report.memory("load");
    assert_has!(memory, { "allocation_overhead_percentage": 50.0, "fragmentation_score": 0.25, "fragmentation_basis": "measured" });
    assert_has!(memory["pressure_indicators"], { "allocation_failures": 3.0, "device_memory_share": 3.0 / 1024.0 });
}
