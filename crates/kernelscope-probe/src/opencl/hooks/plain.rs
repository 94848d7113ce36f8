//! Calls that are timed and mean nothing more.

use crate::opencl::door::hooks;
use crate::opencl::ffi::*;

hooks! {
    0 clGetPlatformIDs(room: u32, platforms: Opaque, count: Opaque) -> Status = |call, real()| call.plain(real);
    1 clGetPlatformInfo(platform: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    2 clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: Opaque, count: Opaque) -> Status = |call, real()| call.plain(real);
    3 clGetDeviceInfo(device: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    19 clGetSupportedImageFormats(context: Handle, flags: u64, kind: u32, room: u32, formats: Opaque, count: Opaque) -> Status = |call, real()| call.plain(real);
    21 clGetImageInfo(image: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    22 clCreateSampler(context: Handle, normalized: u32, addressing: u32, filter: u32, status: Opaque) -> Handle = |call, real()| call.plain(real);
    23 clRetainSampler(sampler: Handle) -> Status = |call, real()| call.plain(real);
    24 clReleaseSampler(sampler: Handle) -> Status = |call, real()| call.plain(real);
    25 clGetSamplerInfo(sampler: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    40 clGetKernelWorkGroupInfo(kernel: Handle, device: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    46 clFlush(queue: Handle) -> Status = |call, real()| call.plain(real);
    64 clEnqueueBarrier(queue: Handle) -> Status = |call, real()| call.plain(real);
    84 clCreateUserEvent(context: Handle, status: Opaque) -> Handle = |call, real()| call.plain(real);
    85 clSetUserEventStatus(event: Handle, status: i32) -> Status = |call, real()| call.plain(real);
    93 clCreateSubDevices(device: Handle, properties: Opaque, room: u32, devices: Opaque, count: Opaque) -> Status = |call, real()| call.plain(real);
    94 clRetainDevice(device: Handle) -> Status = |call, real()| call.plain(real);
    95 clReleaseDevice(device: Handle) -> Status = |call, real()| call.plain(real);
    100 clUnloadPlatformCompiler(platform: Handle) -> Status = |call, real()| call.plain(real);
    125 clGetPipeInfo(pipe: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    133 clCreateSamplerWithProperties(context: Handle, properties: Opaque, status: Opaque) -> Handle = |call, real()| call.plain(real);
    140 clGetDeviceAndHostTimer(device: Handle, device_time: Opaque, host_time: Opaque) -> Status = |call, real()| call.plain(real);
    141 clGetHostTimer(device: Handle, host_time: Opaque) -> Status = |call, real()| call.plain(real);
    142 clGetKernelSubGroupInfo(kernel: Handle, device: Handle, name: u32, input_size: usize, input: Opaque, room: usize, value: Opaque, size: Opaque) -> Status = |call, real()| call.plain(real);
    143 clSetDefaultDeviceCommandQueue(context: Handle, device: Handle, queue: Handle) -> Status = |call, real()| call.plain(real);
    144 clSetProgramReleaseCallback(program: Handle, callback: Opaque, data: Opaque) -> Status = |call, real()| call.plain(real);
    148 clSetContextDestructorCallback(context: Handle, callback: Opaque, data: Opaque) -> Status = |call, real()| call.plain(real);
}
