//! Long runs, ten times the usual sizes, and awkward machines. `scripts/test-stress` runs these, one
//! at a time and as root, which it takes to mount file systems and to be another user.

mod support;

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use support::{
    Driver, KERNELSCOPE, Report, Running, Setting, number, program, scoped, succeed, text,
    unwrapped,
};

/// Its resident KiB and its open descriptors.
fn holdings(pid: &str) -> Option<[f64; 2]> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some([kib, fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count() as f64])
}

#[test]
fn five_minutes_at_full_rate_leave_memory_and_descriptors_flat() {
    let setting = Setting::new(Driver::Null);
    let mut run = Running(
        setting
            .many(&["-o", "run.kscope"], &["churn", "300"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let (ours, mut looks) = (run.0.id().to_string(), Vec::new());
    for _ in 0..290 {
        std::thread::sleep(Duration::from_secs(1));
        let children = fs::read_to_string(format!("/proc/{ours}/task/{ours}/children")).unwrap();
        looks.push(
            [&ours, children.split_whitespace().last().unwrap()]
                .map(|pid| holdings(pid).unwrap())
                .concat(),
        );
    }
    // The shared memory is touched as far as the longest backlog has reached, and no further.
    for (column, (what, slack)) in [
        ("kernelscope's KiB", 4096.0),
        ("its descriptors", 2.0),
        ("the program's KiB", 4096.0),
        ("its descriptors", 2.0),
    ]
    .into_iter()
    .enumerate()
    {
        let [early, late] = [60, 230].map(|from| {
            let mut minute = looks[from..].iter().map(|look| look[column]);
            support::median(60, || minute.next().unwrap())
        });
        println!("{what}: {early} in the second minute, {late} in the last");
        assert!(late <= early + slack);
    }
    let launches: u64 =
        std::io::read_to_string(run.0.stdout.take().unwrap()).unwrap().trim().parse().unwrap();
    run.finish();
    let report = setting.report(&["run.kscope"]);
    println!("{launches} launches in {} processes", report["run"]["process_count"]);
    assert_eq!(report.launches(), launches);
    report.assert_nothing_lost();
}

/// Under a cap of 2 GiB of private memory for each process, and of a minute.
fn capped(driver: Driver, program: &std::path::Path, arguments: &[&str]) -> Report {
    let (setting, began) = (Setting::new(driver), Instant::now());
    let mut command = setting.command(
        "prlimit",
        &["--data=2147483648", "--stack=1048576", "timeout", "60", KERNELSCOPE],
    );
    succeed(command.args(["run", "-o", "run.kscope"]).arg(program).args(arguments));
    println!("{arguments:?} took {:.1?}", began.elapsed());
    succeed(&mut setting.kernelscope(&["report", "run.kscope", "-o", "run.html"]));
    let report = setting.report(&["run.kscope", "--top", "1"]);
    report.assert_nothing_lost();
    report
}

#[test]
fn ten_times_the_usual_size_in_each_direction() {
    let many = |arguments: &[&str]| capped(Driver::Null, &program("many"), arguments);
    assert_has!(many(&["kernels", "100000", "2"]).operation("kernel_execution"), { "count": 200_000 });
    // On a real driver: the null one makes buffers faster than the stated limit.
    let buffers = capped(Driver::Pocl, &program("many"), &["buffers", "1000000"]);
    assert_has!(buffers["device_memory"], { "allocation_count": 1_000_001 });
    assert_eq!(many(&["threads", "256"]).launches(), 256_000);
    let children = many(&["children", "1000"]);
    assert_eq!(
        (children.launches(), number(&children["run"]["process_count"])),
        (1_000_000, 1001.0)
    );
    assert_has!(capped(Driver::Null, &scoped(), &["deep"])["call_tree"][9999], { "name": "level 9999", "depth": 9999 });
}

/// Runs `script` with mounts of its own. `$K` is kernelscope and `$APP` launches 10 kernels.
fn with_mounts(script: &str) -> (Option<i32>, String) {
    let setting = Setting::new(Driver::Null);
    fs::set_permissions(setting.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    // Where another user can reach them.
    for (from, to) in [
        (KERNELSCOPE.into(), "kernelscope"),
        (program("launches"), "app"),
        (program("null_driver"), "driver"),
    ] {
        fs::copy::<std::path::PathBuf, _>(from, setting.path(to)).unwrap();
    }
    setting.install("driver", &setting.path("driver"));
    let preamble = "set -e; K=$PWD/kernelscope APP=\"$PWD/app 10\"; mkdir home out; as() { setpriv --reuid $1 --regid $1 --clear-groups -- sh -c \"$2\"; }";
    let output = setting
        .command("unshare", &["--mount", "sh", "-c", &format!("{preamble}\n{script}")])
        .output()
        .unwrap();
    println!("{}", text(&output.stderr));
    (output.status.code(), unwrapped(&[output.stdout, output.stderr].concat()))
}

#[test]
fn an_ordinary_user_with_a_read_only_home_and_a_tiny_shared_memory_mount_can_profile() {
    let (status, said) = with_mounts(
        "mount -t tmpfs -o ro none home; mount -t tmpfs -o size=4k none /dev/shm; chown 1234 tmp out
         HOME=$PWD/home as 1234 \"$K run --cache -o out/a.kscope $APP && $K report out/a.kscope --kernel spin\"",
    );
    assert!(status == Some(0) && said.contains("10 executions: 10 successful"));
}

#[test]
fn another_user_can_reach_neither_the_probe_nor_the_shared_memory() {
    let (status, said) = with_mounts(
        "chmod 1777 tmp; chown 1234 out; as 1234 \"$K run -o out/a.kscope sleep 2\" & sleep 1
         as 4321 \"! cat tmp/*/libkernelscope_probe.so && ! ls tmp/* && ! $K top $(pgrep -u 1234 -x sleep)\"; wait",
    );
    assert!(
        status == Some(0)
            && said.contains("Permission denied")
            && said.contains("in no run of yours")
    );
}

#[test]
fn a_temporary_folder_that_is_noexec_or_full_says_what_to_set() {
    for options in ["noexec", "size=64k"] {
        let (status, said) =
            with_mounts(&format!("mount -t tmpfs -o {options} none tmp; $K run $APP"));
        assert!(status == Some(125) && said.contains("set TMPDIR to another folder"));
    }
}

#[test]
fn a_disk_that_fills_during_the_run_loses_no_profile() {
    let (status, said) = with_mounts(
        "mount -t tmpfs -o size=64k none out
         $K run -o out/a.kscope sh -c \"cat /dev/zero >out/full; $APP\"; $K report tmp/rescued-* --kernel spin; ls -A out",
    );
    assert!(
        status == Some(0)
            && said.contains("No space left")
            && said.contains("10 executions")
            && !said.contains(".kernelscope-")
    );
}
