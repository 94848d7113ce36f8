//! Vectorization on CPU devices, and what a program can see of the sampler, by both methods.
#![cfg(target_arch = "x86_64")]

mod support;

use std::process::Command;

use support::{Driver, KERNELSCOPE, Profiled, Setting, program, succeed, text};

const WIDTHS: [(&str, u32, u32); 3] =
    [("scalar", 0, 1), ("four_floats", 128, 4), ("four_doubles", 256, 4)];
/// No signal was handled, no sleep was interrupted, and no signal is pending.
const UNDISTURBED: &str = "0 0 0\n";

/// Profiles a test program with all of kernelscope under one of `confined`'s filters.
fn confined(setting: &Setting, way: &str, name: &str, mode: &str) -> Profiled {
    let mut command =
        setting.command(program("confined"), &[way, KERNELSCOPE, "run", "-o", "run.kscope"]);
    let output = command.arg(program(name)).arg(mode).output().unwrap();
    println!("{} {way} {mode}:{}", setting.name, text(&output.stderr));
    assert_eq!(output.status.code(), Some(0));
    Profiled { output, report: setting.report(&["run.kscope"]) }
}

fn each_driver_and_way() -> impl Iterator<Item = (Setting, &'static str)> {
    [Driver::Pocl, Driver::Intel]
        .into_iter()
        .flat_map(|driver| ["allow", "refuse"].map(|way| (Setting::new(driver), way)))
}

fn assert_widths(run: &Profiled) {
    assert_eq!(run.stdout(), UNDISTURBED);
    for (name, bits, lanes) in WIDTHS {
        assert_has!(run.report.kernel(name), {
            "use_vectorization": bits > 0, "vector_width": bits, "vectorization_factor": lanes,
            "vectorization_unknown_because": null,
        });
    }
}

#[test]
fn kernels_that_take_turns_each_get_their_own_width_also_on_a_busy_machine() {
    for (setting, way) in each_driver_and_way() {
        let cores = std::thread::available_parallelism().unwrap().get();
        let hog = |_| {
            Command::new("timeout").args(["60", "sh", "-c", "while :; do :; done"]).spawn().unwrap()
        };
        let hogs: Vec<_> = (0..cores).map(hog).collect();
        let run = confined(&setting, way, "sampled", "");
        for mut hog in hogs {
            succeed(Command::new("sh").args(["-c", &format!("kill {}", hog.id())]));
            hog.wait().unwrap();
        }
        assert_widths(&run);
        let method = succeed(&mut setting.command(program("confined"), &[way]));
        assert_has!(run.report["run"], { "sampling": [method] });
    }
}

#[test]
fn a_filter_that_kills_for_perf_event_open_is_not_tried() {
    assert_widths(&confined(&Setting::new(Driver::Pocl), "kill", "sampled", ""));
}

#[test]
fn kernels_that_overlap_get_their_own_width_or_a_reason() {
    for (setting, way) in each_driver_and_way() {
        let run = confined(&setting, way, "sampled", "overlaps");
        for (name, bits, _) in WIDTHS {
            let kernel = run.report.kernel(name);
            let is_in_doubt = kernel["vectorization_unknown_because"]
                .as_str()
                .is_some_and(|why| why.contains("in doubt"));
            assert!(is_in_doubt || kernel["vector_width"] == bits, "{kernel}");
        }
    }
}

#[test]
fn coroutines_small_signal_stacks_and_waits_for_any_signal_are_unharmed() {
    for (setting, way) in each_driver_and_way() {
        for mode in
            ["coroutine", "callback", "signal-stack", "launchers-signal-stack", "any-signal"]
        {
            assert!(confined(&setting, way, "fragile", mode).report.launches() > 20);
        }
    }
}

#[test]
fn a_program_that_uses_the_signal_gets_none_and_the_report_says_why() {
    let pocl = || Setting::new(Driver::Pocl);
    for (setting, mode, reason) in [
        (pocl(), "handles", "neither handles nor blocks SIGURG"),
        (pocl(), "blocks", "neither handles nor blocks SIGURG"),
        (pocl().with("KERNELSCOPE_SAMPLING", "0"), "", "has switched sampling off"),
    ] {
        let run = confined(&setting, "refuse", "sampled", mode);
        assert_eq!(run.stdout(), UNDISTURBED);
        assert_has!(run.report.kernel("scalar"), { "use_vectorization": null, "packed_time_share": null });
        let detail =
            succeed(&mut setting.kernelscope(&["report", "run.kscope", "--kernel", "scalar"]));
        assert!(support::unwrapped(detail.as_bytes()).contains(reason), "{detail}");
    }
}

#[test]
fn kernels_are_sampled_when_the_loader_has_several_drivers_to_sort() {
    let setting = Setting::new(Driver::Pocl).with("NULL_DRIVER_EMPTY", "1");
    setting.install("second", &Driver::Null.library());
    assert_widths(&confined(&setting, "refuse", "sampled", ""));
}
