//! The cache and the pool for `opencl3`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use kernelscope::opencl::{OpenClMemory, build_program};
//! use kernelscope::{KernelCache, Pool};
//! use opencl3::{command_queue::CommandQueue, context::Context, device, kernel::Kernel};
//!
//! let device = device::Device::new(device::get_all_devices(device::CL_DEVICE_TYPE_ALL)?[0]);
//! let context = Arc::new(Context::from_device(&device)?);
//! let queue = Arc::new(CommandQueue::create_default(&context, 0)?);
//!
//! let cache = KernelCache::builder().memory_only().build();
//! let built = build_program(&cache, &context, "kernel void zero(global float *x) { *x = 0; }", "")?;
//! let kernel = Kernel::create(&built.program, "zero")?;
//!
//! let pool = Pool::new(OpenClMemory::<f32>::new(context, [queue]), 256 << 20);
//! let buffer = pool.take(1000 * size_of::<f32>())?;
//! unsafe { kernel.set_arg(0, &*buffer)? };
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{Device, get_device_data};
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::platform::Platform;
use opencl3::program::Program;

use crate::{Compiled, KernelCache, PoolMemory};

/// A program that is ready for its kernels to be made.
#[derive(Debug)]
pub struct Built {
    /// On a hit it comes from a binary, so it has no source to ask for.
    pub program: Program,
    /// The compiler's messages, also on a hit.
    pub log: String,
}

/// A build that failed.
#[derive(Debug)]
pub struct BuildError {
    /// What the driver returned.
    pub error: ClError,
    /// The compiler's messages.
    pub log: String,
}

impl std::fmt::Display for BuildError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "cannot build the OpenCL program: {}\n{}", self.error, self.log)
    }
}

impl std::error::Error for BuildError {}

impl From<ClError> for BuildError {
    fn from(error: ClError) -> Self {
        Self { error, log: String::new() }
    }
}

/// Builds `source` for all of the context's devices, through the cache.
pub fn build_program(
    cache: &KernelCache,
    context: &Context,
    source: &str,
    options: &str,
) -> Result<Built, BuildError> {
    let devices = context.devices();
    let version = Platform::new(Device::new(context.default_device()).platform()?).version()?;
    let device_info = |device, name| get_device_data(device, name).ok();
    let key =
        kernelscope_cache::opencl::key(source.as_bytes(), options, devices, &version, device_info);
    let section = |device: usize| format!("binary {device}");

    let load = |entry: &Compiled| {
        let binaries: Option<Vec<_>> =
            (0..devices.len()).map(|device| entry.section(&section(device))).collect();
        let program = Program::create_and_build_from_binary(context, &binaries?, options).ok()?;
        Some(Built { program, log: entry.log().into() })
    };
    let compile = || {
        let mut program = Program::create_from_source(context, source)?;
        let outcome = program.build(devices, options);
        let log = devices.iter().flat_map(|device| program.get_build_log(*device)).collect();
        match outcome {
            Ok(()) => Ok(Built { program, log }),
            Err(error) => Err(BuildError { error, log }),
        }
    };
    let fetch = |built: &Built| {
        let mut entry = Compiled::default().with_log(&built.log);
        let order = built.program.get_devices().ok()?;
        for (device, binary) in order.into_iter().zip(built.program.get_binaries().ok()?) {
            let index = devices.iter().position(|known| *known as isize == device)?;
            entry = entry
                .with_section(&section(index), Some(binary).filter(|binary| !binary.is_empty())?);
        }
        Some(entry)
    };
    cache.load_or_compile(&key.build(), load, compile, fetch)
}

/// The buffers of one context, for a [`Pool`](crate::Pool). Each is a `Buffer<T>` that kernels may
/// read and write, and may be longer than was asked for.
pub struct OpenClMemory<T = u8> {
    context: Arc<Context>,
    queues: Vec<Arc<CommandQueue>>,
    element: PhantomData<fn() -> T>,
}

impl<T> OpenClMemory<T> {
    /// `queues` must be all that use the pool's buffers: when one comes back, a marker on each of
    /// them shows when it is out of use. With no queue, none is lent twice.
    pub fn new(context: Arc<Context>, queues: impl IntoIterator<Item = Arc<CommandQueue>>) -> Self {
        Self { context, queues: queues.into_iter().collect(), element: PhantomData }
    }
}

impl<T> PoolMemory for OpenClMemory<T> {
    type Block = Buffer<T>;
    type View = Buffer<T>;
    type Fence = Vec<Event>;
    type Error = ClError;

    fn name(&self) -> &str {
        "opencl"
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer<T>, ClError> {
        let count = bytes.min(isize::MAX as usize).div_ceil(size_of::<T>().max(1));
        // SAFETY: there is no host pointer to keep valid.
        unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, count, std::ptr::null_mut()) }
    }

    fn view(block: &Buffer<T>, _: usize) -> &Buffer<T> {
        block
    }

    fn view_mut(block: &mut Buffer<T>, _: usize) -> &mut Buffer<T> {
        block
    }

    fn fence(&self) -> Option<Vec<Event>> {
        let mark = |queue: &Arc<CommandQueue>| {
            // SAFETY: a marker with no wait list touches no memory.
            let marker = unsafe { queue.enqueue_marker_with_wait_list(&[]) }.ok()?;
            queue.flush().ok().map(|()| marker)
        };
        self.queues
            .iter()
            .map(mark)
            .collect::<Option<Vec<_>>>()
            .filter(|markers| !markers.is_empty())
    }

    /// A marker that failed may have been given up before the work in front of it ended.
    fn has_passed(&self, markers: &Vec<Event>) -> bool {
        markers.iter().all(|marker| {
            marker.command_execution_status().is_ok_and(|status| status.0 == CL_COMPLETE)
        })
    }

    fn wait(&self) {
        self.queues.iter().for_each(|queue| _ = queue.finish());
    }
}
