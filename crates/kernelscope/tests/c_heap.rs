//! The C heap's fragmentation. It has a process to itself, because the heap is the process's.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use kernelscope::{FragmentationBasis, TrackingAllocator, kernel};

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

#[kernel]
fn count(blocks: &[Vec<u8>]) -> usize {
    blocks.len()
}

#[test]
fn a_heap_with_three_of_four_blocks_freed_is_three_quarters_fragmented() {
    let blocks: Vec<_> = (0..8000).map(|_| vec![1u8; 10_000]).collect();
    let kept: Vec<_> = blocks.into_iter().step_by(4).collect();
    assert_eq!(count(&kept), 2000);
    let memory = &kernelscope::report().memory[0];
    assert_eq!(memory.fragmentation_basis, Some(FragmentationBasis::Measured));
    assert!((0.7..0.76).contains(&memory.fragmentation_score.unwrap()), "{memory:?}");
}
