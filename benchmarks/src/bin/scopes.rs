//! What an empty scope costs. Each profiler runs in a process of its own, so that its background
//! threads and its memory count against it alone, and they take turns over several rounds.

use std::hint::black_box;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use kernelscope_benchmarks::{median, resident_mib};
use rustix::time::{ClockId, clock_gettime};

const SCOPES: u32 = 5_000_000;
const ROUNDS: usize = 5;
const PROFILERS: [&str; 8] = [
    "two clock reads",
    "kernelscope",
    "kernelscope, switched off",
    "locked hdrhistogram",
    "hotpath",
    "tracy-client (no percentiles)",
    "coarse-prof (no percentiles)",
    "puffin (no percentiles)",
];

fn cpu_ns() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Prints the time and the CPU time for each scope, and the MiB that were added.
fn measure(threads: u32, scope: impl Fn(u32) + Sync) {
    let (memory, cpu, began) = (resident_mib(), cpu_ns(), Instant::now());
    std::thread::scope(|all| {
        for _ in 0..threads {
            all.spawn(|| (0..SCOPES).for_each(|index| scope(black_box(index))));
        }
    });
    let wall = began.elapsed().as_nanos() as f64 / f64::from(SCOPES);
    let memory = resident_mib() - memory;
    // Until its background threads have caught up.
    loop {
        let before = cpu_ns();
        std::thread::sleep(Duration::from_millis(100));
        if cpu_ns() - before < 10e6 {
            break;
        }
    }
    println!("{wall} {} {memory}", (cpu_ns() - cpu) / f64::from(SCOPES * threads));
    std::process::exit(0);
}

fn run(profiler: usize, threads: u32) {
    match profiler {
        0 => {
            let clock = quanta::Clock::new();
            measure(threads, |_| _ = black_box(clock.raw().wrapping_sub(clock.raw())));
        }
        1 | 2 => {
            kernelscope::set_enabled(profiler == 1);
            measure(threads, |_| {
                kernelscope::scope!("empty");
            });
        }
        3 => {
            let histogram = Mutex::new(hdrhistogram::Histogram::<u64>::new(2).unwrap());
            measure(threads, |_| {
                let nanoseconds = Instant::now().elapsed().as_nanos() as u64;
                histogram.lock().unwrap().record(nanoseconds).unwrap();
            });
        }
        4 => {
            let _running = hotpath::HotpathGuardBuilder::new("main").build();
            measure(threads, |_| hotpath::measure_block!("empty", ()));
        }
        5 => {
            let _running = tracy_client::Client::start();
            measure(threads, |_| drop(tracy_client::span!("empty")));
        }
        6 => measure(threads, |_| {
            coarse_prof::profile!("empty");
        }),
        _ => {
            puffin::set_scopes_on(true);
            measure(threads, |index| {
                if index % 10_000 == 0 {
                    puffin::GlobalProfiler::lock().new_frame();
                }
                puffin::profile_scope!("empty");
            });
        }
    }
}

fn in_own_process(profiler: usize, threads: u32) -> Vec<f64> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([profiler.to_string(), threads.to_string()])
        .env("HOTPATH_METRICS_SERVER_OFF", "1");
    let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
    output.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
}

fn main() {
    if let [profiler, threads] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        return run(profiler.parse().unwrap(), threads.parse().unwrap());
    }
    let all = || {
        (0..PROFILERS.len()).map(|profiler| [1, 2].map(|threads| in_own_process(profiler, threads)))
    };
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(|_| all().collect()).collect();
    println!("{:<30}    time     CPU  2 threads  MiB added", "ns a scope");
    for (profiler, name) in PROFILERS.iter().enumerate() {
        let [time, cpu, two, memory] = [(0, 0), (0, 1), (1, 0), (0, 2)].map(|(run, figure)| {
            median(rounds.iter().map(|round| round[profiler][run][figure]).collect())
        });
        println!("{name:<30}{time:>8.1}{cpu:>8.1}{two:>11.1}{memory:>11.1}");
    }

    let scope = || drop(kernelscope::Timer::start("empty"));
    std::thread::spawn(scope).join().unwrap();
    let start = resident_mib();
    (0..100_000_000).for_each(|_| scope());
    println!("\n100M scopes add {:.1} MiB", resident_mib() - start);
    let start = resident_mib();
    (0..100_000).for_each(|_| std::thread::spawn(scope).join().unwrap());
    println!("100,000 short threads add {:.1} MiB", resident_mib() - start);
}
