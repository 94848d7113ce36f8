//! `diff` and `check`, on runs whose times are scripted.

mod support;

use std::fs;

use serde_json::Value;
use support::{Driver, Setting, assert_fails, scoped, succeed, text, unwrapped};

/// Records `count` launches of each kernel, at about so many microseconds, into `file`.
fn record(into: &Setting, file: &str, count: u64, kernels: &[(&str, f64)]) {
    let mut random = fastrand::Rng::with_seed(
        file.bytes().fold(1, |seed, byte| 31 * seed % 1_000_003 + u64::from(byte)),
    );
    // The launches of a run share one part of their noise.
    let of_run = 0.97 + 0.06 * random.f64();
    let lengths = kernels.iter().flat_map(|(_, us)| {
        (0..count).map(move |launch| if launch == 0 { 100.0 * us } else { *us })
    });
    let launches = (1..).zip(lengths).map(|(second, us)| {
        (second << 30, (second << 30) + (1e3 * us * of_run * (0.9 + 0.2 * random.f64())) as u64, 0)
    });
    fs::create_dir_all(into.path(file).parent().unwrap()).unwrap();
    let run = Setting::scripted(launches);
    succeed(
        run.many(&["-o", into.path(file).to_str().unwrap()], &["named", &count.to_string()])
            .args(kernels.iter().map(|kernel| kernel.0)),
    );
}

fn diff(setting: &Setting, base: &str, new: &str) -> (i32, Value) {
    let output = setting.kernelscope(&["diff", base, new, "--format", "json"]).output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}

fn verdicts<'a>(comparison: &'a Value, kind: &str) -> Vec<(&'a str, &'a str)> {
    let rows = comparison["rows"].as_array().unwrap().iter().filter(|row| row["kind"] == kind);
    rows.map(|row| (row["name"].as_str().unwrap(), row["verdict"].as_str().unwrap())).collect()
}

#[test]
fn one_run_a_side_passes_noise_names_a_doubling_and_admits_too_little_data() {
    let setting = Setting::new(Driver::Null);
    for (file, count, blur) in [
        ("a", 50, 100.0),
        ("b", 50, 108.0),
        ("slow", 50, 200.0),
        ("few", 3, 200.0),
        ("hint", 50, 130.0),
    ] {
        record(&setting, file, count, &[("blur", blur), ("edges", 20.0)]);
    }
    for (new, status, verdict) in [
        ("b", 0, "no_change"),
        ("slow", 1, "regression"),
        ("few", 0, "inconclusive"),
        ("hint", 0, "inconclusive"),
    ] {
        let (code, comparison) = diff(&setting, "a", new);
        assert_eq!(
            (code, comparison["verdict"].as_str(), verdicts(&comparison, "kernel")[0]),
            (status, Some(verdict), ("blur", verdict))
        );
    }
    assert!(
        text(&setting.kernelscope(&["diff", "a", "slow"]).output().unwrap().stdout)
            .ends_with("1 regression: blur.\n")
    );
    assert_fails(&mut setting.kernelscope(&["diff", "a", "missing"]), 2, "cannot read missing");
    assert_fails(&mut setting.kernelscope(&["diff", "a", "tmp"]), 2, "tmp has no .kscope file");
}

#[test]
fn five_runs_a_side_tell_a_smaller_change_and_what_came_and_went() {
    let setting = Setting::new(Driver::Null);
    for run in 0..5 {
        record(
            &setting,
            &format!("base/{run}.kscope"),
            20,
            &[("blur", 100.0), ("edges", 50.0), ("same", 40.0), ("old", 5.0)],
        );
        record(
            &setting,
            &format!("new/{run}.kscope"),
            20,
            &[("fresh", 5.0), ("same", 40.0), ("edges", 30.0), ("blur", 115.0)],
        );
    }
    let (code, comparison) = diff(&setting, "base", "new");
    let expected = [
        ("blur", "regression"),
        ("edges", "improvement"),
        ("fresh", "added"),
        ("old", "removed"),
        ("same", "no_change"),
    ];
    assert_eq!((code, verdicts(&comparison, "kernel")), (1, expected.into()));
    assert_has!(comparison, { "base_runs": 5, "new_runs": 5, "warnings": [] });
}

#[test]
fn a_kernel_that_runs_once_is_judged_by_repeated_runs_and_one_at_other_sizes_is_not_judged() {
    let setting = Setting::new(Driver::Null);
    for run in 0..3 {
        record(&setting, &format!("base/{run}.kscope"), 1, &[("once", 10.0)]);
        record(&setting, &format!("new/{run}.kscope"), 1, &[("once", 20.0)]);
    }
    assert_eq!(diff(&setting, "base", "new").0, 1);

    let pocl = Setting::new(Driver::Pocl);
    for (file, arguments) in
        [("small", &["launch_bound"][..]), ("large", &["launch_bound", "mended"])]
    {
        succeed(
            pocl.kernelscope(&["run", "-o", file]).arg(support::program("faults")).args(arguments),
        );
    }
    let (_, comparison) = diff(&pocl, "small", "large");
    assert_has!(comparison["rows"][0], { "verdict": "inconclusive", "reason": "other sizes" });
    assert_has!(comparison, { "verdict": "inconclusive" });
}

#[test]
fn scopes_match_by_name_in_any_order() {
    let setting = Setting::new(Driver::Null);
    for (file, names) in [("base", &["a", "b", "c"][..]), ("new", &["c", "a"])] {
        succeed(setting.kernelscope(&["run", "-o", file]).arg(scoped()).arg("named").args(names));
    }
    let (_, comparison) = diff(&setting, "base", "new");
    let scopes = verdicts(&comparison, "scope");
    assert_eq!(
        (
            scopes.len(),
            scopes.iter().filter(|row| ["added", "removed"].contains(&row.1)).collect::<Vec<_>>()
        ),
        (3, vec![&("b", "removed")])
    );
}

#[test]
fn more_memory_and_new_failures_are_regressions_and_another_device_is_a_warning() {
    let (setting, pocl) = (Setting::new(Driver::Null), Setting::new(Driver::Pocl));
    for (kind, row) in [("over_allocation", "memory"), ("failed_launches", "failures")] {
        for (file, arguments) in [("mended", &[kind, "mended"][..]), ("faulty", &[kind])] {
            succeed(
                pocl.kernelscope(&["run", "-o", file])
                    .arg(support::program("faults"))
                    .args(arguments),
            );
        }
        let (code, comparison) = diff(&pocl, "mended", "faulty");
        assert_eq!((code, verdicts(&comparison, row)[0].1), (1, "regression"));
    }
    record(&setting, "null", 2, &[("first", 1.0)]);
    let (_, comparison) = diff(&setting, "null", pocl.path("mended").to_str().unwrap());
    assert!(comparison["warnings"][0].as_str().unwrap().contains("devices or drivers differ"));
}

#[test]
fn a_side_that_recorded_nothing_does_not_pass() {
    let setting = Setting::new(Driver::Null);
    record(&setting, "base", 20, &[("blur", 1000.0)]);
    succeed(&mut setting.kernelscope(&["run", "-o", "new", "true"]));
    assert_fails(&mut setting.kernelscope(&["diff", "base", "new"]), 2, "cannot compare new");
}

fn check(setting: &Setting, budget: impl AsRef<[u8]>) -> (i32, String) {
    fs::write(setting.path("budget.toml"), budget).unwrap();
    let output =
        setting.kernelscope(&["check", "run", "--budget", "budget.toml"]).output().unwrap();
    (output.status.code().unwrap(), unwrapped(&[output.stdout, output.stderr].concat()))
}

#[test]
fn each_budget_is_kept_broken_or_refused() {
    let setting = Setting::new(Driver::Null);
    record(&setting, "run", 200, &[("blur_x", 1000.0), ("blur_y", 2000.0)]);
    let cases = [
        (
            "[[kernel]]\npattern = 'blur_*'\np95_ms = 3\np99_ms = 3.0\nsuccess_rate = 1\npeak_memory = '1 KiB'",
            0,
            "8 of 8 limits kept",
        ),
        ("[[kernel]]\nname = 'blur_x'\nvariation_percent = 10", 0, "1 of 1"),
        ("[[scope]]\nname = 'clFinish'\np99_ms = 1e4\n[run]\npeak_memory = 256", 0, "2 of 2"),
        ("[[kernel]]\npattern = '*'\np99_ms = 1.5", 1, "blur_y BROKEN p99_ms"),
        ("[[kernel]]\nname = 'blur_x'\nvariation_percent = 2", 1, "BROKEN"),
        ("[[kernel]]\nname = 'blur_x'\npeak_memory = 255", 1, "BROKEN peak_memory 256 B 255 B"),
        ("[[cache]]\nname = 'observed'\nhit_rate = 0.5", 1, "BROKEN hit_rate 0 0.5"),
        ("[[scope]]\nname = 'clSetKernelArg'\np99_ms = 1", 1, "NOT MEASURED"),
        ("[[kernel]]\nname = 'blur'\np99_ms = 1", 2, "no kernel matches \"blur\""),
        ("[[kernel]]\nname = 'blur_x'\np99ms = 1", 2, "unknown field `p99ms`"),
        ("[[kernels]]\nname = 'blur_x'", 2, "unknown field `kernels`"),
        ("[[kernel]]\nname = 'blur_x'", 2, "sets no limit"),
        ("[[kernel]]\np99_ms = 1", 2, "either a name or a pattern"),
        ("[[kernel]]\nname = 'blur_x'\nsuccess_rate = 99", 2, "a rate from 0 to 1"),
        ("[[kernel]]\nname = 'blur_x'\np99_ms = nan", 2, "not negative"),
        ("# nothing", 2, "it has no budget"),
        ("[kernel]\nname = 'blur_x'", 2, "two brackets"),
    ];
    for (budget, status, words) in cases {
        let (code, said) = check(&setting, budget);
        assert!(code == status && said.contains(words), "{budget}: {code} {said}");
    }

    let from_windows = "\u{feff}[[kernel]]\r\nname = \"blur_x\"\r\np99_ms = 3\r\n";
    for bytes in [
        from_windows.into(),
        from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    ] {
        assert_eq!(check(&setting, bytes).0, 0);
    }
}

/// The statuses of `check` on `run.kscope` without `--allow-partial` and with it, and the first's text.
fn verdicts_on(setting: &Setting, limit: &str) -> ([i32; 2], String) {
    fs::write(setting.path("b.toml"), format!("[[kernel]]\npattern = '*'\n{limit}\n")).unwrap();
    let [strict, lenient] = [&[][..], &["--allow-partial"]].map(|options| {
        setting
            .kernelscope(&["check", "run.kscope", "--budget", "b.toml"])
            .args(options)
            .output()
            .unwrap()
    });
    ([&strict, &lenient].map(|output| output.status.code().unwrap()), unwrapped(&strict.stdout))
}

#[test]
fn a_run_that_crashed_was_cut_short_or_lost_launches_does_not_pass() {
    let setting = Setting::new(Driver::Pocl);
    for (way, ending, statuses, reason) in [
        ("finish", "6", [1, 1], "crashed, with signal 6"),
        ("finish", "15", [1, 0], "stopped by signal 15"),
        ("finish", "exit", [1, 0], "exited with status 7"),
    ] {
        setting.try_profile(support::program("endings"), &[way, ending]);
        let (found, said) = verdicts_on(&setting, "success_rate = 1.0");
        assert!(found == statuses && said.contains(reason), "{found:?} {said}");
    }
    let untimed = Setting::scripted([(1 << 30, 2 << 30, 0), (0, 0, 0), (3 << 30, 4 << 30, 0)]);
    untimed.profile("launches", &["3"]);
    let (found, said) = verdicts_on(&untimed, "p99_ms = 2000");
    assert!(found == [1, 0] && said.contains("spin has no time for 1 execution"), "{said}");
}

#[test]
fn a_variation_budget_sees_the_cheapest_of_many_launch_sizes() {
    let length = |launch| if launch < 27 { 1_000_000 } else { 10u64.pow(launch as u32 - 25) };
    let setting = Setting::scripted(
        (0..30).map(|launch: u64| ((1 + launch) << 30, ((1 + launch) << 30) + length(launch), 0)),
    );
    setting.profile("lookalikes", &["sizes"]);
    assert_eq!(verdicts_on(&setting, "variation_percent = 10").0, [1, 1]);
}
