//! The pool, on a device of known size whose work ends when a test says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kernelscope::{HostMemory, Pool, PoolMemory, TrackingAllocator, isolated, kernel};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

const MIB: usize = 1 << 20;

#[derive(Default)]
struct Device {
    capacity: usize,
    used: Arc<AtomicUsize>,
    made: AtomicUsize,
    issued: AtomicUsize,
    ended: AtomicUsize,
}

struct Block {
    id: usize,
    bytes: usize,
    used: Arc<AtomicUsize>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

impl PoolMemory for Device {
    type Block = Block;
    type View = Block;
    type Fence = usize;
    type Error = &'static str;

    fn name(&self) -> &str {
        "device"
    }

    fn allocate(&self, bytes: usize) -> Result<Block, &'static str> {
        let bytes = bytes.checked_next_multiple_of(4096).ok_or("full")?;
        let fitting = |used: usize| used.checked_add(bytes).filter(|after| *after <= self.capacity);
        self.used.fetch_update(Relaxed, Relaxed, fitting).map_err(|_| "full")?;
        Ok(Block { id: self.made.fetch_add(1, Relaxed), bytes, used: self.used.clone() })
    }

    fn view(block: &Block, _: usize) -> &Block {
        block
    }

    fn view_mut(block: &mut Block, _: usize) -> &mut Block {
        block
    }

    fn fence(&self) -> Option<usize> {
        Some(self.issued.load(Relaxed))
    }

    fn has_passed(&self, fence: &usize) -> bool {
        *fence <= self.ended.load(Relaxed)
    }
}

fn pool(capacity: usize, limit: usize) -> Pool<Device> {
    Pool::new(Device { capacity, ..Device::default() }, limit)
}

#[test]
fn nine_requests_just_over_a_tenth_of_the_device_all_fit() {
    let pool = pool(100 * MIB, usize::MAX);
    let mut buffers: Vec<_> = (0..9).map(|_| pool.take(10 * MIB + 1).unwrap()).collect();
    buffers.pop();
    let figures = pool.statistics();
    let rounded = (10 * MIB + MIB / 2) as u64;
    assert_eq!(figures.requested_bytes, 8 * (10 * MIB as u64 + 1));
    assert_eq!(
        (figures.rounded_bytes, figures.idle_bytes, figures.peak_bytes),
        (8 * rounded, rounded, Some(9 * rounded))
    );
}

#[test]
fn an_idle_buffer_gives_way_to_the_limit_and_to_a_full_device() {
    for pool in [pool(usize::MAX, 100 * MIB), pool(100 * MIB, usize::MAX)] {
        drop(pool.take(50 * MIB).unwrap());
        let _larger = pool.take(75 * MIB).unwrap();
        assert_eq!(
            (pool.statistics().idle_bytes, pool.statistics().peak_bytes),
            (0, Some(76 << 20))
        );
    }
}

#[test]
fn a_request_fails_only_if_its_own_size_does_not_fit() {
    let pool = pool(101 * MIB, usize::MAX);
    assert_eq!(pool.take(101 * MIB).unwrap().bytes, 101 * MIB);
    assert!([102 * MIB, usize::MAX].iter().all(|bytes| pool.take(*bytes).is_err()));
    assert_eq!((pool.statistics().failures, pool.statistics().idle_bytes), (2, 0));
    assert!(Pool::new(HostMemory::new(), 0).take(usize::MAX).is_err());
}

#[test]
fn tiny_buffers_count_for_what_the_driver_spends_on_them() {
    let pool = pool(usize::MAX, MIB);
    drop((0..100_000).map(|_| pool.take(25).unwrap()).collect::<Vec<_>>());
    assert_eq!(pool.memory().used.load(Relaxed), MIB);
}

#[test]
fn host_memory_is_zeroed_aligned_and_part_of_a_kernels_memory() {
    #[kernel]
    fn scratch(pool: &Pool<HostMemory>) {
        pool.take(1000).unwrap().fill(7);
    }
    let ((), report) = isolated(|| {
        let pool = Pool::new(HostMemory::new(), MIB);
        for bytes in [0, 1, 65, 5000] {
            drop(std::hint::black_box(vec![0xffu8; bytes + 100]));
            let buffer = pool.take(bytes).unwrap();
            assert!(*buffer == vec![0; bytes] && buffer.as_ptr().addr().is_multiple_of(64));
        }
        (0..3).for_each(|_| scratch(&pool));
    });
    let memory = report.kernel_memory("scratch").unwrap();
    assert_eq!((memory.minimum_memory_usage, memory.peak_memory_usage), (Some(1000), Some(1000)));
    assert_eq!((report.pools[0].hits, report.pools[0].misses), (3, 4));
}

#[test]
fn threads_never_get_the_same_buffer() {
    let pool = Pool::new(HostMemory::new(), MIB);
    let work = |own: u8| {
        for _ in 0..20_000 {
            let mut buffer = pool.take(256).unwrap();
            buffer.fill(own);
            std::hint::black_box(&mut buffer);
            assert!(buffer.iter().all(|byte| *byte == own));
        }
    };
    std::thread::scope(|threads| (0..4).for_each(|own| _ = threads.spawn(move || work(own))));
    assert_eq!(pool.statistics().hits + pool.statistics().misses, 80_000);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn figures_match_the_device_and_nothing_in_use_is_lent(steps in prop::collection::vec((0..6, 0..5usize), 0..200)) {
        const LIMIT: usize = 200_000;
        let pool = pool(400_000, LIMIT);
        let (device, mut held, mut last_use) = (pool.memory(), Vec::new(), std::collections::HashMap::new());
        for (action, number) in steps {
            match action {
                0 | 1 => if let Ok(buffer) = pool.take([1, 4097, 20_000, 20_001, 90_000][number]) {
                    prop_assert!(last_use.get(&buffer.id).is_none_or(|work| device.has_passed(work)));
                    prop_assert!(buffer.bytes >= buffer.requested_bytes());
                    last_use.insert(buffer.id, device.issued.fetch_add(1, Relaxed) + 1);
                    held.push(buffer);
                },
                2 | 3 if !held.is_empty() => drop(held.swap_remove(number % held.len())),
                4 => device.ended.store(device.issued.load(Relaxed), Relaxed),
                _ => pool.trim(number * 50_000),
            }
            let figures = pool.statistics();
            prop_assert_eq!(figures.rounded_bytes + figures.idle_bytes, device.used.load(Relaxed) as u64);
            prop_assert_eq!(figures.requested_bytes, held.iter().map(|buffer| buffer.requested_bytes() as u64).sum::<u64>());
            prop_assert!(figures.idle_bytes == 0 || figures.rounded_bytes + figures.idle_bytes <= LIMIT as u64);
        }
    }
}
