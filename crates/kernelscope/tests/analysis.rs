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
    use super::*;

    /// On a busy machine the samples may cover too little of a kernel's duration to give a figure.
    fn sampled(times: u32, mut work: impl FnMut()) -> Report {
        let mut reports = (0..20).map(|_| repeat(times, &mut work));
        reports.find(|report| report.kernels.iter().all(|row| row.sampled_ms.is_some())).unwrap()
    }

    #[test]
    fn a_brief_kernel_between_long_stretches_of_other_work_is_sampled() {
        let report = sampled(400, || {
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
        let report = sampled(2000, || {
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
    fn sum(values: &[f32]) -> f32 {
        values.iter().sum()
    }

    #[test]
    fn a_serial_sum_is_scalar_and_a_finding() {
        let report = sampled(8000, || _ = black_box(sum(black_box(&[1.0; 100_000]))));
        assert_eq!(report.kernels[0].use_vectorization, Some(false), "{report}");
        assert!(
            report.findings.iter().any(|finding| finding.kind == FindingKind::ScalarKernel),
            "{report}"
        );
    }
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
