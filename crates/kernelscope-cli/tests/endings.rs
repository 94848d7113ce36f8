//! However a run ends, every command that the program had waited for is in the profile.

mod support;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use support::{Driver, KERNELSCOPE, Setting, number, program, started, succeed, wait_until};

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn a_kill_loses_nothing_that_the_program_had_learnt_of_in_any_way() {
    let ways =
        "finish wait read map status timestamps other-queue out-of-order callback destructor";
    for setting in Setting::all_real() {
        for way in ways.split(' ') {
            let run = setting.try_profile(program("endings"), &[way, "9"]);
            assert_eq!(run.output.status.signal(), Some(9));
            // A driver may free a buffer just before it calls the last command complete.
            let least = if way == "destructor" { 99.0 } else { 100.0 };
            let timed = number(&run.report.kernel("spin")["timing"]["count"]);
            assert!((least..=100.0).contains(&timed), "{timed} after {way} on {}", setting.name);
        }
    }
}

#[test]
fn a_signal_leaves_a_partial_profile_and_shows_in_the_status() {
    let setting = Setting::new(Driver::Pocl);
    for signal in [2, 15, 11, 9, 6] {
        let run = setting.try_profile(program("endings"), &["finish", &signal.to_string()]);
        assert_eq!(run.output.status.signal(), Some(signal));
        assert_has!(run.report["run"], { "signal": signal, "exit_code": null, "complete": false });
        assert_eq!(run.report.kernel("spin")["timing"]["count"], 100);
        assert!(run.summary().contains("partial profile"));
    }
}

#[test]
fn an_exit_reports_what_has_ended_and_waits_for_nothing() {
    for setting in [Driver::Pocl, Driver::Intel].map(Setting::new) {
        for (way, ending, unfinished) in
            [("finish", "_exit", 0), ("sleep", "exit", 0), ("never", "exit", 100)]
        {
            let run = setting.try_profile(program("endings"), &[way, ending]);
            assert_eq!(run.output.status.code(), Some(7));
            assert_has!(run.report.kernel("spin"), { "total_executions": 100, "unfinished_executions": unfinished });
            assert_eq!(run.report["run"]["lost"]["unfinished"], unfinished);
        }
    }
}

#[test]
fn a_signal_to_kernelscope_reaches_the_program_and_its_hang_counts_as_waiting() {
    let setting = Setting::new(Driver::Pocl);
    let mut run = started(&mut setting.profiling(program("endings"), &["finish", "hang"]));
    let so_far = || setting.path("run.kscope").exists().then(|| setting.report(&["run.kscope"]));
    wait_until("the hang shows", || so_far().is_some_and(|report| report.launches() == 101));
    std::thread::sleep(std::time::Duration::from_millis(500));
    signal(&run, Signal::TERM);
    assert_eq!(run.wait().unwrap().signal(), Some(15));
    let report = so_far().unwrap();
    assert_has!(report.kernel("spin"), { "successful_executions": 100, "unfinished_executions": 1 });
    let finished_waits = number(&report.scope("clFinish")["total_ms"]);
    assert!(number(&report["run"]["host"]["waiting_ms"]) > finished_waits + 400.0);
}

#[test]
fn ctrl_c_and_a_signal_to_the_whole_group_reach_the_program_once() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let setting = Setting::new(Driver::Null);
    // It notes who sent each one; the terminal's sender is 0.
    let script = "import signal as s
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGINT]); print(flush=True)
senders = [s.sigwaitinfo([s.SIGINT]), s.sigtimedwait([s.SIGINT], 1)]
open('senders', 'w').write(str([info.si_pid for info in senders if info]))";
    for sender in [0, std::process::id()] {
        let terminal =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
        let name = ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
        let mut command =
            setting.command("setsid", &["--ctty", KERNELSCOPE, "run", "python3", "-c", script]);
        let mut run =
            started(command.stdin(File::options().read(true).write(true).open(name).unwrap()));
        let mut terminal = File::from(terminal);
        match sender {
            0 => terminal.write_all(b"\x03").unwrap(),
            _ => kill_process_group(Pid::from_child(&run), Signal::INT).unwrap(),
        }
        assert!(run.wait().unwrap().success());
        assert_eq!(fs::read_to_string(setting.path("senders")).unwrap(), format!("[{sender}]"));
    }
}

#[test]
fn if_all_of_kernelscope_is_killed_the_program_runs_on_and_the_last_profile_says_how_far_it_reaches()
 {
    let setting = Setting::new(Driver::Null);
    // The second run overflows the shared memory that nobody reads any more.
    let script = r#""$0" 100; until [ -e go ]; do sleep 0.02; done; kill -9 $PPID; "$0" 2000000 100 >out && touch done"#;
    let mut run = started(
        &mut setting.profiling("sh", &["-c", script, program("launches").to_str().unwrap()]),
    );
    let so_far = || setting.path("run.kscope").exists().then(|| setting.report(&["run.kscope"]));
    wait_until("the launches are saved", || {
        so_far().is_some_and(|report| report.launches() == 100)
    });
    fs::write(setting.path("go"), "").unwrap();
    assert_eq!(run.wait().unwrap().signal(), Some(9));
    wait_until("the program has finished", || setting.path("done").exists());
    let run = &so_far().unwrap()["run"];
    assert_has!(run, { "complete": false, "exit_code": null });
    assert!(run["notices"][0].as_str().unwrap().starts_with("This profile reaches only to"));
    assert_eq!(fs::read_dir(setting.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_stopped_collector_holds_nothing_up_and_the_loss_is_counted() {
    let script = r#"kill -STOP $PPID; "$0" 2000000 100; kill -CONT $PPID"#;
    let run = Setting::new(Driver::Null)
        .try_profile("sh", &["-c", script, program("launches").to_str().unwrap()]);
    assert!(run.output.status.success());
    assert!(number(&run.report["run"]["lost"]["dropped"]) > 0.0);
    assert_eq!(run.report["run"]["devices"][0]["busy_ms"], serde_json::Value::Null);
    assert!(run.summary().contains("events dropped"));
}

#[test]
fn a_process_that_outlives_the_program_makes_the_profile_partial() {
    let setting = Setting::new(Driver::Pocl);
    let script =
        r#""$0" finish hang >ready 2>&1 & echo $! >pid; until [ -s ready ]; do sleep 0.02; done"#;
    let run = setting.try_profile("sh", &["-c", script, program("endings").to_str().unwrap()]);
    succeed(&mut setting.command("sh", &["-c", "kill $(cat pid)"]));
    assert_has!(run.report["run"], { "exit_code": 0, "complete": false, "processes_missed": 1 });
}

#[test]
fn eight_processes_under_one_run_or_one_each_are_all_counted() {
    let setting = Setting::new(Driver::Pocl);
    let launches = program("launches");
    let launches = launches.to_str().unwrap();
    let together = setting.try_profile(
        "sh",
        &["-c", r#"for i in 1 2 3 4 5 6 7 8; do "$0" 10 & done; wait"#, launches],
    );

    let start = |_| {
        setting
            .kernelscope(&["run", launches, "10"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    let runs: Vec<_> = (0..8).map(start).collect();
    runs.into_iter().for_each(|run| assert!(run.unwrap().wait().unwrap().success()));
    let mut files = vec!["launches.kscope".to_owned()];
    files.extend((2..=8).map(|number| format!("launches-{number}.kscope")));
    let apart = setting.report(&files.iter().map(String::as_str).collect::<Vec<_>>());

    for report in [together.report, apart] {
        assert_has!(report["run"], { "process_count": 8, "complete": true });
        assert_eq!(report.rows("kernels").len(), 1);
        assert_eq!(report.kernel("spin")["timing"]["count"], 80);
    }
    assert_eq!(fs::read_dir(setting.path("tmp")).unwrap().count(), 0, "something was left behind");
}

#[test]
fn a_run_without_device_work_is_explained() {
    let setting = Setting::new(Driver::Pocl);
    let explanation = |program: &std::path::Path, arguments: &[&str]| {
        let summary = setting.try_profile(program, arguments).summary();
        let saved = succeed(&mut setting.kernelscope(&["report", "run.kscope"]));
        assert!(summary.contains(&support::unwrapped(saved.as_bytes())));
        summary
    };
    assert!(
        explanation(&program("commands"), &["nothing"])
            .contains("used OpenCL or CUDA, but launched no kernel")
    );
    assert!(explanation("true".as_ref(), &[]).contains("no OpenCL or CUDA call by true was seen"));
    let launches = program("launches");
    assert!(
        explanation("env".as_ref(), &["-i", launches.to_str().unwrap(), "1"]).contains("env -i")
    );

    fs::write(setting.path("empty.c"), "int main(void) { return 0; }").unwrap();
    succeed(&mut setting.command("cc", &["-static", "empty.c", "-o", "static"]));
    assert!(
        explanation(&setting.path("static"), &[])
            .contains("cannot be hooked: it is linked statically")
    );
    fs::set_permissions(setting.path("static"), fs::Permissions::from_mode(0o4700)).unwrap();
    assert!(explanation(&setting.path("static"), &[]).contains("cannot be hooked: it is setuid"));
}
