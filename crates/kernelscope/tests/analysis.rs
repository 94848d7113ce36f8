//! What `#[kernel]` finds out by itself: the instructions that ran, and the buffers that it used.

use std::hint::black_box;
use std::time::Duration;

use kernelscope::{
    AccessPattern, FindingKind, FragmentationBasis, HostMemory, Pool, Report, TrackingAllocator,
    isolated, kernel,
};

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

fn repeat(times: u32, mut work: impl FnMut()) -> Report {
    isolated(|| (0..times).for_each(|_| work())).1
}

#[cfg(target_arch = "x86_64")]
mod widths {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn a_brief_kernel_between_long_stretches_of_other_work_is_sampled() {
        let report = repeat(400, || {
            sse(1_500_000);
            (0..10_000_000).for_each(|step| _ = black_box(step));
        });
        assert_eq!(report.kernels[0].vector_width, Some(128));
    }

    macro_rules! spin {
        ($name:ident, $instruction:literal) => {
            #[kernel]
            #[allow(unsafe_code)]
            fn $name(rounds: u64) {
                // SAFETY: it changes only the registers that it declares.
                unsafe { std::arch::asm!("2:", $instruction, "dec {0}", "jnz 2b", inout(reg) rounds => _, inout("xmm0") 0f32 => _) }
            }
        };
    }

    spin!(scalar, "addss xmm0, xmm0");
    spin!(sse, "addps xmm0, xmm0");
    spin!(avx, "vaddpd ymm0, ymm0, ymm0");

    #[test]
    fn one_loop_in_three_instruction_sets_has_three_widths() {
        // Uneven, or the loop could keep step with the timer, and one kernel get every sample.
        let mut rounds = (0..).map(|call: u64| 1 + call * call * 7919 % 600_011);
        let report = repeat(2000, || {
            [scalar, sse, avx].iter().for_each(|kernel| kernel(rounds.next().unwrap()))
        });
        let found = ["scalar", "sse", "avx"].map(|name| {
            let row = report.kernels.iter().find(|row| row.kernel_name.ends_with(name)).unwrap();
            (
                row.use_vectorization.unwrap(),
                row.vector_width.unwrap(),
                row.vectorization_factor.unwrap(),
            )
        });
        assert_eq!(found, [(false, 0, 1), (true, 128, 4), (true, 256, 4)]);
    }

    #[kernel]
    fn in_chunks(values: &mut [f32]) {
        values.par_chunks_mut(1 << 14).for_each(|chunk| running_sum(chunk));
    }

    #[kernel]
    fn in_rows(rows: usize, width: u32) -> f32 {
        (0..rows)
            .into_par_iter()
            .map(|row| {
                let mut sum = row as f32;
                for column in 0..width {
                    sum = sum * 0.5 + column as f32;
                }
                sum
            })
            .sum()
    }

    #[kernel]
    fn in_elements(values: &mut [f32]) {
        values.par_iter_mut().for_each(|value| *value += 1.0);
    }

    #[inline(always)]
    fn running_sum(values: &mut [f32]) {
        let mut sum = 0.0;
        for value in values {
            sum = sum * 0.5 + *value;
            *value = sum * 0.1;
        }
    }

    #[test]
    fn work_on_rayons_threads_is_sampled_or_the_report_says_why_not() {
        let mut values = vec![1.0; 1 << 20];
        for (name, work) in [
            ("in_chunks", in_chunks as fn(&mut [f32])),
            ("in_rows", |_| _ = black_box(in_rows(64, 1 << 14))),
            ("in_elements", in_elements),
        ] {
            let began = std::time::Instant::now();
            let ((), report) = isolated(|| {
                while began.elapsed() < Duration::from_secs(1) {
                    work(&mut values)
                }
            });
            let kernel = report.kernel(name).unwrap();
            match kernel.vectorization_unknown_because {
                Some(reason) => {
                    assert!(name == "in_elements" && reason.contains("par_chunks_mut"), "{report}")
                }
                None => assert_eq!(kernel.use_vectorization, Some(false)),
            }
        }
    }

    #[test]
    #[allow(unsafe_code)]
    fn a_small_signal_stack_and_a_wait_for_any_signal_are_unharmed() {
        let mut memory = vec![0x55u8; 1 << 16];
        let small = libc::stack_t {
            ss_sp: memory[1 << 15..].as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: 2048,
        };
        // SAFETY: the calls change only this thread's signal settings, and the stack is put back.
        unsafe {
            let (mut before, mut after, mut all) = std::mem::zeroed();
            assert_eq!(libc::sigaltstack(&small, &mut before), 0);
            assert_eq!(repeat(200, || sse(2_000_000)).kernels[0].vector_width, Some(128));
            libc::sigaltstack(&before, &mut after);
            assert!(after.ss_size == 2048 && memory.iter().all(|byte| *byte == 0x55));
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
            (0..50).for_each(|_| sse(2_000_000));
            assert_eq!(libc::sigtimedwait(&all, std::ptr::null_mut(), &std::mem::zeroed()), -1);
        }
    }

    #[test]
    #[allow(unsafe_code)]
    fn a_forked_child_samples_for_itself() {
        sse(1);
        // SAFETY: the child runs only kernels and a report, and then ends.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::_exit(
                    (repeat(200, || sse(2_000_000)).kernels[0].vector_width != Some(128)).into(),
                );
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
    }

    #[kernel]
    fn sum(values: &[f32]) -> f32 {
        values.iter().sum()
    }

    #[test]
    fn a_serial_sum_is_scalar_and_a_finding() {
        let report = repeat(8000, || _ = black_box(sum(black_box(&[1.0; 100_000]))));
        assert_eq!(report.kernels[0].use_vectorization, Some(false), "{report}");
        assert!(
            report.findings.iter().any(|finding| finding.kind == FindingKind::ScalarKernel),
            "{report}"
        );
    }
}

/// Runs the tests of `widths` again, under a filter that refuses `perf_event_open` as Docker's does.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
#[allow(unsafe_code)]
fn timers_find_the_same_widths() {
    use std::os::unix::process::CommandExt;

    use libc::*;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_perf_event_open as u32),
        step(BPF_RET, 0, SECCOMP_RET_ERRNO | EPERM as u32),
        step(BPF_RET, 0, SECCOMP_RET_ALLOW),
    ];
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    // SAFETY: the closure makes only two system calls, on memory of its own.
    unsafe {
        tests.arg("widths::").pre_exec(move || {
            let filter = sock_fprog { len: 4, filter: steps.as_mut_ptr() };
            let status = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                | prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
            if status == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        })
    };
    let output = tests.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[kernel]
fn nap() {
    std::thread::sleep(Duration::from_micros(100));
}

#[test]
fn a_kernel_that_does_not_compute_has_no_width() {
    assert_eq!(repeat(1000, nap).kernels[0].use_vectorization, None);
}

#[kernel]
fn scratch(input: &[u8], pool: &Pool<HostMemory>) {
    pool.take(input.len()).unwrap().copy_from_slice(input);
    drop(black_box(Box::new(0u8)));
}

#[test]
fn a_pools_figures_reach_the_memory_analysis() {
    let ((), report) = isolated(|| {
        let pool = Pool::new(HostMemory::new(), 1 << 20);
        (0..10).for_each(|_| scratch(&[0; 100_000], &pool));
    });
    let (memory, class) = (&report.memory[0], 102_400);
    assert_eq!(memory.pooling_effectiveness_score, Some(9.0 / 20.0));
    assert_eq!(memory.allocation_overhead_percentage, Some(2.4));
    assert_eq!(memory.fragmentation_score, Some(2400.0 / class as f64));
    assert_eq!(memory.fragmentation_basis, Some(FragmentationBasis::Measured));
    assert_eq!(memory.recommended_memory_allocation, Some(2 * class));
    assert_eq!(
        memory.access_patterns,
        Some(vec![AccessPattern::ReadOnlyInput, AccessPattern::FreshEachLaunch])
    );
}

#[kernel]
fn with_scratch(bytes: usize, pool: Option<&Pool<HostMemory>>) {
    match pool {
        Some(pool) => drop(black_box(pool.take(bytes))),
        None => drop(black_box(Vec::<u8>::with_capacity(bytes))),
    }
}

#[kernel]
fn produce(bytes: usize) -> Vec<u8> {
    Vec::with_capacity(bytes)
}

#[test]
fn a_large_scratch_buffer_in_each_call_is_churn_unless_it_is_pooled_or_returned() {
    const BYTES: usize = 64 << 20;
    let pool = Pool::new(HostMemory::new(), 2 * BYTES);
    let advice = |work: &dyn Fn()| repeat(20, work).memory[0].recommendations.concat();
    assert!(advice(&|| with_scratch(BYTES, None)).contains("in 20 of its calls (1.25 GiB in all)"));
    assert_eq!(advice(&|| with_scratch(BYTES, Some(&pool))), "");
    assert_eq!(advice(&|| drop(black_box(produce(BYTES)))), "");
}
