//! Recorded command buffers, each timed as a whole. The calls that record their commands differ
//! between versions of the extension, so they are not hooked.
//!
//! PoCL and Intel's runtime give a buffer's event the times of a marker that follows its work. So
//! the probe puts a marker of its own in front, and times the buffer from that one's end.

use kernelscope_wire::Event;

use super::kernels::launch_named;
use crate::lock;
use crate::opencl::call::Call;
use crate::opencl::command::Work;
use crate::opencl::door::hooks;
use crate::opencl::enqueue::Enqueue;
use crate::opencl::ffi::*;

hooks! {
    165 clCreateCommandBufferKHR(count: u32, queues: In<Handle>, list: Opaque, status: Opaque) -> Handle
        = |call, real()| call.then(real, |recorder, buffer| {
            lock(&recorder.process.opencl.command_buffers).insert(buffer, queues.slice(count as usize).to_vec());
        });
    151 clEnqueueCommandBufferKHR(
        count: u32, queues: In<Handle>, buffer: Handle, waits: u32, wait_list: In<Handle>, event: Out<Handle>,
    ) -> Status = |call, real(event)|
        launch(call, queues.slice(count as usize), buffer, Enqueue::new(Handle::NULL, waits, wait_list, event), real);
}

fn launch(
    call: &Call,
    queues: &[Handle],
    buffer: Handle,
    enqueue: Enqueue,
    real: impl FnOnce(Out<Handle>) -> Status,
) -> Status {
    let objects = &call.process().opencl;
    let recorded_for = lock(&objects.command_buffers).get(&buffer).cloned().unwrap_or_default();
    let queues = if queues.is_empty() { &recorded_for } else { queues };
    let queue = queues.first().copied().unwrap_or_default();
    // Elsewhere a marker does not end when the buffer's work can begin. Nor can it share a wait
    // list: if the driver then refused the buffer, it would be left blocking the queue.
    let can_mark = enqueue.waits == 0
        && queues.len() == 1
        && objects.queues.get(queue).is_some_and(|q| q.is_in_order);
    let mut marker = call.note(|_| call.driver.marker(can_mark.then_some(queue)?)).flatten();
    let enqueue = Enqueue { queue, ..enqueue };
    let status = launch_named(call, enqueue, "(command buffer)", real, |recorder, site, at| {
        recorder.stream.send(Event::Launch { site, at, memory: None });
        Work::Span { site, opener: marker.take().unwrap_or_default() }
    });
    marker.inspect(|unused| call.driver.release_event(*unused));
    status
}
