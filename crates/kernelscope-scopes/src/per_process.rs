//! State that a forked child must not share with its parent.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// A value that is made once in each process, and is never freed.
pub struct PerProcess<T> {
    current: AtomicPtr<OnceLock<T>>,
    inherited: AtomicPtr<OnceLock<T>>,
}

impl<T: Send + Sync + 'static> PerProcess<T> {
    #[allow(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            inherited: AtomicPtr::new(ptr::null_mut()),
        }
    }

    fn cell(pointer: &AtomicPtr<OnceLock<T>>) -> Option<&'static OnceLock<T>> {
        // SAFETY: both pointers hold null or a leaked box.
        unsafe { pointer.load(Acquire).as_ref() }
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &'static T {
        loop {
            if let Some(cell) = Self::cell(&self.current) {
                return cell.get_or_init(make);
            }
            let fresh = Box::into_raw(Box::default());
            let _ = self.current.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire);
        }
    }

    pub fn get(&self) -> Option<&'static T> {
        Self::cell(&self.current)?.get()
    }

    /// The value of the process that this one was forked from, as it was at that moment.
    pub fn inherited(&self) -> Option<&'static T> {
        Self::cell(&self.inherited)?.get()
    }

    /// For a forked child. Other threads may have held the value's locks, so it is left alone.
    pub fn start_afresh(&self) {
        let parents = self.current.swap(ptr::null_mut(), AcqRel);
        if !parents.is_null() {
            self.inherited.store(parents, Release);
        }
    }
}

/// Has `handler` run in every forked child. It may only touch atomics and thread-local cells.
pub fn after_fork(handler: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: the C library forgets the handler if its library is unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(handler))
    };
    #[cfg(not(unix))]
    let _ = handler;
}
