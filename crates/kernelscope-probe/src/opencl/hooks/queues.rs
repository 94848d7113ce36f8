//! Making queues with profiling on, and keeping that from the program.

use std::sync::atomic::Ordering::Relaxed;

use kernelscope_wire::Role;

use super::events::let_go_if;
use crate::opencl::call::Call;
use crate::opencl::door::hooks;
use crate::opencl::driver::Query;
use crate::opencl::ffi::*;
use crate::opencl::pending::{Output, Reach};
use crate::opencl::queue::Queues;

hooks! {
    9 clCreateCommandQueue(context: Handle, device: Handle, flags: u64, status: Opaque) -> Handle
        = |call, real(flags)| create(call, flags, None, |forced| real(flags | forced));
    123 clCreateCommandQueueWithProperties(context: Handle, device: Handle, list: In<u64>, status: Opaque) -> Handle
        = |call, real(list)| create_from_list(call, list, real);
    149 clCreateCommandQueueWithPropertiesKHR(context: Handle, device: Handle, list: In<u64>, status: Opaque) -> Handle
        = |call, real(list)| create_from_list(call, list, real);
    10 clRetainCommandQueue(queue: Handle) -> Status
        = |call, real()| call.then(real, |recorder, _| recorder.process.opencl.queues.retain(queue));
    11 clReleaseCommandQueue(queue: Handle) -> Status
        = |call, real()| release(call, queue, real);
    12 clGetCommandQueueInfo(queue: Handle, name: u32, room: usize, value: Out<u8>, size: Out<usize>) -> Status
        = |call, real(room, value, size)| info(call, queue, name, room, value, size, real);
    13 clSetCommandQueueProperty(queue: Handle, flags: u64, enable: u32, before: Out<u64>) -> Status
        = |call, real(flags)| set_property(call, queue, flags, enable != 0, before, real);
    47 clFinish(queue: Handle) -> Status
        = |call, real()| finish(call, queue, real);
    4 clCreateContext(list: Opaque, count: u32, devices: Opaque, callback: Opaque, data: Opaque, status: Opaque) -> Handle
        = |call, real()| call.then(real, |recorder, context| _ = recorder.process.opencl.contexts.insert(context, ()));
    5 clCreateContextFromType(list: Opaque, kind: u64, callback: Opaque, data: Opaque, status: Opaque) -> Handle
        = |call, real()| call.then(real, |recorder, context| _ = recorder.process.opencl.contexts.insert(context, ()));
    6 clRetainContext(context: Handle) -> Status
        = |call, real()| call.then(real, |recorder, _| recorder.process.opencl.contexts.retain(context));
    7 clReleaseContext(context: Handle) -> Status
        = |call, real()| release_context(call, context, real);
}

/// `real` makes the queue with the flags that it is given added to the program's.
fn create(call: &Call, flags: u64, list: Option<&[u64]>, real: impl Fn(u64) -> Handle) -> Handle {
    let wanted = flags & (QUEUE_PROFILING | QUEUE_ON_DEVICE) == 0 && !call.process().is_stopped();
    let mut forced = Handle::NULL;
    let queue = call.plain(|| {
        if wanted {
            forced = real(QUEUE_PROFILING);
        }
        // Asking again as the program did gives it the error, or the queue, that it would have had.
        forced.non_null().unwrap_or_else(|| real(0))
    });
    if queue != Handle::NULL {
        let list = list.map(<[u64]>::to_vec);
        call.thread
            .consult(|_| Queues::add(call.process(), call.driver, queue, queue == forced, list));
    }
    queue
}

/// Where the flags are in a list of properties.
fn flags_index(list: &[u64]) -> Option<usize> {
    list.chunks_exact(2)
        .position(|pair| pair[0] == QUEUE_PROPERTIES.into())
        .map(|pair| 2 * pair + 1)
}

fn create_from_list(call: &Call, original: In<u64>, real: impl Fn(In<u64>) -> Handle) -> Handle {
    let list = original.properties();
    let index = flags_index(list);
    create(call, index.map_or(0, |index| list[index]), Some(list), |forced| {
        if forced == 0 {
            return real(original);
        }
        let mut changed = if list.is_empty() { vec![0] } else { list.to_vec() };
        match index {
            Some(index) => changed[index] |= forced,
            None => _ = changed.splice(..0, [QUEUE_PROPERTIES.into(), forced]),
        }
        In::lend(&changed, &real)
    })
}

fn release(call: &Call, handle: Handle, real: impl FnOnce() -> Status) -> Status {
    let released = call.note(|recorder| {
        let queue = recorder.process.opencl.queues.get(handle).filter(|queue| queue.release())?;
        recorder.poll(|output| queue.pending.report(Reach::All, output));
        Some(queue)
    });
    call.then(real, |recorder, _| {
        if let Some(queue) = released.flatten() {
            recorder.watch(&queue);
            if recorder.process.opencl.queues.busy.has_grown() {
                recorder.sweep_in_passing();
            }
        }
    })
}

fn release_context(call: &Call, context: Handle, real: impl FnOnce() -> Status) -> Status {
    let objects = &call.process().opencl;
    let is_last = objects.contexts.release(context).is_some();
    if let Some(cached) = objects.cached.as_ref().filter(|_| is_last) {
        // On Intel's runtime the context's programs are of no use afterwards.
        call.note(|_| cached.save_where(call.process(), |_, of, _| of == context));
    }
    let_go_if(is_last, call, real)
}

fn finish(call: &Call, handle: Handle, real: impl FnOnce() -> Status) -> Status {
    call.timed(Role::Wait, real, |recorder, returned| {
        let (process, is_in_callback) = (recorder.process, recorder.opencl.is_in_callback);
        // After an error the handle may be no queue at all, yet commands may have ended.
        if returned.result != SUCCESS {
            recorder.sweep(Reach::Oldest);
        } else if let Some(queue) = recorder.opencl.queues.live(handle, call.driver, process) {
            let output = Output::new(&mut recorder.stream, is_in_callback);
            queue.report_ended(Reach::Before(returned.start), process, output);
        }
    })
}

fn info(
    call: &Call,
    handle: Handle,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
    real: impl Fn(usize, Out<u8>, Out<usize>) -> Status,
) -> Status {
    let as_asked = || let_go_if(name == QUEUE_REFERENCE_COUNT, call, || real(room, value, size));
    // Asking for nothing shows whether the handle is a queue, and the driver knows the name.
    if !matches!(name, QUEUE_PROPERTIES | QUEUE_PROPERTIES_ARRAY)
        || real(0, Out::NULL, Out::NULL) != SUCCESS
    {
        return as_asked();
    }
    let answer = call.thread.consult(|recorder| {
        let queue = recorder.opencl.queues.live(handle, call.driver, recorder.process)?;
        queue.hides_profiling.load(Relaxed).then_some(())?;
        if name == QUEUE_PROPERTIES_ARRAY && queue.properties.is_some() {
            return queue.properties.clone();
        }
        let mut answer = call.driver.list::<u64>(Query::Queue(handle), name)?;
        let index = if name == QUEUE_PROPERTIES { Some(0) } else { flags_index(&answer) };
        *answer.get_mut(index?)? &= !QUEUE_PROFILING;
        Some(answer)
    });
    let Some(answer) = answer.flatten() else { return as_asked() };
    call.plain(|| answer_query(&answer, room, value, size))
}

/// OpenCL 1.0's way to change a queue. Profiling stays on underneath.
fn set_property(
    call: &Call,
    handle: Handle,
    flags: u64,
    enable: bool,
    before: Out<u64>,
    real: impl FnOnce(u64) -> Status,
) -> Status {
    let Some(queue) = call.process().opencl.queues.get(handle) else {
        return call.plain(|| real(flags));
    };
    let status = call.plain(|| real(if enable { flags } else { flags & !QUEUE_PROFILING }));
    if status == SUCCESS {
        if let Some(flags) =
            before.written().read_as::<u64>(0).filter(|_| queue.hides_profiling.load(Relaxed))
        {
            before.write_as(0, flags & !QUEUE_PROFILING);
        }
        if flags & QUEUE_PROFILING != 0 {
            queue.hides_profiling.store(!enable, Relaxed);
        }
        if flags & QUEUE_OUT_OF_ORDER != 0 {
            queue.pending.forget_order();
        }
    }
    status
}
