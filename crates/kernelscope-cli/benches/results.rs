//! How fast each command and format is, how well `diff` tells change from noise, and what a
//! timeline costs beside `cliloader -d -cdt`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Instant;

use kernelscope_core::Profile;
use support::{Driver, Setting, median, program, succeed};

fn ms(command: &mut Command) -> f64 {
    median(5, || {
        let began = Instant::now();
        assert!(
            command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success(),
            "{command:?}"
        );
        began.elapsed().as_secs_f64() * 1e3
    })
}

fn commands() {
    let setting = Setting::new(Driver::Null);
    fs::write(setting.path("budget"), "[[kernel]]\npattern = '*'\np99_ms = 1").unwrap();
    let sizes = ["10", "10000", "100000"];
    for size in sizes {
        succeed(&mut setting.many(&["--trace", "-o", size], &["kernels", size, "10"]));
        setting.report(&[size, "--top", "0"]).assert_nothing_lost();
    }
    println!("{:<28}{:>9}{:>9}{:>9}", "ms, for so many kernels", sizes[0], sizes[1], sizes[2]);
    let formats = ["text", "json", "csv", "markdown", "html", "perfetto"]
        .map(|format| format!("report @ --format {format}"));
    for line in formats.iter().map(String::as_str).chain(["diff @ @", "check @ --budget budget"]) {
        let [small, large, huge] =
            sizes.map(|size| ms(setting.kernelscope(&[]).args(line.replace('@', size).split(' '))));
        println!("{:<28}{small:>9.0}{large:>9.0}{huge:>9.0}", line.replace(" @", ""));
    }
    let setting = Setting::new(Driver::Pocl).with("KERNELSCOPE_CACHE_DIR", "cache");
    for line in ["run -o /dev/null true", "cache stats", "completions bash", "doctor", "demo"] {
        println!("{line:<28}{:>9.0}", ms(setting.kernelscope(&[]).args(line.split(' '))));
    }
}

fn merging() {
    let setting = Setting::new(Driver::Null);
    succeed(&mut setting.many(&["-o", "one"], &["kernels", "100", "1000"]));
    let one = Profile::read(File::open(setting.path("one")).unwrap()).unwrap();
    for ranks in [100, 1000] {
        let folder = setting.path(&ranks.to_string());
        fs::create_dir(&folder).unwrap();
        for rank in 0..ranks {
            let mut profile = one.clone();
            let (mut key, totals) = profile.devices.pop_first().unwrap();
            (profile.runs[0].rank, key.rank, key.device.host) =
                (Some(rank), Some(rank), format!("node{rank}"));
            profile.devices.insert(key, totals);
            profile.save(&folder.join(format!("{rank}.kscope"))).unwrap();
        }
        let report = || setting.kernelscope(&["report", folder.to_str().unwrap()]);
        println!(
            "{ranks} ranks of 100 kernels merge in {:.0} ms and {:.0} MiB",
            ms(&mut report()),
            support::peak_memory(report())
        );
    }
}

fn verdicts() {
    let setting = Setting::new(Driver::Pocl);
    let alarms = |rounds: &str| {
        let is_raised = |_: &u32| {
            for (run, (side, rounds)) in
                (0..5).flat_map(|run| [(run, ("base", "20000")), (run, ("new", rounds))])
            {
                fs::create_dir_all(setting.path(side)).unwrap();
                succeed(
                    &mut setting
                        .many(&["-o", &format!("{side}/{run}.kscope")], &["steady", "40", rounds]),
                );
            }
            setting.kernelscope(&["diff", "base", "new"]).output().unwrap().status.code() == Some(1)
        };
        (0..20).filter(is_raised).count()
    };
    println!(
        "diff: {} false alarms in 20; a kernel made 25% slower is caught {} times in 20",
        alarms("20000"),
        alarms("25000")
    );
}

fn timeline() {
    const LAUNCHES: f64 = 1e6;
    let (setting, arguments) = (Setting::new(Driver::Null), ["1000000", "1000"]);
    let bare = ms(&mut setting.command(program("launches"), &arguments));
    let added = |command: &mut Command| {
        (ms(command.arg(program("launches")).args(arguments).env("HOME", setting.folder.path()))
            - bare)
            * 1e6
            / LAUNCHES
    };
    let bytes = |file: &str| setting.path(file).metadata().unwrap().len() as f64 / LAUNCHES;
    let ours = added(&mut setting.kernelscope(&["run", "--trace", "-o", "run.kscope"]));
    succeed(&mut setting.kernelscope(&["report", "run.kscope", "-o", "run.pftrace"]));
    println!(
        "--trace adds {ours:.0} ns and {:.1} bytes a launch; {:.1} bytes when exported",
        bytes("run.kscope"),
        bytes("run.pftrace")
    );
    if which::which("cliloader").is_ok() {
        let theirs = added(&mut setting.command("cliloader", &["-d", "-cdt"]));
        println!(
            "cliloader -d -cdt adds {theirs:.0} ns and {:.1} bytes",
            bytes("CLIntercept_Dump/launches/clintercept_trace.json")
        );
    }
}

fn main() {
    let parts: [(_, fn()); _] = [
        ("commands", commands),
        ("merging", merging),
        ("timeline", timeline),
        ("verdicts", verdicts),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
        .for_each(|(_, part)| part());
}
