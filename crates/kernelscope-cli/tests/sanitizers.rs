//! A program that is clean under a checker is as clean under `kernelscope run`.

mod support;

use support::{Driver, Setting, program, source, succeed};

fn assert_clean(setting: &Setting, program: &str, arguments: &[&str]) {
    succeed(&mut setting.command(program, arguments));
    let run = setting.try_profile(program, arguments);
    assert_eq!((run.output.status.code(), run.report.launches()), (Some(0), 1200));
}

fn build_with(sanitizer: &str) -> Setting {
    let setting = Setting::new(Driver::Pocl);
    // PoCL leaks when it compiles, so its own cache is filled first.
    succeed(&mut setting.command(program("tidy"), &[]));
    let mut cc = setting.command("cc", &["-g", "-pthread", sanitizer, "-o", "tidy"]);
    succeed(cc.arg(source("tidy.c")).arg("-lOpenCL"));
    setting
}

#[test]
fn the_address_sanitizer_finds_no_leak() {
    let setting = build_with("-fsanitize=address");
    assert_clean(&setting, "./tidy", &[]);
    assert_clean(&setting.with_nvidia_loader(), "./tidy", &[]);
}

#[test]
fn the_thread_sanitizer_finds_no_race() {
    let setting = build_with("-fsanitize=thread");
    (0..5).for_each(|_| assert_clean(&setting, "setarch", &["-R", "./tidy"]));
}

#[test]
fn valgrind_finds_no_error_and_no_leak() {
    let tidy = program("tidy");
    let arguments = ["-q", "--error-exitcode=9", "--leak-check=full", tidy.to_str().unwrap()];
    assert_clean(&Setting::new(Driver::Null), "valgrind", &arguments);
}
