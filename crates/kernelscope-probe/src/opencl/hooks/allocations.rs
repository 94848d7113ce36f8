//! Making and freeing memory.

use kernelscope_wire::{Event, Role};

use super::events::{let_go_if, marker};
use crate::opencl::call::{Call, Outcome};
use crate::opencl::callbacks::{self, ObjectCallback};
use crate::opencl::door::hooks;
use crate::opencl::enqueue::Enqueue;
use crate::opencl::ffi::*;
use crate::opencl::memory::{Released, Side};
use crate::opencl::pending::Reach;
use crate::recorder::Recorder;

hooks! {
    14 clCreateBuffer(context: Handle, flags: u64, size: usize, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Buffer(size), status, real);
    146 clCreateBufferWithProperties(context: Handle, list: In<u64>, flags: u64, size: usize, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Buffer(size).unless_imported(list), status, real);
    152 clCreateBufferWithPropertiesINTEL(context: Handle, list: In<u64>, flags: u64, size: usize, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Buffer(size).unless_imported(list), status, real);
    153 clCreateBufferNV(context: Handle, flags: u64, more_flags: u64, size: usize, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Buffer(size), status, real);
    82 clCreateSubBuffer(parent: Handle, flags: u64, kind: u32, region: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::View, status, real);
    15 clCreateImage2D(context: Handle, flags: u64, format: Opaque, width: usize, height: usize, pitch: usize, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Image, status, real);
    16 clCreateImage3D(
        context: Handle, flags: u64, format: Opaque, width: usize, height: usize, depth: usize,
        row_pitch: usize, slice_pitch: usize, host: Opaque, status: Out<Status>,
    ) -> Handle = |call, real(status)| create(call, Made::Image, status, real);
    96 clCreateImage(context: Handle, flags: u64, format: Opaque, layout: Opaque, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Image, status, real);
    147 clCreateImageWithProperties(context: Handle, list: In<u64>, flags: u64, format: Opaque, layout: Opaque, host: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Image.unless_imported(list), status, real);
    124 clCreatePipe(context: Handle, flags: u64, packet_size: u32, packets: u32, list: Opaque, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Foreign, status, real);
    66 clCreateFromGLBuffer(context: Handle, flags: u64, buffer: u32, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Foreign, status, real);
    69 clCreateFromGLRenderbuffer(context: Handle, flags: u64, buffer: u32, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Foreign, status, real);
    108 clCreateFromGLTexture(context: Handle, flags: u64, target: u32, level: i32, texture: u32, status: Out<Status>) -> Handle
        = |call, real(status)| create(call, Made::Foreign, status, real);
    17 clRetainMemObject(memory: Handle) -> Status
        = |call, real()| call.then(real, |recorder, _| recorder.process.opencl.memory.retain(memory));
    18 clReleaseMemObject(memory: Handle) -> Status
        = |call, real()| free(call, |recorder| release(recorder, memory), real);
    83 clSetMemObjectDestructorCallback(memory: Handle, callback: Option<ObjectCallback>, data: Opaque) -> Status
        = |call, real(callback, data)| call.then(
            || callbacks::wrap_destructor(callback, data, real),
            |recorder, _| recorder.process.opencl.memory.note_destructor(),
        );
    20 clGetMemObjectInfo(memory: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status
        = |call, real()| let_go_if(name == MEM_REFERENCE_COUNT, call, real);

    126 clSVMAlloc(context: Handle, flags: u64, size: usize, alignment: u32) -> usize
        = |call, real()| allocate(call, size, Side::Device, real);
    154 clHostMemAllocINTEL(context: Handle, list: Opaque, size: usize, alignment: u32, status: Opaque) -> usize
        = |call, real()| allocate(call, size, Side::Host, real);
    155 clDeviceMemAllocINTEL(context: Handle, device: Handle, list: Opaque, size: usize, alignment: u32, status: Opaque) -> usize
        = |call, real()| allocate(call, size, Side::Device, real);
    156 clSharedMemAllocINTEL(context: Handle, device: Handle, list: Opaque, size: usize, alignment: u32, status: Opaque) -> usize
        = |call, real()| allocate(call, size, Side::Device, real);
    127 clSVMFree(context: Handle, address: usize) -> ()
        = |call, real()| free_address(call, address, real);
    157 clMemFreeINTEL(context: Handle, address: usize) -> Status
        = |call, real()| free_address(call, address, real);
    158 clMemBlockingFreeINTEL(context: Handle, address: usize) -> Status = |call, real()| {
        let status = free_address(call, address, real);
        call.note(|recorder| recorder.sweep(Reach::Oldest));
        status
    };
    128 clEnqueueSVMFree(
        queue: Handle, count: u32, addresses: In<usize>, callback: Opaque, data: Opaque,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)| {
        let status = marker(call, Enqueue::new(queue, waits, wait_list, event), real);
        // With a callback, it is the program that frees them.
        if status == SUCCESS && callback == 0 {
            let (process, addresses) = (call.process(), addresses.slice(count as usize));
            call.note(|_| addresses.iter().for_each(|address| _ = process.opencl.memory.free(*address, process)));
        }
        status
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Made {
    /// With the size that was asked for.
    Buffer(usize),
    Image,
    View,
    /// Its contents can come and go unseen.
    Foreign,
}

impl Made {
    /// Properties are how another API's memory is brought in.
    fn unless_imported(self, properties: In<u64>) -> Self {
        if properties.is_null() { self } else { Self::Foreign }
    }
}

fn create(
    call: &Call,
    made: Made,
    status: Out<Status>,
    real: impl FnOnce(Out<Status>) -> Handle,
) -> Handle {
    let role = if made == Made::View { Role::Other } else { Role::Allocate };
    let timed = |status| {
        call.timed(
            role,
            || real(status),
            |Recorder { process, .. }, returned| {
                if let Some(handle) = returned.result.non_null() {
                    process.opencl.memory.created(
                        handle,
                        made == Made::Foreign,
                        returned.name,
                        call.driver,
                        process,
                    );
                }
            },
        )
    };
    let (handle, status) = status.or_own(timed, |handle| *handle == Handle::NULL);
    if OUT_OF_MEMORY.contains(&status)
        || (status == INVALID_BUFFER_SIZE && matches!(made, Made::Buffer(1..)))
    {
        call.note(|recorder| recorder.stream.send(Event::AllocationFailed {}));
    }
    handle
}

fn allocate(call: &Call, size: usize, side: Side, real: impl FnOnce() -> usize) -> usize {
    call.timed(
        if side == Side::Host { Role::Other } else { Role::Allocate },
        real,
        |recorder, returned| {
            if returned.result != 0 {
                recorder.process.opencl.memory.allocated(
                    returned.result,
                    size,
                    side,
                    returned.name,
                    recorder.process,
                );
            }
        },
    )
}

fn release(recorder: &mut Recorder, handle: Handle) -> bool {
    let memory = &recorder.process.opencl.memory;
    let released = memory.release(handle, recorder.process);
    // On some drivers an event keeps its buffers alive.
    if released != Released::NotYet && memory.has_destructors() {
        recorder.watch_all_queues();
    }
    released == Released::Allocation
}

/// `forget` notes the free, and says whether it ends an allocation.
fn free<R: Outcome>(
    call: &Call,
    forget: impl FnOnce(&mut Recorder) -> bool,
    real: impl FnOnce() -> R,
) -> R {
    let role = if call.note(forget) == Some(true) { Role::Free } else { Role::Other };
    call.timed(role, real, |_, _| {})
}

fn free_address<R: Outcome>(call: &Call, address: usize, real: impl FnOnce() -> R) -> R {
    free(call, |_| call.process().opencl.memory.free(address, call.process()), real)
}
