//! Each finding's estimated saving beside the measured one, and what sampling costs a busy kernel.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{Driver, Setting, median, number, program, succeed};

const ROUNDS: usize = 5;

fn main() {
    println!("{:<28}{:>11}{:>10}{:>7}", "ms saved", "estimated", "measured", "ratio");
    for driver in [Driver::Pocl, Driver::Intel] {
        let setting = Setting::new(driver);
        let bare = |arguments: &[&str]| {
            median(ROUNDS, || {
                succeed(&mut setting.command(program("faults"), arguments)).trim().parse().unwrap()
            })
        };
        let profile = |setting: &Setting, kind| {
            succeed(&mut setting.profiling(program("faults"), &[kind]));
            setting.report(&["run.kscope"])
        };
        for kind in
            ["repeated_build", "launch_bound", "unstable_timing", "buffer_churn", "scalar_kernel"]
        {
            let measured = bare(&[kind]) - bare(&[kind, "mended"]);
            let report = profile(&setting, kind);
            let finding = report.rows("findings").iter().find(|finding| finding["kind"] == kind);
            let estimated =
                finding.map_or(f64::NAN, |finding| number(&finding["estimated_saving_ms"]));
            println!(
                "{:<28}{estimated:>11.0}{measured:>10.0}{:>7.2}",
                format!("{driver:?}, {kind}"),
                estimated / measured
            );
        }
        let [on, off] = ["1", "0"].map(|switch| {
            let setting = Setting::new(driver).with("KERNELSCOPE_SAMPLING", switch);
            median(ROUNDS, || number(&profile(&setting, "scalar_kernel").kernel("serial")["timing"]["median_duration_ms"]))
        });
        println!("{driver:?}: sampling slows a busy kernel by {:.2}%", 100.0 * (on / off - 1.0));
    }
}
