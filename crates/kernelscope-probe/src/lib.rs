//! The library that kernelscope loads into a profiled program.
//!
//! It lives in someone else's process, so it does the least it can: call the real function, note
//! a small event, return the real result. If noting ever fails, it says so once and stops, and the
//! program goes on.

mod libraries;
mod opencl;
mod process;
mod recorder;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic stops all recording, so whatever it left behind a lock is no longer relied on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
