//! The probe's stand-ins for the program's callbacks. Each notes what has happened, and then
//! calls the program's function with the program's data.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::builds::Build;
use super::driver::{Driver, EventCallback};
use super::ffi::{Handle, Opaque, SUCCESS, Status};
use super::queue::Queue;
use super::registry::Tracked;
use super::sampling;
use crate::process::keep_reachable;
use crate::recorder::{Recorder, Thread};

pub type ObjectCallback = unsafe extern "C-unwind" fn(Handle, Opaque);

struct Wrapped<Callback, Context> {
    callback: Callback,
    data: Opaque,
    context: Context,
}

/// Notes something, and then runs the program's callback, with the thread marked as inside one.
fn in_callback(work: impl FnOnce(&mut Recorder), callback: impl FnOnce()) {
    let set = |is_inside| {
        let replace = |recorder: &mut Recorder| {
            std::mem::replace(&mut recorder.opencl.is_in_callback, is_inside)
        };
        Thread::current().and_then(|thread| thread.consult(replace))
    };
    let was_inside = set(true);
    Thread::current()
        .and_then(|thread| thread.consult(|recorder| sampling::before_callback(recorder.process)));
    Thread::current().and_then(|thread| thread.note(work));
    callback();
    was_inside.and_then(set);
}

/// Runs `work` at once, unless one of the probe's own calls has set the callback off. The program's
/// code must not run under the probe's locks, so it then waits, and `event` is kept alive for it.
fn outside_probe(driver: &'static Driver, event: Handle, work: impl FnOnce() + 'static) {
    match Thread::current() {
        Some(thread) if thread.is_noting() => {
            driver.retain_event(event);
            thread.postpone(Box::new(move || {
                work();
                Thread::current()
                    .and_then(|thread| thread.consult(|_| driver.release_event(event)));
            }));
        }
        _ => work(),
    }
}

/// Registers a callback for an event's end through `register`.
pub fn wrap_event(
    driver: &'static Driver,
    callback: EventCallback,
    data: Opaque,
    register: impl FnOnce(Option<EventCallback>, Opaque) -> Status,
) -> Status {
    type Data = Wrapped<EventCallback, &'static Driver>;
    unsafe extern "C-unwind" fn stand_in(event: Handle, status: i32, wrapped: Opaque) {
        // SAFETY: this is the box made below, and a driver calls an event's callback once.
        let Wrapped { callback, data, context } = *unsafe { Box::from_raw(wrapped as *mut Data) };
        // SAFETY: this is the call that the program asked for.
        let callback = move || unsafe { callback(event, status, data) };
        let report =
            move |recorder: &mut Recorder| recorder.event_ended(context, event, Some(status));
        outside_probe(context, event, move || in_callback(report, callback));
    }
    register_boxed(Data { callback, data, context: driver }, |wrapped| {
        register(Some(stand_in), wrapped)
    })
}

/// Registers a memory object's destructor through `register`. It tells the program that the
/// object's commands have ended.
pub fn wrap_destructor(
    callback: Option<ObjectCallback>,
    data: Opaque,
    register: impl FnOnce(Option<ObjectCallback>, Opaque) -> Status,
) -> Status {
    type Data = Wrapped<ObjectCallback, ()>;
    unsafe extern "C-unwind" fn stand_in(memory: Handle, wrapped: Opaque) {
        // SAFETY: this is the box made below, and a driver calls a destructor once.
        let Wrapped { callback, data, .. } = *unsafe { Box::from_raw(wrapped as *mut Data) };
        // SAFETY: this is the call that the program asked for; it may not use the handle.
        let destructor = move || unsafe { callback(memory, data) };
        match Thread::current() {
            Some(thread) if thread.is_noting() => thread.postpone(Box::new(destructor)),
            _ => in_callback(Recorder::sweep_if_few, destructor),
        }
    }
    let Some(callback) = callback else { return register(None, data) };
    register_boxed(Data { callback, data, context: () }, |wrapped| {
        register(Some(stand_in), wrapped)
    })
}

/// The stand-in frees the box, unless the driver refuses it.
fn register_boxed<T>(data: T, register: impl FnOnce(Opaque) -> Status) -> Status {
    let wrapped = Box::into_raw(Box::new(data));
    let status = register(wrapped as Opaque);
    if status != SUCCESS {
        // SAFETY: the driver refused the callback, so nothing else has the box.
        drop(unsafe { Box::from_raw(wrapped) });
    }
    status
}

/// The caller must hold a reference to `event`.
pub fn report_when_ended(queue: &Arc<Tracked<Queue>>, event: Handle) {
    type Data = Arc<Tracked<Queue>>;
    unsafe extern "C-unwind" fn ended(event: Handle, status: i32, queue: Opaque) {
        // SAFETY: this is the box made below, and a driver calls an event's callback once.
        let queue = *unsafe { Box::from_raw(queue as *mut Data) };
        outside_probe(queue.driver, event, move || {
            let reach = queue.through(event, Some(status));
            in_callback(
                |recorder| _ = recorder.poll(|output| queue.pending.report(reach, output)),
                || {},
            );
        });
    }
    register_boxed(Data::clone(queue), |data| queue.driver.when_ended(event, ended, data));
}

/// The callback and data to give to the driver in place of the program's.
pub fn wrap_build(
    build: Arc<Build>,
    callback: ObjectCallback,
    data: Opaque,
) -> (Option<ObjectCallback>, Opaque) {
    type Data = Wrapped<ObjectCallback, Arc<Build>>;
    unsafe extern "C-unwind" fn stand_in(program: Handle, wrapped: Opaque) {
        // SAFETY: this is the value kept below.
        let Wrapped { callback, data, context } = unsafe { &*(wrapped as *const Data) };
        // SAFETY: this is the call that the program asked for.
        let callback = || unsafe { callback(program, *data) };
        in_callback(|recorder| context.called_back(program, recorder.process), callback);
    }
    // Kept, 80 bytes a build: drivers differ in whether, and how often, they call back.
    (
        Some(stand_in),
        std::ptr::from_ref(keep_reachable(Data { callback, data, context: build })) as Opaque,
    )
}

/// Calls a build's callback in the driver's stead.
pub fn call_back(callback: Option<ObjectCallback>, program: Handle, data: Opaque) {
    // SAFETY: this is the call that the program asked for.
    callback.inspect(|callback| unsafe { callback(program, data) });
}
