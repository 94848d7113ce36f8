//! Occupancy, and the findings about GPUs, on the stand-in for CUDA's driver.

mod support;

use std::fmt::Write;

use support::cuda::Cuda;
use support::{Report, number};

fn kinds(report: &Report) -> Vec<&str> {
    report.rows("findings").iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
fn occupancy_is_that_of_nvidias_calculator_on_six_generations() {
    let mut random = fastrand::Rng::with_seed(1);
    for (capability, threads) in
        [(60, 2048), (70, 2048), (75, 1024), (80, 2048), (86, 1536), (90, 2048)]
    {
        let (mut lines, mut blocks) = (String::new(), Vec::new());
        for kernel in 0..200 {
            let block = *blocks.push_mut(random.u32(1..=[64, 256, 1024][kernel % 3]));
            let registers = random.u32(1..=(65536 / block.next_multiple_of(128) / 8 * 8).min(255));
            let shared = if random.bool() { 0 } else { random.u32(..48 << 10) };
            writeln!(lines, "k{kernel} 1000 {block} {shared} {registers} 0").unwrap();
        }
        let run = Cuda::V13.profile_listed(capability, &lines);
        assert_eq!(run.stdout().lines().count(), 200);
        for (kernel, (resident, block)) in run.stdout().lines().zip(blocks).enumerate() {
            let share = f64::from(resident.parse::<u32>().unwrap() * block) / f64::from(threads);
            let ours =
                number(&run.report.kernel(&format!("k{kernel}"))["variants"][0]["occupancy"]);
            assert_eq!(ours, share, "{capability}: {}", lines.lines().nth(kernel).unwrap());
        }
    }
}

#[test]
fn each_cause_is_named_with_its_figures_and_only_for_the_users_own_kernels() {
    let cases = [
        ("k 100000 32 0 32 0", "its blocks have only 32 threads"),
        ("k 100000 64 40960 32 0", "takes 40.0 KiB of shared memory"),
        ("k 100000 256 0 168 0", "each thread takes 168 registers"),
        ("k 8 256 0 32 0", "8 blocks on a device of 132 multiprocessors"),
        ("k 100000 256 0 32 272", "272 B for each thread in local memory"),
        ("k 100000 256 0 32 0", ""),
        // Tiles in shared memory and registers, and blocks that all fit at once.
        ("k 100000 128 32768 168 0", ""),
        ("k 100000 256 150000 128 0", ""),
        ("k 132 256 0 255 0", ""),
        ("nvjet_tst_128x256 8 256 0 168 272", ""),
        ("_ZN2at6native4fillIfEEvPT_ 8 32 0 32 0", ""),
    ];
    for (line, words) in cases {
        let report = Cuda::V13.profile_listed(90, line).report;
        let messages: Vec<_> =
            report.rows("findings").iter().map(|row| row["message"].to_string()).collect();
        assert_eq!(messages.len(), usize::from(!words.is_empty()), "{line}: {messages:?}");
        assert!(messages.concat().contains(words), "{messages:?}");
    }
}

#[test]
fn a_kernel_that_a_vendors_library_launches_is_that_librarys() {
    let setting = Cuda::V13.setting();
    let disguised = setting.path("libcufft.so.12");
    std::fs::copy(Cuda::V13.app(), &disguised).unwrap();
    let run = setting.try_profile(disguised, &["launches", "1"]);
    assert_has!(run.report["kernels"][0], { "library": "cuFFT" });
}

#[test]
fn equal_grids_vary_only_if_their_arguments_were_equal_too() {
    for (mode, expected) in [("0", true), ("1", false)] {
        let report = Cuda::V13.setting().try_profile(Cuda::V13.app(), &["uneven", mode]).report;
        assert_eq!(kinds(&report).contains(&"unstable_timing"), expected);
    }
}

#[test]
fn tiny_kernels_with_host_work_between_them_are_bound_by_the_host() {
    let run = Cuda::V13.profile("slow_host");
    assert_eq!(kinds(&run.report), ["host_bound"]);
    assert!(run.summary().contains("as a CUDA graph"));
    // 12 µs of work, less the kernel's 2.
    assert!(number(&run.report["findings"][0]["estimated_saving_ms"]) > 190.0);
}
