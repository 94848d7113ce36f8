//! The cache's storage: its figures, its limits, and what other processes can do to it.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use kernelscope::{CacheKey, Compiled, KernelCache, KernelCacheStatistics, isolated};

const MIB: usize = 1 << 20;

fn cache_in(folder: &Path) -> KernelCache {
    KernelCache::builder().directory(folder).build()
}

fn key(kernel: usize) -> CacheKey {
    CacheKey::builder("test", format!("kernel {kernel}")).build()
}

/// Gets a kernel, checks it, and returns whether it had to be compiled.
fn compiles(cache: &KernelCache, kernel: usize, bytes: usize) -> bool {
    let (binary, mut compiled) = (vec![kernel as u8; bytes], false);
    let compile = || {
        compiled = true;
        Ok::<_, ()>(binary.clone())
    };
    assert!(cache.get_or_compile(&key(kernel), compile).unwrap().binary() == binary);
    compiled
}

fn row(cache: &KernelCache) -> KernelCacheStatistics {
    cache.statistics().remove(0)
}

fn reasons(pairs: &[(&str, u64)]) -> Option<BTreeMap<String, u64>> {
    Some(pairs.iter().map(|(reason, count)| ((*reason).into(), *count)).collect())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let inside = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    let all = fs::read_dir(folder).unwrap().flat_map(|entry| inside(entry.unwrap().path()));
    all.filter(|path| !path.ends_with("ledger")).collect()
}

/// `cargo test` builds it, as an example.
fn worker(task: &str, folder: &Path) -> Child {
    let path =
        std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/cache_worker");
    Command::new(path).arg(task).arg(folder).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn every_figure_is_exact_and_each_miss_has_its_reason() {
    let folder = tempfile::tempdir().unwrap();
    let build = |cache: &KernelCache, kernel_type, source, options| {
        let key = CacheKey::builder(kernel_type, source).name("A").options(options).build();
        let compile = || {
            thread::sleep(Duration::from_millis(20));
            Ok::<_, ()>(Compiled::new([0; 1000]).with_log("twelve bytes"))
        };
        assert_eq!(cache.get_or_compile(&key, compile).unwrap().log(), "twelve bytes");
    };
    let (_caches, report) = isolated(|| {
        let first = cache_in(folder.path());
        ["", "", "-DX"].into_iter().for_each(|options| build(&first, "opencl", "a", options));
        let restarted = cache_in(folder.path());
        build(&restarted, "opencl", "a", "");
        build(&restarted, "cuda", "a", "");
        build(&restarted, "cuda", "edited", "");
        let own = restarted.statistics().remove(1);
        assert_eq!(
            (own.disk_hits, own.cached_kernel_count, own.total_misses),
            (Some(1), Some(2), 2)
        );
        (first, restarted)
    });
    let [cuda, opencl] = &report.caches[..] else { panic!("{report}") };
    assert_eq!(
        (&*opencl.name, &*opencl.kernel_type, opencl.total_requests),
        ("kernelscope", "opencl", 4)
    );
    assert_eq!(
        (opencl.memory_hits, opencl.disk_hits, opencl.hit_rate),
        (Some(1), Some(1), Some(0.5))
    );
    assert_eq!(opencl.miss_reasons, reasons(&[("new", 1), ("options", 1)]));
    assert!(opencl.compile_time_ms >= 40.0 && opencl.time_saved_ms > Some(0.0));
    assert_eq!(cuda.miss_reasons, reasons(&[("new", 1), ("source", 1)]));
    assert_eq!((cuda.total_hits, cuda.total_misses, cuda.eviction_count), (2, 4, 0));
    assert_eq!(
        (cuda.memory_cache_entries, cuda.disk_cache_entries, cuda.memory_usage),
        (Some(2), Some(2), Some(2024))
    );
    let on_disk: u64 = files(folder.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert_eq!(cuda.total_cache_size, Some(2024 + on_disk / 2));
    assert_eq!(cuda.current_memory_usage_mb, Some(2024.0 / 1_048_576.0));
}

#[test]
fn threads_that_miss_together_compile_once() {
    let (cache, compiled) = (KernelCache::builder().memory_only().build(), AtomicU32::new(0));
    let compile = || {
        compiled.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(100));
        Ok::<_, ()>(vec![1])
    };
    thread::scope(|threads| {
        (0..8).for_each(|_| _ = threads.spawn(|| cache.get_or_compile(&key(0), compile)))
    });
    assert_eq!((compiled.into_inner(), row(&cache).cache_hits), (1, 7));
}

#[test]
fn a_failed_or_panicking_compile_leaves_no_entry_and_blocks_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path());
    assert_eq!(cache.get_or_compile(&key(0), || Err::<Compiled, _>("message")), Err("message"));
    let panics = || {
        cache.get_or_compile(&key(0), || -> Result<Compiled, ()> {
            std::panic::resume_unwind(Box::new(()))
        })
    };
    assert!(thread::scope(|threads| threads.spawn(panics).join()).is_err());
    assert!(files(folder.path()).is_empty() && compiles(&cache, 0, 10));
}

#[test]
fn a_damaged_entry_is_counted_and_replaced() {
    let folder = tempfile::tempdir().unwrap();
    compiles(&cache_in(folder.path()), 1, 200);
    let path = files(folder.path()).remove(0);
    assert_eq!(
        [&path, path.parent().unwrap()]
            .map(|at| at.metadata().unwrap().permissions().mode() & 0o777),
        [0o600, 0o700]
    );
    let good = fs::read(&path).unwrap();
    let flipped =
        (0..good.len()).map(|at| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat());
    for damaged in flipped.chain([Vec::new(), good[..100].to_vec(), [&good[..], b"\n"].concat()]) {
        fs::write(&path, damaged).unwrap();
        let cache = cache_in(folder.path());
        assert!(compiles(&cache, 1, 200) && !compiles(&cache_in(folder.path()), 1, 200));
        assert_eq!(row(&cache).miss_reasons, reasons(&[("corrupt", 1)]));
    }
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    assert!(compiles(&cache_in(folder.path()), 1, 200), "others could have written it");
}

#[test]
fn both_limits_hold_and_what_is_in_use_stays() {
    let folder = tempfile::tempdir().unwrap();
    let limited = || {
        KernelCache::builder()
            .directory(folder.path())
            .memory_limit(10 << 20)
            .disk_limit(10 << 20)
            .build()
    };
    let cache = limited();
    let held = cache.get_or_compile(&key(200), || Ok::<_, ()>(vec![7; MIB])).unwrap();
    for kernel in 0..100 {
        assert!(compiles(&cache, kernel, MIB) && !compiles(&cache, 0, MIB));
        let on_disk: u64 =
            files(folder.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(on_disk <= 10 << 20 && row(&cache).memory_usage <= Some(10 << 20));
    }
    let row = row(&cache);
    let kept = row.memory_cache_entries.unwrap() + row.disk_cache_entries.unwrap();
    assert_eq!((row.eviction_count, row.cached_kernel_count), (2 * 101 - kept, Some(10)));
    assert!([0, 99, 98, 97].iter().all(|kernel| !compiles(&limited(), *kernel, MIB)));
    assert!(held.binary() == vec![7; MIB]);
    assert!(
        compiles(&cache, 150, 11 * MIB) && !compiles(&cache, 99, MIB),
        "one too large displaces nothing"
    );
}

#[test]
fn eight_processes_of_four_threads_leave_fifty_whole_entries() {
    let folder = tempfile::tempdir().unwrap();
    let workers: Vec<_> = (0..8).map(|_| worker("fill", folder.path())).collect();
    workers.into_iter().for_each(|mut worker| assert!(worker.wait().unwrap().success()));
    assert_eq!(files(folder.path()).len(), 50);
    let (compiled, report) =
        isolated(|| (0..50).any(|kernel| compiles(&cache_in(folder.path()), kernel, 10_000)));
    assert_eq!((compiled, report.caches[0].disk_cache_entries), (false, Some(50)));
}

#[test]
fn two_hundred_kills_during_writes_leave_no_entry_that_reads_wrongly() {
    let folder = tempfile::tempdir().unwrap();
    let mut hits = 0;
    for round in 0..200 {
        let mut writer = worker("churn", folder.path());
        std::io::Read::read_exact(writer.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        thread::sleep(Duration::from_micros(round * 7919 % 3000));
        writer.kill().and_then(|()| writer.wait()).unwrap();
        let reader = cache_in(folder.path());
        for kernel in 0..50 {
            if let Ok(entry) = reader.get_or_compile(&key(kernel), || Err::<Compiled, _>(())) {
                assert!(entry.binary() == vec![kernel as u8; 100_000]);
                hits += 1;
            }
        }
        assert!(!row(&reader).miss_reasons.unwrap().contains_key("corrupt"));
    }
    assert!(hits > 200);
    let (_, report) = isolated(|| compiles(&cache_in(folder.path()), 50, 1));
    assert_eq!(report.caches[0].disk_cache_entries, Some(files(folder.path()).len() as u64));
}

#[test]
fn a_lock_that_is_never_released_costs_one_bounded_wait() {
    let folder = tempfile::tempdir().unwrap();
    compiles(&cache_in(folder.path()), 0, 10);
    let stuck = fs::File::open(folder.path().join("kernels-v1/ledger")).unwrap();
    stuck.lock().unwrap();
    let cache = cache_in(folder.path());
    assert!((1..500).all(|kernel| compiles(&cache, kernel, 10) && !compiles(&cache, kernel, 10)));
    assert!(!compiles(&cache, 0, 10));
}

#[test]
fn a_full_disk_leaves_the_memory_tier_and_no_part_of_an_entry() {
    let folder = tempfile::tempdir().unwrap();
    compiles(&cache_in(folder.path()), 0, 10);
    std::os::unix::fs::symlink("/dev/full", folder.path().join("kernels-v1/incoming")).unwrap();
    let cache = cache_in(folder.path());
    assert!(compiles(&cache, 1, 10) && !compiles(&cache, 1, 10));
    assert_eq!((files(folder.path()).len(), row(&cache).cached_kernel_count), (1, Some(2)));
}

#[test]
fn a_dropped_cache_holds_no_memory() {
    let folder = tempfile::tempdir().unwrap();
    let ((), report) =
        isolated(|| (0..5).for_each(|_| _ = compiles(&cache_in(folder.path()), 0, 10)));
    let row = &report.caches[0];
    assert_eq!(
        (row.cache_hits, row.memory_cache_entries, row.cached_kernel_count),
        (4, Some(0), Some(1))
    );
}

#[test]
fn a_hit_mends_the_ledger_that_a_killed_writer_left() {
    let folder = tempfile::tempdir().unwrap();
    compiles(&cache_in(folder.path()), 0, 10);
    let ledger = folder.path().join("kernels-v1/ledger");
    let whole = fs::read(&ledger).unwrap();
    fs::write(&ledger, "!").unwrap();
    assert!(!compiles(&cache_in(folder.path()), 0, 10));
    assert_eq!(fs::read(&ledger).unwrap(), whole);
}
