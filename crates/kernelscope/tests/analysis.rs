//! What `#[kernel]` finds out by itself: the instructions that ran, and the buffers that it used.

use std::hint::black_box;
use std::time::{Duration, Instant};

use kernelscope::{
    AccessPattern, FindingKind, FragmentationBasis, HostMemory, Pool, Report, TrackingAllocator,
    isolated, kernel,
};

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

fn repeat(mut work: impl FnMut()) -> Report {
    let began = Instant::now();
    let until_done = || {
        while began.elapsed() < Duration::from_millis(600) {
            work();
        }
    };
    isolated(until_done).1
}

#[cfg(target_arch = "x86_64")]
mod widths {
    use super::*;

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
        let report = repeat(|| [scalar, sse, avx].iter().for_each(|kernel| kernel(300_000)));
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
        let report = repeat(|| _ = black_box(sum(black_box(&[1.0; 100_000]))));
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
    assert_eq!(repeat(nap).kernels[0].use_vectorization, None);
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
