//! The ways in which a program learns that a command has ended, and what it may see of events.

use std::sync::atomic::Ordering::Relaxed;

use kernelscope_wire::Role;

use crate::opencl::call::Call;
use crate::opencl::callbacks;
use crate::opencl::command::Work;
use crate::opencl::door::hooks;
use crate::opencl::driver::EventCallback;
use crate::opencl::enqueue::Enqueue;
use crate::opencl::ffi::*;
use crate::opencl::pending::{Output, Reach};
use crate::opencl::sweeps::with_dependencies;

hooks! {
    41 clWaitForEvents(count: u32, events: In<Handle>) -> Status
        = |call, real()| wait(call, count, events, real);
    42 clGetEventInfo(event: Handle, name: u32, room: usize, value: Out<u8>, size: Opaque) -> Status
        = |call, real()| info(call, event, name, value, real);
    43 clRetainEvent(event: Handle) -> Status = |call, real()| call.counted(real, |_| {});
    44 clReleaseEvent(event: Handle) -> Status = |call, real()| call.counted(real, |_| {});
    45 clGetEventProfilingInfo(event: Handle, name: u32, room: usize, value: Opaque, size: Opaque) -> Status
        = |call, real()| profiling_info(call, event, real);
    81 clSetEventCallback(event: Handle, when: i32, callback: Option<EventCallback>, data: Opaque) -> Status
        = |call, real(callback, data)| call.plain(|| match callback {
            Some(callback) if when == COMPLETE => callbacks::wrap_event(call.driver, callback, data, real),
            _ => real(callback, data),
        });

    62 clEnqueueMarker(queue: Handle, event: Out<Handle>) -> Status
        = |call, real(event)| marker(call, Enqueue::new(queue, 0, In::NULL, event), real);
    63 clEnqueueWaitForEvents(queue: Handle, waits: u32, wait_list: In<Handle>) -> Status
        = |call, real()| marker(call, Enqueue::new(queue, waits, wait_list, Out::NULL), |_| real());
    105 clEnqueueMarkerWithWaitList(queue: Handle, waits: u32, wait_list: In<Handle>, event: Out<Handle>) -> Status
        = |call, real(event)| marker(call, Enqueue::new(queue, waits, wait_list, event), real);
    106 clEnqueueBarrierWithWaitList(queue: Handle, waits: u32, wait_list: In<Handle>, event: Out<Handle>) -> Status
        = |call, real(event)| marker(call, Enqueue::new(queue, waits, wait_list, event).barrier(), real);
    72 clEnqueueAcquireGLObjects(queue: Handle, count: u32, objects: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>) -> Status
        = |call, real(event)| marker(call, Enqueue::new(queue, waits, wait_list, event), real);
    73 clEnqueueReleaseGLObjects(queue: Handle, count: u32, objects: Opaque, waits: u32, wait_list: In<Handle>, event: Out<Handle>) -> Status
        = |call, real(event)| marker(call, Enqueue::new(queue, waits, wait_list, event), real);
}

/// A command that is not timed. It gets no event that the program did not ask for.
pub fn marker(call: &Call, enqueue: Enqueue, real: impl FnOnce(Out<Handle>) -> Status) -> Status {
    enqueue.run(call, |_| real(enqueue.event), |_, _, _| Some(Work::Other), |_, _| {})
}

/// The events that the probe holds keep other objects alive. So before a call that would show
/// this, it lets go of those that have ended.
pub fn let_go_if(would_show: bool, call: &Call, real: impl FnOnce() -> Status) -> Status {
    if would_show {
        call.note(|recorder| recorder.sweep(Reach::Oldest));
    }
    call.plain(real)
}

fn wait(call: &Call, count: u32, events: In<Handle>, real: impl FnOnce() -> Status) -> Status {
    call.timed(Role::Wait, real, |recorder, returned| {
        if returned.result != SUCCESS {
            // The list may be invalid, or one of its commands may have failed.
            return recorder.sweep(Reach::All);
        }
        for event in events.slice(count as usize).iter().rev() {
            recorder.event_ended(call.driver, *event, None);
        }
    })
}

fn info(
    call: &Call,
    event: Handle,
    name: u32,
    value: Out<u8>,
    real: impl FnOnce() -> Status,
) -> Status {
    call.counted(real, |recorder| match name {
        EVENT_EXECUTION_STATUS => {
            if let Some(status @ ..=COMPLETE) = value.written().read_as(0) {
                recorder.event_ended(call.driver, event, Some(status));
            }
        }
        EVENT_REFERENCE_COUNT => {
            let output = Output::new(&mut recorder.stream, recorder.opencl.is_in_callback);
            if let Some(queue) =
                recorder.opencl.queues.of_event(event, call.driver, recorder.process)
                && let Some(count) = with_dependencies(recorder.process, output, |output| {
                    queue.pending.references_to(event, output)
                })
            {
                value.write_as(0, count);
            }
        }
        _ => {}
    })
}

fn profiling_info(call: &Call, event: Handle, real: impl FnOnce() -> Status) -> Status {
    let hidden = call.thread.consult(|recorder| {
        let queue = recorder.opencl.queues.of_event(event, call.driver, recorder.process);
        queue.is_some_and(|queue| {
            queue.hides_profiling.load(Relaxed) && !queue.device.always_gives_times
        })
    });
    call.counted(
        || if hidden == Some(true) { PROFILING_INFO_NOT_AVAILABLE } else { real() },
        |recorder| recorder.event_ended(call.driver, event, None),
    )
}
