//! `run --cache` and `kernelscope cache`, on real drivers.

mod support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use support::{Driver, Profiled, Setting, number, program, succeed, text, tool};

const KERNEL: &str = "#warning marker
__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void k(global int *restrict out) { out[get_global_id(0)] = N; }";

fn with_cache(setting: Setting) -> Setting {
    fs::write(setting.path("k.cl"), KERNEL).unwrap();
    let directory = setting.path("cache");
    setting.with("KERNELSCOPE_CACHE_DIR", directory)
}

fn both() -> [Setting; 2] {
    [Driver::Pocl, Driver::Intel].map(Setting::new).map(with_cache)
}

fn run_with(setting: &Setting, arguments: &[&str], variables: &[(&str, &str)]) -> Profiled {
    let mut command = setting.kernelscope(&["run", "--cache", "-o", "run.kscope"]);
    let output = command
        .arg(program("cached"))
        .arg("k.cl")
        .args(arguments)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    println!("{} {arguments:?}:{}", setting.name, text(&output.stderr));
    Profiled { output, report: setting.report(&["run.kscope"]) }
}

fn run(setting: &Setting, arguments: &[&str]) -> Profiled {
    run_with(setting, arguments, &[])
}

fn row(run: &Profiled) -> &Value {
    run.report.rows("caches").iter().find(|row| row["name"] == "kernelscope").unwrap()
}

/// `miss` is the reason of the run's one miss, or `hit`.
#[track_caller]
fn assert_outcome(run: &Profiled, miss: &str, result: i32) {
    let reasons = if miss == "hit" { json!({}) } else { json!({ miss: 1 }) };
    assert_has!(row(run), { "total_requests": 1, "miss_reasons": reasons });
    assert!(run.stdout().ends_with(&format!("result {result}\n")), "{}", run.stdout());
}

fn entries(setting: &Setting) -> Vec<PathBuf> {
    let found = succeed(
        &mut setting.command("find", &[".", "-path", "./cache/*/opencl-*/*", "-type", "f"]),
    );
    found.lines().map(|path| setting.path(path)).collect()
}

#[test]
fn the_program_cannot_tell_a_cold_cache_or_a_warm_one_from_none() {
    for setting in Setting::all_real().map(with_cache) {
        for options in ["-DN=1", "-DN=1 -cl-kernel-arg-info"] {
            let bare = succeed(&mut setting.command(program("cached"), &["k.cl", options]));
            assert!(bare.contains("log mentions marker: 1"));
            let [cold, warm] = [(); 2].map(|()| run(&setting, &[options]));
            assert_eq!(cold.stdout(), bare, "cold on {}", setting.name);
            assert_eq!(warm.stdout(), bare, "warm on {}", setting.name);
            assert!(number(&row(&cold)["store_time_ms"]) > 0.0);
            assert_has!(row(&warm), { "disk_hits": 1, "cache_misses": 0, "compile_time_ms": 0.0 });
            assert_eq!(warm.report.kernel("k")["timing"]["count"], 2);
        }
    }
}

#[test]
fn errors_and_reference_counts_are_the_same_under_a_warm_cache() {
    for setting in both() {
        let bare = succeed(&mut setting.command(program("observer"), &[]));
        for _ in 0..2 {
            assert_eq!(
                succeed(setting.kernelscope(&["run", "--cache"]).arg(program("observer"))),
                bare
            );
        }
        assert_eq!(setting.report(&["observer-2.kscope"])["caches"][1]["disk_hits"], 1);
    }
}

#[test]
fn a_header_two_levels_down_is_part_of_the_key() {
    for setting in both() {
        fs::create_dir_all(setting.path("include/deep")).unwrap();
        fs::write(setting.path("k.cl"), format!("#include \"deep/outer.h\"\n{KERNEL}")).unwrap();
        fs::write(setting.path("include/deep/outer.h"), "#include \"inner.h\"\n").unwrap();
        let (inner, options) = (
            setting.path("include/deep/inner.h"),
            format!("-I {}", setting.path("include").display()),
        );
        for (value, outcome) in [(1, "new"), (1, "hit"), (2, "includes"), (1, "hit")] {
            fs::write(&inner, format!("#define N {value}\n")).unwrap();
            assert_outcome(&run(&setting, &[&options, "plain"]), outcome, value);
        }
        fs::remove_file(inner).unwrap();
        assert_eq!(run(&setting, &[&options, "plain"]).output.status.code(), Some(3));
    }
}

#[test]
fn an_include_named_by_a_macro_is_compiled_every_time_and_the_summary_says_why() {
    let [setting, _] = both();
    fs::write(setting.path("k.cl"), format!("#include HEADER\n{KERNEL}")).unwrap();
    for value in [1, 2] {
        fs::write(setting.path("n.h"), format!("#define N {value}\n")).unwrap();
        let run = run(&setting, &["-I . -DHEADER=<n.h>", "plain"]);
        assert_outcome(&run, "uncacheable", value);
        assert!(run.summary().contains("an include is named by a macro"));
    }
    assert!(entries(&setting).is_empty());
}

#[test]
fn changed_options_settings_and_driver_versions_miss_and_both_variants_are_kept() {
    let setting = with_cache(Setting::counting(Driver::Pocl));
    let steps = [
        ("-DN=1", None, "new", 1),
        ("-DN=2", None, "options", 2),
        ("-DN=1", Some(("POCL_WORK_GROUP_METHOD", "loops")), "environment", 1),
        ("-DN=1", Some(("PRETENDED_VERSION", "99")), "compiler", 1),
        ("-DN=1", None, "hit", 1),
        ("-DN=2", Some(("POCL_CACHE_DIR", "pocl")), "hit", 2),
    ];
    for (options, variable, outcome, result) in steps {
        let run = run_with(&setting, &[options, "plain"], variable.as_slice());
        assert_outcome(&run, outcome, result);
        assert_eq!(run.summary().contains("given a binary"), outcome == "hit");
    }
}

#[test]
fn a_binary_that_the_driver_refuses_is_compiled_instead() {
    let setting = with_cache(Setting::counting(Driver::Pocl));
    assert_outcome(&run(&setting, &["-DN=1", "plain"]), "new", 1);
    for stage in ["load", "build"] {
        assert_outcome(
            &run_with(&setting, &["-DN=1", "plain"], &[("REFUSES_BINARIES_AT", stage)]),
            "refused",
            1,
        );
    }
}

#[test]
fn new_contexts_several_devices_and_rebuilds_all_work_from_the_cache() {
    let [pocl, intel] = both();
    let pocl = pocl.with("POCL_DEVICES", "pthread pthread");
    for (setting, habit) in [
        (&pocl, "contexts"),
        (&intel, "contexts"),
        (&pocl, "devices"),
        (&pocl, "rebuild"),
        (&intel, "rebuild"),
    ] {
        let bare = succeed(&mut setting.command(program("cached"), &["k.cl", "-DN=1", habit]));
        let [cold, warm] = [(); 2].map(|()| run(setting, &["-DN=1", habit]));
        assert_eq!(
            [cold.stdout(), warm.stdout()],
            [bare.clone(), bare],
            "{habit} on {}",
            setting.name
        );
        assert_eq!(row(&warm)["cache_misses"], 0);
    }
}

#[test]
fn a_program_that_releases_nothing_is_saved_at_exit_and_keeps_its_status() {
    for setting in both() {
        for (habit, options) in [("leak", "-DN=5"), ("thread", "-DN=5 -w")] {
            // With the driver's own cache empty, saving has the most compiling to do.
            let [cold, warm] = ["a", "b"].map(|own| {
                run_with(
                    &setting,
                    &[options, habit],
                    &[("POCL_CACHE_DIR", setting.path(own).to_str().unwrap())],
                )
            });
            assert_eq!([cold.output.status.code(), warm.output.status.code()], [Some(7); 2]);
            assert_outcome(&warm, "hit", 5);
        }
    }
}

#[test]
fn a_failed_build_has_its_message_every_time_and_leaves_no_entry() {
    for setting in both() {
        fs::write(setting.path("k.cl"), "#error marker").unwrap();
        for _ in 0..2 {
            let run = run(&setting, &[""]);
            assert!(
                run.output.status.code() == Some(3)
                    && run.stdout().contains("log mentions marker: 1")
            );
        }
        assert!(entries(&setting).is_empty());
    }
}

#[test]
fn a_cache_that_cannot_be_used_warns_once_and_the_program_runs_on_memory() {
    let [setting, _] = both();
    fs::create_dir(setting.path("shared")).unwrap();
    fs::set_permissions(setting.path("shared"), fs::Permissions::from_mode(0o777)).unwrap();
    for directory in ["shared", "/proc/unwritable"] {
        let run =
            run_with(&setting, &["-DN=1", "contexts"], &[("KERNELSCOPE_CACHE_DIR", directory)]);
        assert!(run.output.status.success());
        assert_has!(row(&run), { "memory_hits": 1, "cache_misses": 1, "disk_cache_entries": 0 });
        assert_eq!(run.summary().matches("kept in memory only").count(), 1);
    }
    assert_eq!(fs::read_dir(setting.path("shared")).unwrap().count(), 0);
}

#[test]
fn pyopencl_compiles_nothing_the_second_time() {
    let [setting, _] = both();
    let python = || {
        let mut command = setting.kernelscope(&["run", "--cache", "-o", "run.kscope"]);
        command.arg(tool("python/bin").join("python")).arg(support::source("pyopencl_script.py"));
        succeed(command.env("PYOPENCL_NO_CACHE", "1"))
    };
    assert_eq!(python(), python());
    let cache = &setting.report(&["run.kscope"])["caches"][1];
    assert!(number(&cache["disk_hits"]) >= 3.0 && cache["cache_misses"] == 0, "{cache}");
}

#[test]
fn the_cache_commands_delete_only_our_own_entries() {
    let [setting, _] = both();
    let cache = |arguments: &[&str]| succeed(setting.kernelscope(&["cache"]).args(arguments));
    assert!(cache(&["clear"]).contains("holds 0 entries") && !setting.path("cache").exists());
    for options in ["-DN=1", "-DN=2", "-DN=3"] {
        run(&setting, &[options, "plain"]);
    }
    assert!(cache(&["stats"]).contains("opencl: 3 entries"));

    let entry = entries(&setting).remove(0);
    let strangers = [
        setting.path("cache/notes"),
        setting.path("cache/kernels-v1/notes"),
        entry.with_file_name("notes"),
    ];
    strangers.iter().for_each(|path| fs::write(path, "mine").unwrap());
    fs::write(&entry, "damaged").unwrap();
    assert!(cache(&["prune", "--unused-for", "1d"]).contains("Deleted 1 entry"));
    let one = entries(&setting).iter().map(|path| path.metadata().unwrap().len()).max().unwrap();
    assert!(cache(&["prune", "--to", &one.to_string()]).contains("holds 1 entry"));
    assert!(cache(&["clear"]).contains("holds 0 entries"));
    assert!(strangers.iter().all(|path| path.exists()));
}

#[test]
fn an_edit_to_the_drivers_settings_file_misses() {
    let setting = with_cache(Setting::new(Driver::Intel));
    let (real, copy) = (Driver::Intel.library().with_file_name("."), setting.path("lib"));
    succeed(setting.command("cp", &["-as"]).args([&real, &copy]));
    for file in ["cl.cfg", "libintelocl.so"] {
        fs::remove_file(copy.join(file)).unwrap();
        fs::copy(real.join(file), copy.join(file)).unwrap();
    }
    setting.install("driver", &copy.join("libintelocl.so"));
    fs::write(setting.path("k.cl"), format!("#define N 1\n{KERNEL}")).unwrap();
    let expect = |outcome| assert_outcome(&run(&setting, &["", "plain"]), outcome, 1);
    ["new", "hit"].into_iter().for_each(expect);
    let settings = fs::read_to_string(copy.join("cl.cfg")).unwrap();
    fs::write(
        copy.join("cl.cfg"),
        settings.replace("FAST_RELAXED_MATH = False", "FAST_RELAXED_MATH = True"),
    )
    .unwrap();
    expect("environment");
}
