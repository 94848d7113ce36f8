//! A small image filter, and the least work that shows whether a device can be profiled.
#![allow(unsafe_code)]

use std::ptr;

use anyhow::{Result, anyhow, ensure};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::CHECK_LAUNCHES;

/// Each kernel reads one square image and writes another of the same size.
const SOURCE: &str = "
#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
#define SIDE ((int)get_global_size(0))
#define AT(x, y) from[clamp(y, 0, SIDE - 1) * SIDE + clamp(x, 0, SIDE - 1)]

kernel void blur(global const float *from, global float *to) {
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
            sum += AT(X + dx, Y + dy);
    to[Y * SIDE + X] = sum / 25;
}

kernel void edges(global const float *from, global float *to) {
    to[Y * SIDE + X] = fabs(AT(X + 1, Y) - AT(X - 1, Y)) + fabs(AT(X, Y + 1) - AT(X, Y - 1));
}

kernel void invert(global const float *from, global float *to) {
    to[Y * SIDE + X] = 1 - from[Y * SIDE + X];
}";

pub fn demo(device: &Device) -> Result<()> {
    filter(device, &["blur", "edges", "invert"], 512, 100).map(drop)
}

pub fn check(device: &Device) -> Result<()> {
    let image = filter(device, &["invert"], 64, CHECK_LAUNCHES)?;
    let expected = (0..image.len()).map(|index| 1.0 - pixel(index));
    ensure!(image.iter().copied().eq(expected), "it computes a wrong result");
    Ok(())
}

pub fn pixel(index: usize) -> f32 {
    (index % 17) as f32 / 16.0
}

/// Uploads an image, applies the kernels in turn and downloads the result, `frames` times.
fn filter(device: &Device, names: &[&str], side: usize, frames: u64) -> Result<Vec<f32>> {
    let context = Context::from_device(device)?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, SOURCE, "").map_err(|log| {
        anyhow!("cannot build a kernel: {}", log.lines().next().unwrap_or_default())
    })?;
    let kernels = names.iter().map(|name| Kernel::create(&program, name));
    let kernels = kernels.collect::<Result<Vec<_>, _>>()?;
    let input: Vec<_> = (0..side * side).map(pixel).collect();
    let mut output = vec![0.0; input.len()];
    // SAFETY: the buffers, both images and the launches all have `side` × `side` floats, each
    // kernel takes two such buffers, and the transfers block until they are done.
    unsafe {
        let create =
            || Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, input.len(), ptr::null_mut());
        let (mut from, mut to) = (create()?, create()?);
        for _ in 0..frames {
            kernelscope::scope!("frame");
            queue.enqueue_write_buffer(&mut from, CL_BLOCKING, 0, &input, &[])?;
            for kernel in &kernels {
                let mut launch = ExecuteKernel::new(kernel);
                launch.set_arg(&from).set_arg(&to).set_global_work_sizes(&[side, side]);
                launch.enqueue_nd_range(&queue)?;
                std::mem::swap(&mut from, &mut to);
            }
            queue.enqueue_read_buffer(&from, CL_BLOCKING, 0, &mut output, &[])?;
        }
    }
    Ok(output)
}
