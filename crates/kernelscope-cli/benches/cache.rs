//! A build and its first launch under a warm `--cache`, beside the driver with its own cache warm.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{Driver, Setting, program, succeed};

const ROUNDS: usize = 7;

fn main() {
    println!("{:<34}{:>21}{:>9}{:>24}", "ms", "build + first launch", "", "a later launch");
    println!(
        "{:<34}{:>11}{:>10}{:>9}{:>14}{:>10}",
        "", "driver", "--cache", "times", "driver", "--cache"
    );
    for driver in [Driver::Pocl, Driver::Intel] {
        let setting = Setting::new(driver);
        let (ours, its) = (setting.path("cache"), setting.path("pocl"));
        let setting = setting.with("KERNELSCOPE_CACHE_DIR", ours).with("POCL_CACHE_DIR", its);
        // The last has a work-group size that the stored binary has not seen.
        let cases = [
            ("small kernel", &["small"][..]),
            ("GEMM", &["gemm"]),
            ("new group size, more work", &["small", "16", "100"]),
        ];
        for (name, arguments) in cases {
            let bare = || setting.command(program("first_launch"), arguments);
            let cached = || {
                let mut command = setting.kernelscope(&["run", "--cache", "-o", "/dev/null"]);
                command.arg(program("first_launch")).args(arguments);
                command
            };
            let time = |mut command| -> Vec<f64> {
                succeed(&mut command)
                    .split_whitespace()
                    .map(|ns| ns.parse::<f64>().unwrap() / 1e6)
                    .collect()
            };
            let rounds: Vec<_> =
                (0..=ROUNDS).map(|_| [time(bare()), time(cached())].concat()).skip(1).collect();
            let [first, later, cached_first, cached_later] = [0, 1, 2, 3].map(|figure| {
                let mut values: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
                *values.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
            });
            let (name, times) = (format!("{driver:?}, {name}"), first / cached_first);
            println!(
                "{name:<34}{first:>11.1}{cached_first:>10.2}{times:>9.1}{later:>14.3}{cached_later:>10.3}"
            );
        }
    }
}
