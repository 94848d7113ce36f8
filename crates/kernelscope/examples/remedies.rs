//! The cache, the pool and `record_execution` on OpenCL, and all five statistics without the CLI.
//! Run it twice: the second time the program comes from the cache.
//!
//! `cargo run --release -p kernelscope --features opencl3 --example remedies`
#![allow(unsafe_code)]

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use kernelscope::opencl::{OpenClMemory, build_program};
use kernelscope::{
    KernelCache, Operation, Outcome, Pool, record_execution, record_operation, scope,
};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::event::Event;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::types::CL_BLOCKING;

const SOURCE: &str = "kernel void halve(global float *x) { x[get_global_id(0)] /= 2; }";

fn duration_of(event: &Event) -> Result<Duration, Box<dyn Error>> {
    event.wait()?;
    Ok(Duration::from_nanos(event.profiling_command_end()? - event.profiling_command_start()?))
}

fn main() -> Result<(), Box<dyn Error>> {
    let device =
        *get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or("there is no OpenCL device")?;
    let context = Arc::new(Context::from_device(&Device::new(device))?);
    let queue = Arc::new(CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?);
    let kernel = {
        scope!("build");
        Kernel::create(&build_program(&KernelCache::new(), &context, SOURCE, "")?.program, "halve")?
    };
    // Still full at exit, like many a program's.
    let pool = Box::leak(Box::new(Pool::new(
        OpenClMemory::<f32>::new(context, [queue.clone()]),
        64 << 20,
    )));

    for frame in 0..100 {
        scope!("frame");
        let pixels = vec![1.0; 250_000 + 1000 * (frame % 3)];
        let bytes = size_of_val(&*pixels);
        let mut buffer = pool.take(bytes)?;
        // SAFETY: the buffer has room for the pixels, the write blocks, and the kernel stays within them.
        let (upload, launch) = unsafe {
            let upload = queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, &pixels, &[])?;
            (
                upload,
                ExecuteKernel::new(&kernel)
                    .set_arg(&*buffer)
                    .set_global_work_size(pixels.len())
                    .enqueue_nd_range(&queue)?,
            )
        };
        record_operation(Operation::TransferHostToDevice, duration_of(&upload)?, bytes as u64);
        record_execution("halve", duration_of(&launch)?, Outcome::Success, bytes as u64);
    }
    queue.finish()?;
    print!("{}", kernelscope::report());
    Ok(())
}
