//! What frameworks say of themselves. `kernelscope run` has Python call these.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};

use kernelscope_wire::{BuildStep, Event, monotonic_ns};

use crate::process::Process;

/// # Safety
/// `name` must be a C string.
unsafe fn send(name: *const c_char, event: impl for<'a> FnOnce(&Process, &'a str) -> Event<'a>) {
    // SAFETY: the caller vouches for it.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    Process::current()
        .and_then(|process| process.shield(|| process.sender.send_ordered(event(process, &name))));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kernelscope_allocator(
    name: *const c_char,
    requested: u64,
    in_use_bytes: u64,
    held_bytes: u64,
    failures: u64,
) {
    let (requested_bytes, failures) = (Some(requested), Some(failures));
    // SAFETY: our Python passes a C string.
    unsafe {
        send(name, |_, name| Event::Allocator {
            name,
            requested_bytes,
            in_use_bytes,
            held_bytes,
            failures,
        })
    }
}

/// For a look-up that has just ended.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernelscope_cache_lookup(name: *const c_char, hits: u64, duration_ns: u64) {
    let step = if hits > 0 { BuildStep::Load } else { BuildStep::Compile };
    // SAFETY: our Python passes a C string.
    unsafe {
        send(name, |process, cache| {
            let (ticks_of, now_ns) = (process.calibration.ticks_of(), monotonic_ns());
            let (start, end) = (ticks_of(now_ns.saturating_sub(duration_ns)), ticks_of(now_ns));
            Event::Build {
                cache,
                api: crate::cuda::API,
                program: None,
                step,
                succeeded: true,
                start,
                end,
            }
        });
    }
}
