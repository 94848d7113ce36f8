//! The commands as a user types them, with good input and bad.

mod support;

use std::fs;
use std::process::Command;

use serde_json::json;
use support::{Driver, KERNELSCOPE, Setting, assert_fails, program, succeed, text};

/// A folder with `demo.kscope` in it.
fn after_demo() -> Setting {
    let setting = Setting::new(Driver::Pocl);
    succeed(&mut setting.kernelscope(&["demo"]));
    setting
}

fn kernel_names(report: &support::Report) -> Vec<&str> {
    report.rows("kernels").iter().map(|row| row["kernel_name"].as_str().unwrap()).collect()
}

#[test]
fn a_report_can_be_filtered_sorted_cut_and_narrowed_to_one_kernel() {
    let setting = after_demo();
    let report = |options: &[&str]| setting.report(&[&["demo.kscope"], options].concat());
    assert_eq!(report(&[]).launches(), 300);
    assert_eq!(kernel_names(&report(&["--sort", "name"])), ["blur", "edges", "invert"]);
    assert_eq!(kernel_names(&report(&["--filter", "R", "--sort", "name"])), ["blur", "invert"]);
    assert_eq!(kernel_names(&report(&["--filter", "e*s"])), ["edges"]);
    assert_eq!(kernel_names(&report(&["--kernel", "inv"])), ["invert"]);
    assert_eq!(report(&["--top", "2"]).rows("memory").len(), 2);
    let by_p99 = report(&["--sort", "p99"]);
    let p99 = |row: &serde_json::Value| -support::number(&row["timing"]["p99_duration_ms"]);
    assert!(by_p99.rows("kernels").is_sorted_by_key(p99));

    let text_of = |options: &[&str]| {
        let mut command = setting.kernelscope(&["report", "demo.kscope"]);
        command.args(options);
        command
    };
    assert!(succeed(&mut text_of(&["--kernel", "blur"])).contains("512×512"));
    assert_fails(&mut text_of(&["--kernel", "sharpen"]), 2, "choose one of: ");
    assert_fails(&mut text_of(&["--kernel", "r"]), 2, "several kernels match");
    assert_fails(&mut text_of(&["-o", "demo.kscope"]), 2, "it is a profile");
    assert_fails(&mut text_of(&["demo.kscope"]), 2, "would count twice");
    succeed(&mut text_of(&["-o", "out.json"]));
    assert!(
        fs::read_to_string(setting.path("out.json")).unwrap().starts_with("{\n  \"schema\": 1,")
    );
}

#[test]
fn text_has_colour_only_on_a_terminal_without_no_color_and_fits_it() {
    let setting = after_demo();
    let on_terminal = |prefix: &str| {
        let line = format!("stty cols 50 rows 20; {prefix} {KERNELSCOPE} report demo.kscope");
        succeed(setting.command("script", &["-qec", &line, "/dev/null"]).env("TERM", "xterm"))
    };
    assert!(on_terminal("").contains("\x1b[1m"));
    let plain = on_terminal("NO_COLOR=1");
    assert!(!plain.contains('\x1b') && plain.contains("blur"));
    assert!(plain.lines().all(|line| line.chars().count() <= 50), "{plain}");
    assert!(!succeed(&mut setting.kernelscope(&["report", "demo.kscope"])).contains('\x1b'));
}

#[test]
fn an_odd_kernel_name_stays_text() {
    let run = Setting::new(Driver::Null).profile("commands", &["odd_name"]);
    assert_eq!(kernel_names(&run.report), ["a\"\\\n\x1b[2J\u{fffd}<b>"]);
    assert!(run.summary().contains("a\"\\\\n\\u{1b}[2J\u{fffd}<b>"));
}

#[test]
fn a_damaged_foreign_or_newer_file_gets_a_clear_error() {
    let setting = Setting::new(Driver::Null);
    setting.profile("launches", &["100"]);
    let good = fs::read(setting.path("run.kscope")).unwrap();
    let changed = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    let cases = [
        (Vec::new(), "it is empty"),
        (b"{\"schema\": 1}".to_vec(), "not a kernelscope profile"),
        (good[..10].to_vec(), "damaged or cut short"),
        (good[..good.len() - 1].to_vec(), "damaged or cut short"),
        (changed(200, !good[200]), "damaged or cut short"),
        (changed(8, 9), "format version 9"),
    ];
    for (bytes, message) in cases {
        fs::write(setting.path("bad.kscope"), bytes).unwrap();
        assert_fails(&mut setting.kernelscope(&["report", "run.kscope", "bad.kscope"]), 2, message);
    }
    assert_fails(&mut setting.kernelscope(&["report", "absent"]), 2, "cannot read absent");
}

#[test]
fn a_profile_that_cannot_be_written_is_found_out_before_the_program_starts() {
    let setting = Setting::new(Driver::Null);
    fs::write(setting.path("app.c"), "precious").unwrap();
    let cases = [
        ("absent/run.kscope", "its folder does not exist"),
        ("vendors", "it is a folder"),
        ("app.c", "it exists and is not a profile"),
        ("/proc/run.kscope", "cannot write /proc/run.kscope"),
        ("100%.kscope", "after % write r, p or h"),
    ];
    for (output, message) in cases {
        assert_fails(
            &mut setting.kernelscope(&["run", "-o", output, "touch", "ran"]),
            125,
            message,
        );
    }
    let mut without_tmp = setting.kernelscope(&["run", "touch", "ran"]);
    assert_fails(without_tmp.env("TMPDIR", "/absent"), 125, "set TMPDIR");
    assert_fails(
        &mut setting.kernelscope(&["run", "--tag", "plain", "touch", "ran"]),
        125,
        "KEY=VALUE",
    );
    assert!(!setting.path("ran").exists());
    assert_eq!(fs::read_to_string(setting.path("app.c")).unwrap(), "precious");
}

#[test]
fn a_profile_whose_folder_is_removed_during_the_run_is_rescued() {
    let setting = Setting::new(Driver::Null);
    fs::create_dir(setting.path("build")).unwrap();
    let script = r#"rm -r build; "$0" 10"#;
    succeed(
        setting
            .kernelscope(&["run", "-o", "build/run.kscope", "sh", "-c", script])
            .arg(program("launches")),
    );
    let rescued = fs::read_dir(setting.path("tmp")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(setting.report(&[rescued.to_str().unwrap()]).launches(), 10);
}

#[test]
fn a_program_that_cannot_start_leaves_earlier_profiles_alone() {
    let setting = Setting::new(Driver::Null);
    setting.profile("launches", &["10"]);
    assert_fails(&mut setting.profiling("absent", &[]), 127, "cannot run absent");
    assert_fails(&mut setting.profiling("./run.kscope", &[]), 126, "executable");
    assert_fails(&mut setting.kernelscope(&["run", "absent"]), 127, "PATH");
    assert_eq!(setting.report(&["run.kscope"]).launches(), 10);
    assert!(!setting.path("absent.kscope").exists());
}

#[test]
fn ranks_never_overwrite_each_other_and_merge_with_their_tags() {
    let setting = Setting::new(Driver::Null);
    for (rank, output) in [("0", "a.kscope"), ("1", "a.kscope"), ("2", "%r-%%.kscope")] {
        let mut run = setting.kernelscope(&["run", "-o", output, "--tag", "job=a=b", "--tag"]);
        run.arg(format!("rank={rank}")).arg(program("launches")).arg("10");
        succeed(run.env("OMPI_COMM_WORLD_RANK", rank).env("OMPI_COMM_WORLD_SIZE", "3"));
    }
    let report = setting.report(&["a.rank0.kscope", "a.rank1.kscope", "2-%.kscope"]);
    assert_eq!(report.kernel("spin")["total_executions"], 30);
    assert_has!(report["run"], { "run_count": 3, "tags": { "job": "a=b" } });
    assert_eq!(report["run"]["processes"][2]["rank"], json!(2));
}

#[test]
fn the_doctor_says_what_works_and_how_to_mend_the_rest() {
    let setting = Setting::new(Driver::Pocl);
    setting.install("stale", "/absent/libdriver.so".as_ref());
    let said = succeed(&mut setting.kernelscope(&["doctor"]));
    assert!(said.contains("10 of 10 test launches were timed"), "{said}");
    assert!(said.contains("stale.icd\n") && said.contains("/absent/libdriver.so"), "{said}");

    fs::remove_file(setting.path("vendors/driver.icd")).unwrap();
    let output = setting.kernelscope(&["doctor"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stdout).contains("apt install pocl-opencl-icd"));
}

#[test]
fn the_binary_needs_no_opencl_library_to_start() {
    assert!(!succeed(Command::new("ldd").arg(KERNELSCOPE)).contains("OpenCL"));
}

#[test]
fn an_option_or_a_name_that_does_not_fit_the_format_is_refused() {
    let setting = Setting::new(Driver::Null);
    succeed(&mut setting.kernelscope(&["run", "-o", "a", "true"]));
    for (words, status, message) in [
        ("run -o a.json true", 125, "kernelscope report app.kscope -o a.json"),
        ("report a -o b.kscope", 2, "a report is no profile"),
        ("report a --table scopes", 2, "add --format csv"),
        ("report a --top 1 -o a.pftrace", 2, "written whole"),
    ] {
        assert_fails(
            &mut setting.kernelscope(&words.split(' ').collect::<Vec<_>>()),
            status,
            message,
        );
    }
}

#[test]
fn a_report_replaces_only_a_report() {
    let setting = Setting::new(Driver::Null);
    succeed(&mut setting.many(&["--trace", "-o", "run.kscope"], &["named", "3", "k"]));
    let report = |options: &[&str]| {
        let mut command = setting.kernelscope(&["report", "run.kscope"]);
        command.args(options);
        command
    };
    let mut ways: Vec<_> =
        ["text", "json", "md", "html", "perfetto"].map(|format| vec!["--format", format]).into();
    ways.extend(
        ["kernels", "operations", "memory", "caches", "scopes", "findings"]
            .map(|table| vec!["--format", "csv", "--table", table]),
    );
    ways.extend([vec!["--kernel", "k"], vec!["--kernel", "k", "--format", "md"], vec![]]);
    ways.iter().for_each(|way| _ = succeed(report(way).args(["-o", "out"])));

    for (name, own) in [
        ("app.c", "int main() {}\n"),
        ("notes.md", "# Notes\n"),
        ("data.json", "{}"),
        ("log.txt", "\n./app\n1.00 s, exit code 0\n"),
        ("tests.txt", "Tests\n12 successful, 3 failed\n"),
        ("a.csv", "name,count\n"),
    ] {
        fs::write(setting.path(name), own).unwrap();
        assert_fails(
            &mut report(&["--format", "json", "-o", name]),
            2,
            "it exists and is not a report",
        );
        assert_eq!(fs::read_to_string(setting.path(name)).unwrap(), own);
    }
    assert_fails(
        &mut report(&["-o", "new.htlm"]),
        2,
        "cannot tell a format from the name new.htlm",
    );
    assert_eq!(succeed(&mut report(&["-o", "-"])), succeed(&mut report(&[])));
    assert!(!setting.path("-").exists() && !setting.path("new.htlm").exists());
}

#[test]
fn joined_profiles_are_refused_and_a_padded_one_is_read() {
    let setting = Setting::new(Driver::Null);
    setting.profile("launches", &["10"]);
    let profile = fs::read(setting.path("run.kscope")).unwrap();
    fs::write(setting.path("joined"), profile.repeat(2)).unwrap();
    assert_fails(&mut setting.kernelscope(&["report", "joined"]), 2, "holds several profiles");
    fs::write(setting.path("padded"), [&profile[..], b"\n\0\0"].concat()).unwrap();
    assert_eq!(setting.report(&["padded"]).launches(), 10);
}

#[test]
fn a_page_without_findings_says_why() {
    let page = |program: &str, arguments: &[&str], options: &[&str]| {
        let setting = Setting::new(Driver::Pocl);
        setting.profile(program, arguments);
        succeed(setting.kernelscope(&["report", "run.kscope", "--format", "html"]).args(options))
    };
    assert!(page("launches", &["10"], &[]).contains("Nothing stands out."));
    assert!(page("commands", &["nothing"], &[]).contains("there is nothing to judge"));
    assert!(
        page("faults", &["memory_growth"], &["--filter", "none"])
            .contains("The filter hides 1 finding.")
    );
}
