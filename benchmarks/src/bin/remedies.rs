//! The cache's hits beside moka's, and the pool beside the driver.

use std::hint::black_box;
use std::sync::Arc;

use kernelscope::opencl::OpenClMemory;
use kernelscope::{CacheKey, Compiled, HostMemory, KernelCache, Pool};
use kernelscope_benchmarks::side_by_side;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};

fn key(kernel: usize) -> CacheKey {
    CacheKey::builder("opencl", format!("kernel {kernel}")).build()
}

fn filled(cache: KernelCache, entries: usize) -> KernelCache {
    (0..entries)
        .for_each(|kernel| _ = cache.get_or_compile(&key(kernel), || Ok::<_, ()>(vec![1; 2000])));
    cache
}

/// A function that hits each of 50 entries in turn.
fn hits(cache: &KernelCache) -> impl FnMut() {
    let keys: Vec<_> = (0..50).map(key).collect();
    let mut turns = (0..50).cycle();
    move || {
        _ = black_box(
            cache.get_or_compile(&keys[turns.next().unwrap()], || Err::<Compiled, _>(())).unwrap(),
        )
    }
}

fn caches() {
    let ours = filled(KernelCache::builder().memory_only().build(), 50);
    let moka = moka::sync::Cache::<[u8; 32], Arc<[u8]>>::new(1000);
    (0..50).for_each(|kernel| moka.insert([kernel; 32], vec![1; 2000].into()));
    let mut turns = (0..50).cycle();
    let mut moka_hits = || _ = black_box(moka.get(&[turns.next().unwrap(); 32]).unwrap());
    let [ours, moka] = side_by_side(100_000, [&mut hits(&ours), &mut moka_hits]);
    println!("a memory hit takes {ours:.0} ns, and moka's {moka:.0} ns: {:.2} of it", ours / moka);

    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let on_disk = |folder: usize, entries| {
        filled(
            KernelCache::builder().directory(folders[folder].path()).memory_limit(0).build(),
            entries,
        )
    };
    let (few, many) = (on_disk(0, 50), on_disk(1, 50_000));
    let [few, many] = side_by_side(1000, [&mut hits(&few), &mut hits(&many)]).map(|ns| ns / 1e3);
    println!("a disk hit takes {few:.1} µs among 50 entries, and {many:.1} µs among 50,000");
}

fn pools() {
    let host = Pool::new(HostMemory::new(), 1 << 30);
    let [ns] = side_by_side(200_000, [&mut || drop(black_box(host.take(black_box(100_000))))]);
    println!("taking and returning a pooled buffer takes {ns:.1} ns");

    const BYTES: usize = 64 << 20;
    let device = Device::new(get_all_devices(CL_DEVICE_TYPE_ALL).unwrap()[0]);
    let context = Arc::new(Context::from_device(&device).unwrap());
    let queue = Arc::new(CommandQueue::create_default(&context, 0).unwrap());
    let pool = Pool::new(OpenClMemory::<[u32; 4]>::new(context.clone(), [queue.clone()]), 1 << 30);
    let fill = |buffer: &mut Buffer<[u32; 4]>| {
        // SAFETY: the fill is within the buffer.
        unsafe { queue.enqueue_fill_buffer(buffer, &[[1; 4]], 0, BYTES, &[]) }.unwrap();
        queue.finish().unwrap();
    };
    // SAFETY: there is no host pointer.
    let fresh =
        || unsafe { Buffer::create(&context, CL_MEM_READ_WRITE, BYTES / 16, std::ptr::null_mut()) };
    let [driver, pooled] = side_by_side(
        4,
        [&mut || fill(&mut fresh().unwrap()), &mut || fill(&mut pool.take(BYTES).unwrap())],
    );
    let (driver, pooled, name) = (driver / 1e6, pooled / 1e6, device.name().unwrap());
    println!(
        "allocating, filling and freeing 64 MiB on {name} takes {driver:.1} ms, and {pooled:.1} ms pooled: {:.1} times as fast",
        driver / pooled
    );
}

fn main() {
    caches();
    pools();
}
