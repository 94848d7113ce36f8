//! `cache_worker fill|churn FOLDER`: another process that uses a cache.

use kernelscope::{CacheKey, KernelCache};

fn get(cache: &KernelCache, kernel: usize, bytes: usize) {
    let (key, binary) =
        (CacheKey::builder("test", format!("kernel {kernel}")).build(), vec![kernel as u8; bytes]);
    assert!(cache.get_or_compile(&key, || Ok::<_, ()>(binary.clone())).unwrap().binary() == binary);
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let settings = KernelCache::builder().directory(&arguments[2]);
    if arguments[1] == "fill" {
        let cache = settings.build();
        std::thread::scope(|threads| {
            (0..4).for_each(|_| {
                _ = threads.spawn(|| (0..50).for_each(|kernel| get(&cache, kernel, 10_000)))
            });
        });
    } else {
        // Too small for them all, so that it writes and evicts until it is killed.
        let cache = settings.memory_limit(0).disk_limit(1 << 20).build();
        println!();
        for turn in std::process::id() as usize.. {
            get(&cache, turn % 50, 100_000);
        }
    }
}
