//! The cache and the pool for `cudarc`. Compiling needs NVRTC, and no GPU.
//!
//! ```no_run
//! use cudarc::driver::CudaContext;
//! use kernelscope::cuda::{CudaMemory, compile_ptx};
//! use kernelscope::{KernelCache, Pool};
//!
//! let context = CudaContext::new(0)?;
//! let source = r#"extern "C" __global__ void zero(float *x) { *x = 0; }"#;
//! let built = compile_ptx(&KernelCache::new(), source, &["--gpu-architecture=compute_80"])?;
//! let module = context.load_module(built.ptx)?;
//!
//! let pool = Pool::new(CudaMemory::<f32>::new(context.default_stream(), []), 1 << 30);
//! let buffer = pool.take(1000 * size_of::<f32>())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DeviceRepr, DriverError, ValidAsZeroBits};
use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::{CompileError, Ptx, sys};

use crate::{CacheKey, Compiled, KernelCache, PoolMemory};

/// What NVRTC made of a source.
#[derive(Clone, Debug)]
pub struct Built {
    /// For `CudaContext::load_module`.
    pub ptx: Ptx,
    /// The compiler's messages, also on a hit.
    pub log: String,
}

/// Compiles `source` with NVRTC, through the cache. `options` are NVRTC's own, one in each string.
///
/// # Panics
/// Like `cudarc`, if NVRTC's library cannot be found.
pub fn compile_ptx(
    cache: &KernelCache,
    source: &str,
    options: &[&str],
) -> Result<Built, CompileError> {
    let key = CacheKey::builder("cuda", source).without_system_includes();
    let key = options.iter().fold(key, |key, option| key.option(option));
    let key = match compiler_identity() {
        Some(identity) => {
            key.compiler(identity).environment(kernelscope_cache::opencl::is_driver_setting)
        }
        None => key.uncacheable("NVRTC's version is unknown"),
    };
    let compiled = cache.get_or_compile(&key.build(), || compile(source, options))?;
    Ok(Built {
        ptx: Ptx::from_src(String::from_utf8_lossy(compiled.binary())),
        log: compiled.log().into(),
    })
}

/// NVRTC tells only two of its version's three numbers, so its file stands in for the third.
fn compiler_identity() -> Option<&'static str> {
    static IDENTITY: OnceLock<Option<String>> = OnceLock::new();
    let find = || {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to integers of ours.
        unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result().ok()?;
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        let file = std::fs::metadata(
            paths.find(|path| path.contains("/libnvrtc.so")).unwrap_or("/proc/self/exe"),
        )
        .ok()?;
        Some(format!("{major}.{minor} {} {:?}", file.len(), file.modified().ok()?))
    };
    IDENTITY.get_or_init(find).as_deref()
}

/// `cudarc`'s own function keeps the log of a failure only.
fn compile(source: &str, options: &[&str]) -> Result<Compiled, CompileError> {
    let invalid =
        CompileError::CreationError(NvrtcError(sys::nvrtcResult::NVRTC_ERROR_INVALID_INPUT));
    let source =
        CString::new(source).ok().filter(|_| !options.concat().contains('\0')).ok_or(invalid)?;
    let program = nvrtc::create_program(&source, None).map_err(CompileError::CreationError)?;
    let bytes = |text: Vec<c_char>| {
        text.into_iter().map(|c| c as u8).take_while(|c| *c != 0).collect::<Vec<_>>()
    };
    // SAFETY: the program was made just now, its source outlives it, and it is destroyed last.
    let (outcome, log, ptx) = unsafe {
        let outcome = nvrtc::compile_program(program, options);
        let (log, ptx) =
            (nvrtc::get_program_log(program).map(bytes), nvrtc::get_ptx(program).map(bytes));
        nvrtc::destroy_program(program).map_err(CompileError::DestroyError)?;
        (outcome, log.map_err(CompileError::GetLogError)?, ptx)
    };
    if let Err(nvrtc) = outcome {
        let options = options.iter().map(|option| (*option).into()).collect();
        return Err(CompileError::CompileError {
            nvrtc,
            options,
            log: CString::new(log).unwrap_or_default(),
        });
    }
    Ok(Compiled::new(ptx.map_err(CompileError::GetPtxError)?)
        .with_log(String::from_utf8_lossy(&log)))
}

/// The memory of one CUDA context, for a [`Pool`](crate::Pool). Each buffer is a `CudaSlice<T>`,
/// zeroed when it is new, and may be longer than was asked for.
pub struct CudaMemory<T = u8> {
    /// It allocates on the first.
    streams: Vec<Arc<CudaStream>>,
    element: PhantomData<fn() -> T>,
}

impl<T> CudaMemory<T> {
    /// `stream` and `others` must be all that use the pool's buffers: when one comes back, an event
    /// on each of them shows when it is out of use.
    pub fn new(stream: Arc<CudaStream>, others: impl IntoIterator<Item = Arc<CudaStream>>) -> Self {
        Self { streams: [stream].into_iter().chain(others).collect(), element: PhantomData }
    }
}

impl<T: DeviceRepr + ValidAsZeroBits> PoolMemory for CudaMemory<T> {
    type Block = CudaSlice<T>;
    type View = CudaSlice<T>;
    type Fence = Vec<CudaEvent>;
    type Error = DriverError;

    fn name(&self) -> &str {
        "cuda"
    }

    fn allocate(&self, bytes: usize) -> Result<CudaSlice<T>, DriverError> {
        self.streams[0].alloc_zeros(bytes.min(isize::MAX as usize).div_ceil(size_of::<T>().max(1)))
    }

    fn view(block: &CudaSlice<T>, _: usize) -> &CudaSlice<T> {
        block
    }

    fn view_mut(block: &mut CudaSlice<T>, _: usize) -> &mut CudaSlice<T> {
        block
    }

    fn fence(&self) -> Option<Vec<CudaEvent>> {
        self.streams.iter().map(|stream| stream.record_event(None).ok()).collect()
    }

    fn has_passed(&self, events: &Vec<CudaEvent>) -> bool {
        events.iter().all(CudaEvent::is_complete)
    }

    fn wait(&self) {
        self.streams.iter().for_each(|stream| _ = stream.synchronize());
    }
}
