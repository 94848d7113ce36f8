//! What profiling costs, beside Intel's `cliloader` if that is on PATH.
//!
//! A real driver's noise would hide the cost, so the program runs on a null driver. All tools take
//! turns within each round, and each figure is a median over the rounds, less that of a bare run.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::time::Instant;

use support::{Driver, Setting, peak_memory, program, succeed};

const ROUNDS: usize = 9;
const LAUNCHES: u64 = 2_000_000;

/// A name, and then `launches.c`'s arguments after the count.
const WORKLOADS: [(&str, [&str; 3]); 4] = [
    ("clFinish every 1,000", ["1000", "0", "1"]),
    ("clFinish after each", ["1", "0", "1"]),
    ("four clSetKernelArg", ["1000", "4", "1"]),
    ("two threads", ["1000", "0", "2"]),
];

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Bare,
    Kernelscope,
    Cliloader,
}

impl Tool {
    fn command(self, setting: &Setting, arguments: &[&str]) -> Command {
        let launches = program("launches");
        let mut command = match self {
            Self::Bare => setting.command(&launches, arguments),
            Self::Kernelscope => setting.profiling(&launches, arguments),
            Self::Cliloader => {
                let mut command = setting.command("cliloader", &["-d", "-h"]);
                command.arg(&launches).args(arguments).env("HOME", setting.folder.path());
                command
            }
        };
        command.stderr(Stdio::null());
        command
    }
}

/// In nanoseconds.
struct Cost {
    /// The program's launch loop, by its own clock.
    looping: f64,
    /// Of all processes, from start to exit.
    cpu: f64,
    whole: f64,
}

fn children_cpu_ns() -> f64 {
    #[allow(unsafe_code)]
    // SAFETY: all zeroes is a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|t| t.tv_sec as f64 * 1e9 + t.tv_usec as f64 * 1e3)
        .iter()
        .sum()
}

fn measure(tool: Tool, setting: &Setting, arguments: &[&str], launches: u64) -> Cost {
    let mut command = tool.command(setting, arguments);
    let (cpu, began) = (children_cpu_ns(), Instant::now());
    let looping = succeed(&mut command).trim().parse().unwrap();
    let cost =
        Cost { looping, whole: began.elapsed().as_nanos() as f64, cpu: children_cpu_ns() - cpu };
    if tool == Tool::Kernelscope {
        let report = setting.report(&["run.kscope"]);
        report.assert_nothing_lost();
        assert_eq!(report.launches(), launches);
    }
    cost
}

/// For each tool after the first, what it adds to that one.
fn added(tools: &[Tool], setting: &Setting, arguments: &[&str], launches: u64) -> Vec<Cost> {
    let round = |_| tools.iter().map(|tool| measure(*tool, setting, arguments, launches)).collect();
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(round).collect();
    let median = |tool: usize, part: fn(&Cost) -> f64| {
        let mut values: Vec<_> = rounds.iter().map(|round| part(&round[tool])).collect();
        *values.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    let over_bare = |tool, part| median(tool, part) - median(0, part);
    (1..tools.len())
        .map(|tool| Cost {
            looping: over_bare(tool, |cost| cost.looping),
            cpu: over_bare(tool, |cost| cost.cpu),
            whole: over_bare(tool, |cost| cost.whole),
        })
        .collect()
}

fn launch_cost(tools: &[Tool], setting: &Setting) {
    println!("ns added to a launch, time / CPU   kernelscope   cliloader -d -h         ratio");
    for (name, workload) in WORKLOADS {
        let count = LAUNCHES.to_string();
        let launches = LAUNCHES * workload[2].parse::<u64>().unwrap();
        let costs = added(tools, setting, &[&[count.as_str()][..], &workload].concat(), launches);
        let cell = |cost: &Cost| {
            format!("{:.0} / {:.0}", cost.looping / launches as f64, cost.cpu / launches as f64)
        };
        let ours = &costs[0];
        let (theirs, ratio) = costs.get(1).map_or(("-".into(), "-".into()), |peer| {
            (cell(peer), format!("{:.2} / {:.2}", ours.looping / peer.looping, ours.cpu / peer.cpu))
        });
        println!("{name:<32}{:>14}{theirs:>18}{ratio:>14}", cell(ours));
    }
}

fn main() {
    let mut tools = vec![Tool::Bare, Tool::Kernelscope];
    tools.extend(which::which("cliloader").ok().map(|_| Tool::Cliloader));
    let setting = Setting::new(Driver::Null);
    launch_cost(&tools, &setting);

    let start_up = added(&tools[..2], &setting, &["1"], 1);
    println!("\nstart-up and finish add {:.1} ms", start_up[0].whole / 1e6);

    for (name, finish_every) in [("with", "1000"), ("without", "0")] {
        let peak = |tool: Tool| peak_memory(tool.command(&setting, &["20000000", finish_every]));
        let memory = peak(Tool::Kernelscope) - peak(Tool::Bare);
        setting.report(&["run.kscope"]).assert_nothing_lost();
        let size = setting.path("run.kscope").metadata().unwrap().len() as f64 / 1e3;
        println!("20M launches {name} synchronisation add {memory:.1} MiB, and leave {size:.1} KB");
    }
}
