//! The probe's stand-ins for the program's callbacks. Each notes what has happened, and then
//! calls the program's function with the program's data.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::builds::Build;
use super::driver::{Driver, EventCallback};
use super::ffi::{Handle, Opaque, SUCCESS, Status};
use super::pending::Reach;
use crate::recorder::{Recorder, Thread};

pub type ObjectCallback = unsafe extern "C-unwind" fn(Handle, Opaque);

struct Wrapped<Callback, Context> {
    callback: Callback,
    data: Opaque,
    context: Context,
}

fn note(work: impl FnOnce(&mut Recorder)) {
    Thread::current().and_then(|thread| thread.note(work));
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
        note(|recorder| recorder.event_ended(context, event, Some(status)));
        // SAFETY: this is the call that the program asked for.
        unsafe { callback(event, status, data) };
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
            _ => {
                note(|recorder| recorder.sweep(Reach::Oldest));
                destructor();
            }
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

pub fn report_when_ended(driver: &'static Driver, event: Handle) {
    unsafe extern "C-unwind" fn ended(event: Handle, status: i32, driver: Opaque) {
        // SAFETY: `when_ended` passes its driver, which is static.
        let driver = unsafe { &*(driver as *const Driver) };
        note(|recorder| recorder.event_ended(driver, event, Some(status)));
    }
    driver.when_ended(event, ended);
}

/// The callback and data to give to the driver in place of the program's.
pub fn wrap_build(
    build: Arc<Build>,
    callback: ObjectCallback,
    data: Opaque,
) -> (Option<ObjectCallback>, Opaque) {
    type Data = Wrapped<ObjectCallback, Arc<Build>>;
    unsafe extern "C-unwind" fn stand_in(program: Handle, wrapped: Opaque) {
        // SAFETY: this is the box leaked below.
        let Wrapped { callback, data, context } = unsafe { &*(wrapped as *const Data) };
        note(|recorder| context.called_back(program, recorder.process));
        // SAFETY: this is the call that the program asked for.
        unsafe { callback(program, *data) };
    }
    // Leaked, 80 bytes a build: drivers differ in whether, and how often, they call back.
    (Some(stand_in), Box::into_raw(Box::new(Data { callback, data, context: build })) as Opaque)
}

/// Calls a build's callback in the driver's stead.
pub fn call_back(callback: Option<ObjectCallback>, program: Handle, data: Opaque) {
    // SAFETY: this is the call that the program asked for.
    callback.inspect(|callback| unsafe { callback(program, data) });
}
