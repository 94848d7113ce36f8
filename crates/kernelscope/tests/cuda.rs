//! The `cudarc` adapters. NVRTC is the real one, which `scripts/test` puts on the library path.

use std::fs;

use cudarc::driver::CudaContext;
use cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};
use kernelscope::cuda::{CudaMemory, compile_ptx};
use kernelscope::{KernelCache, Pool};

const SOURCE: &str = r#"
#include "value.h"
#ifndef __CUDACC_RTC__
#include <stdio.h>
#endif
extern "C" __global__ void set(int *out) { int unused; *out = VALUE; }"#;

#[test]
fn nvrtc_through_the_cache_gives_what_it_gives_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let include = format!("--include-path={}", folder.path().display());
    let spaced = format!("-I {} ", folder.path().display());
    let rounds = [(1111, 0), (1111, 1), (2222, 0)];
    for (include, (value, hits)) in
        [&include, &spaced].into_iter().flat_map(|i| rounds.map(|r| (i, r)))
    {
        fs::write(folder.path().join("value.h"), format!("#define VALUE {value}\n")).unwrap();
        let cache = KernelCache::builder().directory(folder.path().join("cache")).build();
        let built = compile_ptx(&cache, SOURCE, &[include]).unwrap();
        let options = CompileOptions { options: vec![include.clone()], ..Default::default() };
        assert_eq!(built.ptx.to_src(), compile_ptx_with_opts(SOURCE, options).unwrap().to_src());
        assert!(built.ptx.to_src().contains(&value.to_string()) && built.log.contains("unused"));
        let row = &cache.statistics()[0];
        assert_eq!((&*row.kernel_type, row.cache_hits), ("cuda", hits));
    }
    fs::remove_file(folder.path().join("value.h")).unwrap();
    let cache = KernelCache::builder().directory(folder.path().join("cache")).build();
    let Err(CompileError::CompileError { log, .. }) = compile_ptx(&cache, SOURCE, &[&include])
    else {
        panic!()
    };
    assert!(log.to_string_lossy().contains("value.h"));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_pool_lends_device_memory_again_once_its_streams_are_done() {
    let context = CudaContext::new(0).unwrap();
    let (stream, other) = (context.default_stream(), context.new_stream().unwrap());
    let pool = Pool::new(CudaMemory::<u32>::new(stream.clone(), [other.clone()]), 1 << 20);
    other.memcpy_htod(&[7; 1024], &mut *pool.take(4096).unwrap()).unwrap();
    context.synchronize().unwrap();
    assert_eq!(stream.clone_dtoh(&*pool.take(4096).unwrap()).unwrap(), [7; 1024]);
    assert_eq!((pool.statistics().hits, pool.statistics().misses), (1, 1));
}
