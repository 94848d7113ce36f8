//! What `frameworks.py` tells the probe, through `ctypes`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};

use kernelscope_wire::{BuildStep, Event, monotonic_ns};

use crate::cuda;
use crate::process::Process;

/// For a step that has just ended: `b'H'` for a hit, `b'M'` for a miss, or else other building.
///
/// # Safety
/// `cache` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernelscope_built(cache: *const c_char, step: u8, duration_ns: u64) {
    // SAFETY: the caller vouches for it.
    let cache = &unsafe { CStr::from_ptr(cache) }.to_string_lossy();
    let step = match step {
        b'H' => BuildStep::Load,
        b'M' => BuildStep::Compile,
        _ => BuildStep::Prepare,
    };
    let Some(process) = Process::current() else { return };
    process.shield(|| {
        let (ticks_of, now_ns) = (process.calibration.ticks_of(), monotonic_ns());
        let (start, end) = (ticks_of(now_ns.saturating_sub(duration_ns)), ticks_of(now_ns));
        process.sender.send_ordered(Event::Build {
            cache,
            api: cuda::API,
            program: None,
            step,
            succeeded: true,
            start,
            end,
        })
    });
}

/// Returns the path of the CUPTI that the probe has used, or null.
///
/// # Safety
/// `profiler` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernelscope_hand_over_cupti(profiler: *const c_char) -> *const c_char {
    // SAFETY: the caller vouches for it.
    let path = cuda::hand_over(&unsafe { CStr::from_ptr(profiler) }.to_string_lossy());
    path.map_or(std::ptr::null(), CStr::as_ptr)
}
