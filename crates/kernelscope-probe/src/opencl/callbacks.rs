//! The probe's stand-ins for the program's callbacks. Each notes what has happened, and then
//! calls the program's function with the program's data.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::builds::Build;
use super::driver::{Driver, EventCallback};
use super::ffi::{Handle, Opaque, SUCCESS, Status};
use crate::recorder::{Recorder, Thread};

pub type BuildCallback = unsafe extern "C-unwind" fn(Handle, Opaque);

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
    let wrapped = Box::into_raw(Box::new(Data { callback, data, context: driver }));
    let status = register(Some(stand_in), wrapped as Opaque);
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
    callback: BuildCallback,
    data: Opaque,
) -> (Option<BuildCallback>, Opaque) {
    type Data = Wrapped<BuildCallback, Arc<Build>>;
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
