//! Reads, writes, copies, fills, maps and migrations.

use kernelscope_wire::Transfer::{self, *};
use kernelscope_wire::{Event, Touch};

use super::events::marker;
use crate::opencl::call::{Call, Outcome};
use crate::opencl::command::Work;
use crate::opencl::door::hooks;
use crate::opencl::driver::Query;
use crate::opencl::enqueue::Enqueue;
use crate::opencl::ffi::*;

/// How much a command moves.
#[derive(Clone, Copy)]
enum Size {
    Bytes(usize),
    /// Three lengths, the first in bytes.
    Rectangle(In<usize>),
    /// An image, and three lengths in pixels.
    Pixels(Handle, In<usize>),
    Unknown,
}

use Size::*;

/// What a command does to a range of one memory object.
fn part(memory: Handle, how: Touch, offset: usize, size: usize, host: Opaque) -> Event<'static> {
    Event::Touched {
        key: memory.0 as u64,
        how,
        offset: offset as u64,
        bytes: Some(size as u64),
        host: host as u64,
    }
}

/// The same for a rectangle or an image, which counts as all of it.
fn whole(memory: Handle, how: Touch, host: Opaque) -> Event<'static> {
    Event::Touched { key: memory.0 as u64, how, offset: 0, bytes: None, host: host as u64 }
}

hooks! {
    48 clEnqueueReadBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, size: usize, host: Opaque,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), DeviceToHost, Bytes(size),
            &[part(buffer, Touch::Download, offset, size, host)], real);
    49 clEnqueueWriteBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, size: usize, host: Opaque,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), HostToDevice, Bytes(size),
            &[part(buffer, Touch::Upload, offset, size, host)], real);
    50 clEnqueueCopyBuffer(
        queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), DeviceToDevice, Bytes(size),
            &[part(from, Touch::Read, from_offset, size, 0), part(to, Touch::Write, to_offset, size, 0)], real);
    102 clEnqueueFillBuffer(
        queue: Handle, buffer: Handle, pattern: Opaque, pattern_size: usize, offset: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Fill, Bytes(size),
            &[part(buffer, Touch::Write, offset, size, 0)], real);
    56 clEnqueueMapBuffer(
        queue: Handle, buffer: Handle, blocking: u32, flags: u64, offset: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>, status: Opaque,
    ) -> usize = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), Map, Bytes(size),
            &[part(buffer, Touch::Expose, offset, size, 0)], real);
    58 clEnqueueUnmapMemObject(
        queue: Handle, memory: Handle, mapped: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Unmap, Unknown, &[], real);
    104 clEnqueueMigrateMemObjects(
        queue: Handle, count: u32, objects: Opaque, flags: u64, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Migrate, Unknown, &[], real);

    86 clEnqueueReadBufferRect(
        queue: Handle, buffer: Handle, blocking: u32, origin: Opaque, host_origin: Opaque, region: In<usize>,
        row_pitch: usize, slice_pitch: usize, host_row_pitch: usize, host_slice_pitch: usize, host: Opaque,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), DeviceToHost, Rectangle(region),
            &[whole(buffer, Touch::Download, host)], real);
    87 clEnqueueWriteBufferRect(
        queue: Handle, buffer: Handle, blocking: u32, origin: Opaque, host_origin: Opaque, region: In<usize>,
        row_pitch: usize, slice_pitch: usize, host_row_pitch: usize, host_slice_pitch: usize, host: Opaque,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), HostToDevice, Rectangle(region),
            &[whole(buffer, Touch::Upload, host)], real);
    88 clEnqueueCopyBufferRect(
        queue: Handle, from: Handle, to: Handle, from_origin: Opaque, to_origin: Opaque, region: In<usize>,
        from_row_pitch: usize, from_slice_pitch: usize, to_row_pitch: usize, to_slice_pitch: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), DeviceToDevice, Rectangle(region),
            &[whole(from, Touch::Read, 0), whole(to, Touch::Write, 0)], real);

    51 clEnqueueReadImage(
        queue: Handle, image: Handle, blocking: u32, origin: Opaque, region: In<usize>, row_pitch: usize,
        slice_pitch: usize, host: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), DeviceToHost, Pixels(image, region),
            &[whole(image, Touch::Download, host)], real);
    52 clEnqueueWriteImage(
        queue: Handle, image: Handle, blocking: u32, origin: Opaque, region: In<usize>, row_pitch: usize,
        slice_pitch: usize, host: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), HostToDevice, Pixels(image, region),
            &[whole(image, Touch::Upload, host)], real);
    53 clEnqueueCopyImage(
        queue: Handle, image: Handle, to: Handle, from_origin: Opaque, to_origin: Opaque, region: In<usize>,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), DeviceToDevice, Pixels(image, region),
            &[whole(image, Touch::Read, 0), whole(to, Touch::Write, 0)], real);
    54 clEnqueueCopyImageToBuffer(
        queue: Handle, image: Handle, buffer: Handle, origin: Opaque, region: In<usize>, offset: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), DeviceToDevice, Pixels(image, region),
            &[whole(image, Touch::Read, 0), whole(buffer, Touch::Write, 0)], real);
    55 clEnqueueCopyBufferToImage(
        queue: Handle, buffer: Handle, image: Handle, offset: usize, origin: Opaque, region: In<usize>,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), DeviceToDevice, Pixels(image, region),
            &[whole(buffer, Touch::Read, 0), whole(image, Touch::Write, 0)], real);
    103 clEnqueueFillImage(
        queue: Handle, image: Handle, colour: Opaque, origin: Opaque, region: In<usize>,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Fill, Pixels(image, region),
            &[whole(image, Touch::Write, 0)], real);
    57 clEnqueueMapImage(
        queue: Handle, image: Handle, blocking: u32, flags: u64, origin: Opaque, region: In<usize>,
        row_pitch: Opaque, slice_pitch: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>, status: Opaque,
    ) -> usize = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), Map, Pixels(image, region),
            &[whole(image, Touch::Expose, 0)], real);

    129 clEnqueueSVMMemcpy(
        queue: Handle, blocking: u32, to: usize, from: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), direction(call, to, from), Bytes(size), &[], real);
    159 clEnqueueMemcpyINTEL(
        queue: Handle, blocking: u32, to: usize, from: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), direction(call, to, from), Bytes(size), &[], real);
    130 clEnqueueSVMMemFill(
        queue: Handle, address: usize, pattern: Opaque, pattern_size: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Fill, Bytes(size), &[], real);
    160 clEnqueueMemFillINTEL(
        queue: Handle, address: usize, pattern: Opaque, pattern_size: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Fill, Bytes(size), &[], real);
    161 clEnqueueMemsetINTEL(
        queue: Handle, address: usize, value: i32, size: usize, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Fill, Bytes(size), &[], real);
    131 clEnqueueSVMMap(
        queue: Handle, blocking: u32, flags: u64, address: usize, size: usize,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event).blocking(blocking), Map, Bytes(size), &[], real);
    132 clEnqueueSVMUnmap(
        queue: Handle, address: usize, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Unmap, Unknown, &[], real);
    139 clEnqueueSVMMigrateMem(
        queue: Handle, count: u32, addresses: Opaque, sizes: Opaque, flags: u64,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Migrate, Unknown, &[], real);
    162 clEnqueueMigrateMemINTEL(
        queue: Handle, address: usize, size: usize, flags: u64, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        transfer(call, Enqueue::new(queue, waits, wait_list, event), Migrate, Unknown, &[], real);
    163 clEnqueueMemAdviseINTEL(
        queue: Handle, address: usize, size: usize, advice: u32, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)| marker(call, Enqueue::new(queue, waits, wait_list, event), real);
}

fn direction(call: &Call, to: usize, from: usize) -> Transfer {
    call.process().opencl.memory.direction(to, from)
}

fn transfer<R: Outcome>(
    call: &Call,
    enqueue: Enqueue,
    kind: Transfer,
    size: Size,
    touches: &[Event],
    real: impl FnOnce(Out<Handle>) -> R,
) -> R {
    let volume = |region: In<usize>| region.slice(3).iter().copied().reduce(usize::saturating_mul);
    let bytes = || match size {
        Bytes(bytes) => Some(bytes),
        Rectangle(region) => volume(region),
        Pixels(image, region) => {
            volume(region)?.checked_mul(call.driver.value(Query::Image(image), IMAGE_ELEMENT_SIZE)?)
        }
        Unknown => None,
    };
    enqueue.run(
        call,
        real,
        |recorder, _, at| {
            recorder.stream.send(Event::TransferIssued { at });
            touches.iter().for_each(|touch| recorder.stream.send(*touch));
            Some(Work::Transfer { kind, bytes: bytes().map(|bytes| bytes as u64) })
        },
        |recorder, at| {
            recorder.stream.send(Event::TransferIssued { at });
            recorder.stream.send(Event::TransferFailed { at });
        },
    )
}
