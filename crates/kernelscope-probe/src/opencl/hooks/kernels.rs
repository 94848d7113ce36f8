//! Making kernels, giving them arguments and launching them.

use kernelscope_wire::Event;

use super::programs::release_cached;
use super::twins::working;
use crate::opencl::call::Call;
use crate::opencl::command::Work;
use crate::opencl::device::Device;
use crate::opencl::door::hooks;
use crate::opencl::enqueue::Enqueue;
use crate::opencl::ffi::*;
use crate::opencl::kernel::{Kernel, Shape, local_size};
use crate::opencl::memory::{address_key, handle_key};
use crate::recorder::Recorder;

hooks! {
    34 clCreateKernel(program: Handle, name: Opaque, status: Opaque) -> Handle
        = |call, real(program)| call.then_always(
            || real(working(call, program)),
            |_, kernel| _ = Kernel::add(kernel, true, call.driver, call.process()),
        );
    35 clCreateKernelsInProgram(program: Handle, room: u32, kernels: Out<Handle>, count: Out<u32>) -> Status
        = |call, real(program, count)| create_all(call, room, kernels, count, |count| real(working(call, program), count));
    137 clCloneKernel(original: Handle, status: Opaque) -> Handle
        = |call, real()| call.then_always(real, |recorder, copy| {
            let objects = &recorder.process.opencl;
            if let Some(original) = objects.kernels.get(original) {
                objects.cached.as_ref().map(|cached| cached.kernel_made(copy, original.program));
                objects.kernels.insert(copy, original.duplicate());
            }
        });
    36 clRetainKernel(kernel: Handle) -> Status
        = |call, real()| call.then_always(real, |recorder, _| recorder.process.opencl.kernels.retain(kernel));
    37 clReleaseKernel(kernel: Handle) -> Status = |call, real()| {
        let is_last = call.process().opencl.kernels.release(kernel).is_some();
        release_cached(call, is_last.then_some(kernel), real)
    };

    38 clSetKernelArg(kernel: Handle, index: u32, size: usize, value: In<u8>) -> Status
        = |call, real()| call.counted(real, |recorder| {
            let argument = match size {
                _ if value.is_null() => local_size(size),
                8 => value.read_as(0).map_or(0, handle_key),
                _ => 0,
            };
            recorder.set_argument(kernel, index, argument);
        });
    134 clSetKernelArgSVMPointer(kernel: Handle, index: u32, address: usize) -> Status
        = |call, real()| call.counted(real, |recorder| recorder.set_argument(kernel, index, address_key(address)));
    150 clSetKernelArgMemPointerINTEL(kernel: Handle, index: u32, address: usize) -> Status
        = |call, real()| call.counted(real, |recorder| recorder.set_argument(kernel, index, address_key(address)));
    135 clSetKernelExecInfo(kernel: Handle, name: u32, size: usize, value: In<u8>) -> Status
        = |call, real()| call.counted(real, |recorder| set_exec_info(recorder, kernel, name, size, value));

    59 clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, dimensions: u32, offset: Opaque, global: In<usize>, local: In<usize>,
        waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)| {
        let shape = || Shape::new(global.slice(dimensions as usize), local.slice(dimensions as usize));
        launch(call, Enqueue::new(queue, waits, wait_list, event), kernel, shape, real)
    };
    60 clEnqueueTask(queue: Handle, kernel: Handle, waits: u32, wait_list: In<Handle>, event: Out<Handle>) -> Status
        = |call, real(event)| launch(call, Enqueue::new(queue, waits, wait_list, event), kernel, || Shape::new(&[1], &[1]), real);
    61 clEnqueueNativeKernel(
        queue: Handle, function: Opaque, arguments: Opaque, size: usize, count: u32, objects: In<Handle>,
        places: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)| launch_native(call, Enqueue::new(queue, waits, wait_list, event), count, objects, real);
}

fn create_all(
    call: &Call,
    room: u32,
    kernels: Out<Handle>,
    count: Out<u32>,
    real: impl FnOnce(Out<u32>) -> Status,
) -> Status {
    let (status, count) =
        count.or_own(|count| call.plain(|| real(count)), |status| *status == SUCCESS);
    call.thread.consult(|_| {
        for kernel in kernels.written().slice(count.min(room) as usize) {
            Kernel::add(*kernel, true, call.driver, call.process());
        }
    });
    status
}

fn set_exec_info(recorder: &mut Recorder, kernel: Handle, name: u32, size: usize, value: In<u8>) {
    if matches!(name, KERNEL_EXEC_INFO_SVM_PTRS | KERNEL_EXEC_INFO_USM_PTRS)
        && let Some(kernel) = recorder.process.opencl.kernels.get(kernel)
    {
        let addresses = (0..size / size_of::<usize>()).filter_map(|index| value.read_as(index));
        kernel.set_indirect(name, addresses.map(address_key).collect());
    }
}

/// `shape` is called only once the driver has found the sizes to be valid.
#[inline(always)]
fn launch(
    call: &Call,
    enqueue: Enqueue,
    kernel: Handle,
    shape: impl FnOnce() -> Shape,
    real: impl FnOnce(Out<Handle>) -> Status,
) -> Status {
    enqueue.run(
        call,
        real,
        #[inline(always)]
        |recorder, device, at| {
            Some(Work::Kernel { site: recorder.launch(kernel, shape(), device, call.driver, at)? })
        },
        |recorder, at| refuse(call, recorder, enqueue.queue, kernel, "(invalid kernel)", at),
    )
}

/// The handles of a refused call may be invalid, so the driver is not asked about them.
#[cold]
fn refuse(
    call: &Call,
    recorder: &mut Recorder,
    queue: Handle,
    kernel: Handle,
    fallback: &str,
    at: u64,
) {
    let (process, objects) = (call.process(), &call.process().opencl);
    let device = objects.queues.get(queue).map(|queue| queue.device);
    let device = device.unwrap_or_else(|| Device::of(Handle::NULL, call.driver, process));
    let family = objects.kernels.get(kernel).map(|kernel| kernel.family());
    let family = family.unwrap_or_else(|| objects.families.get(None, fallback.into()));
    let site = family.site(Handle::NULL, Shape::default(), device, call.driver, process);
    recorder.stream.send(Event::Refused { site, at });
}

/// Launches work that has no kernel object. `accepted` gets its site, and says what it is.
pub fn launch_named(
    call: &Call,
    enqueue: Enqueue,
    name: &str,
    real: impl FnOnce(Out<Handle>) -> Status,
    accepted: impl FnOnce(&mut Recorder, u32, u64) -> Work,
) -> Status {
    let process = call.process();
    let accepted = |recorder: &mut Recorder, device: Device, at| {
        let family = process.opencl.families.get(None, name.into());
        let site = family.site(Handle::NULL, Shape::default(), device, call.driver, process);
        Some(accepted(recorder, site, at))
    };
    enqueue.run(call, real, accepted, |recorder, at| {
        refuse(call, recorder, enqueue.queue, Handle::NULL, name, at)
    })
}

fn launch_native(
    call: &Call,
    enqueue: Enqueue,
    count: u32,
    objects: In<Handle>,
    real: impl FnOnce(Out<Handle>) -> Status,
) -> Status {
    launch_named(call, enqueue, "(native kernel)", real, |recorder, site, at| {
        let keys: Vec<_> =
            objects.slice(count as usize).iter().map(|object| handle_key(object.0)).collect();
        recorder.stream.send(Event::Launch { site, at, memory: Some(&keys) });
        Work::Kernel { site }
    })
}
