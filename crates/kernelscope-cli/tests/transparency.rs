//! The program cannot tell that it is being profiled, and comes to no harm.

mod support;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use support::{Driver, KERNELSCOPE, Setting, nvidia_loader, program, succeed, text, tool};

#[test]
fn error_codes_queue_properties_and_reference_counts_are_the_same() {
    for setting in Setting::all_real() {
        let arguments: &[_] = if setting.name.starts_with("Intel") { &["nulls"] } else { &[] };
        let bare = succeed(&mut setting.command(program("observer"), arguments));
        assert!(bare.contains("&time, NULL): -7") && bare.contains("time != 0: 1"));
        let run = setting.profile("observer", arguments);
        assert_eq!(run.stdout(), bare, "{}", setting.name);
        assert!(run.report.launches() >= 9);
    }
}

#[test]
fn eight_threads_lose_no_launch_and_leave_no_event_behind() {
    for queues in ["shared", "own"] {
        let audited = Setting::new(Driver::Null).with("NULL_DRIVER_AUDIT", "1");
        for setting in [Setting::new(Driver::Pocl), Setting::new(Driver::Intel), audited] {
            let run = setting.profile("threads", &[queues]);
            assert_eq!(run.report.kernel("spin")["timing"]["count"], 80_000);
            assert_eq!(run.report.memory("spin")["sample_count"], 80_000);
            run.report.assert_nothing_lost();
            assert_eq!(run.stdout(), if setting.name == "Null" { "live events: 0\n" } else { "" });
        }
    }
}

#[test]
fn children_have_their_own_pids_and_the_parents_launches_count_once() {
    let cases = [
        (Setting::new(Driver::Null), &[][..], 21),
        (Setting::new(Driver::Null).with_nvidia_loader(), &[], 21),
        (Setting::new(Driver::Pocl), &["real"], 18),
    ];
    for (setting, arguments, launches) in cases {
        let run = setting.profile("forks", arguments);
        let stdout = run.stdout();
        let known = stdout.lines().map(|line| line.split_once(' ').unwrap());
        let known: BTreeMap<_, _> = known.map(|(pid, n)| (pid.to_owned(), n.to_owned())).collect();
        let processes = run.report["run"]["processes"].as_array().unwrap().iter();
        let reported = processes.map(|row| (row["pid"].to_string(), row["launches"].to_string()));
        assert_eq!(reported.collect::<BTreeMap<_, _>>(), known);
        assert_eq!(run.report.kernel("spin")["timing"]["count"], launches);
        run.report.assert_nothing_lost();
    }
}

#[test]
fn loaders_with_and_without_layers_can_share_a_process_and_be_closed() {
    let system = succeed(Command::new("cc").arg("-print-file-name=libOpenCL.so.1"));
    let [nvidia, intel] = [nvidia_loader(), tool("python/lib")].map(|d| d.join("libOpenCL.so.1"));
    let [nvidia, intel, system] =
        [nvidia.to_str().unwrap(), intel.to_str().unwrap(), system.trim()];
    let setting = Setting::new(Driver::Null).with("LD_LIBRARY_PATH", tool("python/lib"));
    for loaders in [[system, nvidia, intel], [nvidia, intel, system], [intel, intel, nvidia]] {
        let report = setting.profile("loaders", &loaders).report;
        assert_eq!(report.kernel("spin")["timing"]["count"], 30);
        assert_eq!(report.launches(), 30);
    }
}

#[test]
fn a_driver_that_lacks_an_entry_point_is_named_and_not_called() {
    for setting in [Setting::new(Driver::Null), Setting::new(Driver::Null).with_nvidia_loader()] {
        let run = setting.with("NULL_DRIVER_LACKS", "1").profile("launches", &["1000", "10"]);
        assert!(run.summary().contains("lacks clGetEventProfilingInfo"));
    }
}

#[test]
fn a_driver_path_that_leads_back_to_the_probe_is_named_and_skipped() {
    let setting = Setting::new(Driver::Null).with_nvidia_loader();
    let script =
        r#"ln -s "$OPENCL_LAYERS" loop.so; echo "$PWD/loop.so" > vendors/loop.icd; "$0" 10"#;
    let run = setting.try_profile("sh", &["-c", script, program("launches").to_str().unwrap()]);
    assert!(run.summary().contains("loop.so leads back to kernelscope's own library"));
    assert_eq!(run.report.launches(), 10);
}

#[test]
fn the_users_own_lists_keep_working_also_in_children() {
    let setting = Setting::new(Driver::Null).with("OPENCL_LAYERS", "/absent/layer.so");
    assert_eq!(setting.profile("forks", &[]).report.launches(), 21);

    let setting = Setting::new(Driver::Null).with_nvidia_loader();
    fs::remove_file(setting.path("vendors/driver.icd")).unwrap();
    let setting = setting.with("OCL_ICD_FILENAMES", Driver::Null.library());
    assert_eq!(setting.profile("forks", &[]).report.launches(), 21);
}

#[test]
fn pyopencls_loader_finds_a_driver_that_is_chosen_by_its_file() {
    let setting = Setting::new(Driver::Pocl);
    let (python, script) = (support::python(), support::source("pyopencl_script.py"));
    let [python, script] = [&python, &script].map(|path| path.to_str().unwrap());
    let file = setting.path("vendors/driver.icd");
    let chosen_inside = setting
        .try_profile("env", &[&format!("OCL_ICD_VENDORS={}", file.display()), python, script]);
    let late = format!(
        "import os, pyopencl; os.environ['OCL_ICD_VENDORS'] = {file:?}; exec(open({script:?}).read()); os.system('echo $OCL_ICD_VENDORS >seen')"
    );
    let chosen_late = setting.try_profile(python, &["-c", &late]);
    assert_eq!(fs::read_to_string(setting.path("seen")).unwrap().trim(), file.to_str().unwrap());
    let chosen_outside = setting.with("OCL_ICD_VENDORS", file).try_profile(python, &[script]);
    for run in [chosen_inside, chosen_late, chosen_outside] {
        assert!(run.report.launches() >= 20, "{}", run.summary());
    }
}

#[test]
fn a_run_inside_a_run_counts_each_launch_once() {
    let setting = Setting::new(Driver::Null);
    let launches = program("launches");
    setting
        .try_profile(KERNELSCOPE, &["run", "-o", "inner.kscope", launches.to_str().unwrap(), "10"]);
    assert_eq!(setting.report(&["inner.kscope"]).launches(), 10);
}

#[test]
fn the_program_keeps_its_input_output_and_signal_settings() {
    let setting = Setting::new(Driver::Null);
    let mut cat = setting.profiling("cat", &[]);
    let mut cat =
        cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    cat.stdin.take().unwrap().write_all(b"typed").unwrap();
    assert_eq!(text(&cat.wait_with_output().unwrap().stdout), "typed");

    let show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    for settings in
        [&["--default-signal"][..], &["--ignore-signal=PIPE,HUP,CHLD", "--block-signal=USR1"]]
    {
        let bare = succeed(setting.command("env", settings).args(show));
        assert_eq!(
            succeed(setting.command("env", settings).args([KERNELSCOPE, "run", "--"]).args(show)),
            bare
        );
    }
}

#[test]
fn a_file_size_limit_stops_the_recording_and_not_the_program() {
    let script = r#"ulimit -f 1000; "$0" 10"#;
    let run = Setting::new(Driver::Null)
        .try_profile("sh", &["-c", script, program("launches").to_str().unwrap()]);
    assert!(run.output.status.success());
    assert!(run.summary().contains("ulimit -f"));
    assert_has!(run.report["run"], { "complete": false, "processes_missed": 1 });
}
