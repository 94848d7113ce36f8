//! Saving, at exit, the programs that were never released.
//!
//! Fetching a binary runs the driver's compiler, which must not have been torn down yet. Exit
//! handlers run newest first, and the compiler registers its own as it goes. But the exiting
//! thread's thread-local destructors run before all of them, so the main thread gets one. For an
//! exit from another thread, a handler is registered again whenever the compiler may have run.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::process::{self, Process};
use crate::recorder::{Inside, Thread};

#[derive(Default)]
pub struct Exit {
    is_armed: AtomicBool,
    sites_seen: AtomicU32,
}

struct BeforeHandlers;

impl Drop for BeforeHandlers {
    fn drop(&mut self) {
        save_all();
    }
}

impl Exit {
    /// For each thread, as the probe first meets it.
    pub fn meet_thread(&self) {
        thread_local!(static MAIN: BeforeHandlers = const { BeforeHandlers });
        if process::is_main_thread() {
            let _ = MAIN.try_with(|_| ());
        }
    }

    pub fn arm(&self) {
        self.is_armed.store(true, Relaxed);
        process::at_exit(save_all);
    }

    /// A new kernel or launch size may have been compiled by the time that a wait ends.
    pub fn after_wait(&self, process: &Process) {
        let sites = process.site_ids.count();
        if self.is_armed.load(Relaxed) && self.sites_seen.swap(sites, Relaxed) != sites {
            self.arm();
        }
    }
}

extern "C" fn save_all() {
    let Some(process) = Process::if_attached() else { return };
    // From a signal handler inside the driver, calling the driver could hang.
    let thread = Thread::current().filter(|thread| thread.inside.get() == Inside::Program);
    if let Some((cached, thread)) = process.opencl.cached.as_ref().zip(thread) {
        thread.note(|_| cached.save_where(process, |_, _, _| true));
    }
}
