//! Reading PyTorch's allocator as the run goes, so that a kill does not lose its figures.
//!
//! The reading calls only PyTorch's C functions. A Python function would have a frame, which
//! `torch.compile` would try to compile if it ran inside a compiled model.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kernelscope_wire::Event;

use super::interpreter::{Interpreter, Job, Locked, Raised, run_locked};
use crate::lock;
use crate::process::{Process, spawn_deaf};

const BETWEEN_READINGS: Duration = Duration::from_millis(200);

/// Held while a reading is scheduled, which must not happen once the interpreter has shut down.
static IS_WATCHING: Mutex<bool> = Mutex::new(false);
/// The interpreter has room for few pending calls, and the program may need them.
static IS_SCHEDULED: AtomicBool = AtomicBool::new(false);

struct Read;

impl Job for Read {
    fn run(python: Locked) -> Result<(), Raised> {
        IS_SCHEDULED.store(false, Relaxed);
        let (torch, process) = (python.module(c"torch._C")?, Process::if_attached().ok_or(Raised)?);
        if python.module(c"torch.cuda")?.attribute(c"_initialized")?.count()? == 0 {
            return Ok(());
        }
        for device in 0..torch.attribute(c"_cuda_getDeviceCount")?.call(None)?.count()? {
            let figures = torch.attribute(c"_cuda_memoryStats")?.call(Some(device as c_int))?;
            let peak = |kind: &CStr| figures.item(kind)?.item(c"all")?.item(c"peak")?.count();
            let (held_bytes, failures) =
                (peak(c"reserved_bytes")?, figures.item(c"num_ooms")?.count()?);
            if held_bytes > 0 || failures > 0 {
                process.sender.send_ordered(Event::Allocator {
                    name: &format!("PyTorch, device {device}"),
                    requested_bytes: Some(peak(c"requested_bytes")?),
                    in_use_bytes: peak(c"allocated_bytes")?,
                    held_bytes,
                    failures: Some(failures),
                });
            }
        }
        Ok(())
    }
}

/// Schedules a reading unless watching has ended. Returns whether it goes on.
fn schedule() -> bool {
    let is_watching = lock(&IS_WATCHING);
    if let Some(interpreter) = Interpreter::running().filter(|_| *is_watching)
        && !IS_SCHEDULED.swap(true, Relaxed)
        && !interpreter.schedule::<Read>()
    {
        IS_SCHEDULED.store(false, Relaxed);
    }
    *is_watching
}

/// Python must call `kernelscope_read_allocator_at_exit` before it shuts down.
#[unsafe(no_mangle)]
extern "C" fn kernelscope_watch_allocator() {
    *lock(&IS_WATCHING) = true;
    // Without the thread, there is still the reading at exit.
    let _ = spawn_deaf(|| {
        while schedule() {
            std::thread::sleep(BETWEEN_READINGS);
        }
    });
}

/// # Safety
/// The calling thread must hold the interpreter's lock.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernelscope_read_allocator_at_exit() {
    // A forked child has no watching thread, and may have inherited its lock.
    if Process::if_attached()
        .is_some_and(|process| process.forked_from.is_none() || process.cuda.get().is_some())
    {
        *lock(&IS_WATCHING) = false;
        // SAFETY: the caller vouches for the lock.
        unsafe { run_locked::<Read>() };
    }
}
