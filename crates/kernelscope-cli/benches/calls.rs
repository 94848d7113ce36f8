//! What is added to each kind of hooked call, beside `cliloader -d -h`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;

use support::{Driver, Setting, program, succeed};

/// The least of a few runs, for each kind.
fn nanoseconds(mut command: Command) -> Vec<(String, f64)> {
    let mut once = || {
        let row = |line: &str| {
            line.split_once('\t').map(|(ns, kind)| (kind.to_owned(), ns.parse().unwrap()))
        };
        succeed(&mut command).lines().filter_map(row).collect::<Vec<(_, f64)>>()
    };
    let least = |a: Vec<(_, f64)>, b: Vec<(_, f64)>| {
        a.into_iter().zip(b).map(|(a, b)| (a.0, a.1.min(b.1))).collect()
    };
    (0..7).map(|_| once()).reduce(least).unwrap()
}

fn main() {
    let (setting, calls) = (Setting::new(Driver::Null), program("calls"));
    let (bare, ours) =
        (nanoseconds(setting.command(&calls, &[])), nanoseconds(setting.profiling(&calls, &[])));
    setting.report(&["run.kscope"]).assert_nothing_lost();
    let mut peer = setting.command("cliloader", &["-d", "-h"]);
    peer.arg(&calls).env("HOME", setting.folder.path());
    let theirs = which::which("cliloader").ok().map(|_| nanoseconds(peer));
    println!("{:<44}{:>12}{:>11}{:>7}", "ns added", "kernelscope", "cliloader", "ratio");
    for (at, (kind, bare)) in bare.iter().enumerate() {
        let (ours, theirs) =
            (ours[at].1 - bare, theirs.as_ref().map_or(f64::NAN, |theirs| theirs[at].1 - bare));
        println!("{kind:<44}{ours:>12.0}{theirs:>11.0}{:>7.2}", ours / theirs);
    }
}
