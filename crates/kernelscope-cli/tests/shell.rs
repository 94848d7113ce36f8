//! A shell, a pipe or a scheduler cannot tell `kernelscope run` from the program.

mod support;

use std::fs;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};
use support::{Driver, KERNELSCOPE, Setting, program, started, succeed, wait_until};

#[test]
fn an_interrupt_ends_the_shells_loop() {
    let setting = Setting::new(Driver::Null);
    let script = r#"for i in 1 2; do "$0" run sh -c 'echo; exec sleep 60'; touch went-on; done"#;
    let mut shell = started(
        setting
            .command("env", &["--default-signal", "bash", "-c", script, KERNELSCOPE])
            .process_group(0),
    );
    kill_process_group(Pid::from_child(&shell), Signal::INT).unwrap();
    assert_eq!(shell.wait().unwrap().signal(), Some(libc::SIGINT));
    assert!(!setting.path("went-on").exists());
}

#[test]
fn a_pipe_ends_when_the_program_closes_it() {
    let setting = Setting::new(Driver::Null);
    let program = "echo out; echo three >&3; exec >&- 3>&-; until [ -e go ]; do sleep 0.02; done";
    let mut run =
        setting.command("sh", &["-c", r#"exec "$0" run sh -c "$1" 3>&1"#, KERNELSCOPE, program]);
    let (mut run, mut all) =
        (run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), String::new());
    run.stdout.take().unwrap().read_to_string(&mut all).unwrap();
    fs::write(setting.path("go"), "").unwrap();
    assert_eq!((all.as_str(), run.wait().unwrap().code()), ("out\nthree\n", Some(0)));
}

#[test]
fn a_program_that_stops_itself_is_a_stopped_job() {
    let setting = Setting::new(Driver::Null);
    let mut run = started(&mut setting.profiling("sh", &["-c", "echo; kill -STOP $$; exit 3"]));
    let (pid, status) =
        waitpid(Some(Pid::from_child(&run)), WaitOptions::UNTRACED).unwrap().unwrap();
    assert_eq!(status.stopping_signal(), Some(libc::SIGSTOP));
    kill_process(pid, Signal::CONT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
}

#[test]
fn a_signal_to_both_of_kernelscopes_processes_reaches_the_program_once() {
    let script = "import os, signal as s
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGTERM]); open('parent', 'w').write(str(os.getppid())); print(flush=True)
s.sigwait([s.SIGTERM]); exit(s.sigtimedwait([s.SIGTERM], 1) is not None)";
    let setting = Setting::new(Driver::Null);
    let mut run = started(&mut setting.profiling("python3", &["-c", script]));
    let collector =
        Pid::from_raw(fs::read_to_string(setting.path("parent")).unwrap().parse().unwrap());
    [Pid::from_child(&run), collector.unwrap()]
        .into_iter()
        .for_each(|pid| kill_process(pid, Signal::TERM).unwrap());
    assert_eq!(run.wait().unwrap().code(), Some(0));
}

#[test]
fn killing_the_group_keeps_every_launch_and_the_timeline_and_leaves_no_folder() {
    let setting = Setting::new(Driver::Pocl);
    let mut run = setting.kernelscope(&["run", "--trace", "-o", "run.kscope"]);
    let mut run = started(run.arg(program("endings")).args(["finish", "hang"]).process_group(0));
    wait_until("there is a first profile", || setting.path("run.kscope").exists());
    kill_process_group(Pid::from_child(&run), Signal::KILL).unwrap();
    run.wait().unwrap();
    let report = setting.report(&["run.kscope"]);
    assert_has!(report["run"], { "signal": 9, "notices": [] });
    assert_has!(report.kernel("spin"), { "successful_executions": 100 });
    succeed(&mut setting.kernelscope(&["report", "run.kscope", "-o", "run.pftrace"]));
    assert_eq!(fs::read_dir(setting.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_worker_that_starts_late_or_has_a_cleared_environment_is_counted_as_missed() {
    let (setting, launches) = (Setting::new(Driver::Pocl), program("launches"));
    let cleared = r#"env -i PATH="$PATH" OCL_ICD_VENDORS="$OCL_ICD_VENDORS" "$0" 5000"#;
    for (worker, missed) in [
        (r#"(sleep 2; "$0" 10) >/dev/null 2>&1 &"#, 1..=2),
        (cleared, 1..=1),
        (r#"OPENCL_LAYERS= OCL_ICD_FILENAMES= "$0" 5000"#, 1..=1),
        ("env -i sleep 0.1; sleep 0.01 &", 0..=0),
    ] {
        let run = setting.try_profile(
            "sh",
            &["-c", &format!(r#""$0" 10; {worker}"#), launches.to_str().unwrap()],
        );
        assert!(missed.contains(&run.report["run"]["processes_missed"].as_u64().unwrap()));
        assert_eq!(run.report["run"]["complete"], missed.contains(&0));
    }
}

#[test]
fn a_stop_or_a_signal_that_the_program_handles_does_nothing_to_the_front() {
    let setting = Setting::new(Driver::Null);
    let program = "trap '' TSTP XCPU; echo; until [ -e go ]; do sleep 0.02; done";
    let mut run = started(setting.profiling("sh", &["-c", program]).process_group(0));
    for signal in [Signal::TSTP, Signal::XCPU] {
        kill_process_group(Pid::from_child(&run), signal).unwrap();
    }
    fs::write(setting.path("go"), "").unwrap();
    wait_until("it has ended", || run.try_wait().unwrap().is_some());
    assert_eq!(run.wait().unwrap().code(), Some(0));
}

#[test]
fn a_closed_stream_stays_closed_and_a_descriptor_can_take_the_profile() {
    let setting = Setting::new(Driver::Null);
    let script = r#"! "$0" run /bin/echo hello >&- && "$0" run -o /dev/fd/3 true 3>kept.kscope"#;
    succeed(&mut setting.command("sh", &["-c", script, KERNELSCOPE]));
    assert_has!(setting.report(&["kept.kscope"])["run"], { "exit_code": 0 });
}
