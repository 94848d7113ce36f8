//! The probe's state in one process. A forked child starts afresh, with a connection of its own.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Once, OnceLock};

use kernelscope_wire::Event;
use kernelscope_wire::transport::{Clock, MAX_TEXT_BYTES, SESSION_VARIABLE, Sender};

use crate::opencl;
use crate::recorder::Thread;

pub struct Process {
    pub sender: Sender,
    pub clock: Clock,
    pub call_ids: Ids,
    pub device_ids: Ids,
    pub site_ids: Ids,
    pub opencl: opencl::Objects,
    /// The process that this one was forked from, as it was at that moment.
    pub forked_from: Option<&'static Process>,
    stopped: AtomicBool,
}

#[derive(Default)]
pub struct Ids(AtomicU32);

impl Ids {
    pub fn next(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }
}

/// Set once in each process; to `None` if there is no collector to talk to.
type Attachment = OnceLock<Option<Process>>;

static CURRENT: AtomicPtr<Attachment> = AtomicPtr::new(ptr::null_mut());
static BEFORE_FORK: AtomicPtr<Attachment> = AtomicPtr::new(ptr::null_mut());

fn attachment(cell: &AtomicPtr<Attachment>) -> Option<&'static Attachment> {
    // SAFETY: both cells hold null or a leaked box.
    unsafe { cell.load(Acquire).as_ref() }
}

impl Process {
    /// Connects to the collector on first use.
    pub fn current() -> Option<&'static Self> {
        if attachment(&CURRENT).is_none() {
            let fresh = Box::into_raw(Box::default());
            let _ = CURRENT.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire);
        }
        attachment(&CURRENT)?.get_or_init(|| catch_unwind(Self::attach).ok().flatten()).as_ref()
    }

    pub fn if_attached() -> Option<&'static Self> {
        attachment(&CURRENT)?.get()?.as_ref()
    }

    fn attach() -> Option<Self> {
        let directory = std::env::var_os(SESSION_VARIABLE)?;
        static WATCH_FORKS: Once = Once::new();
        // SAFETY: the handler only stores to atomics and a thread-local cell, and this library
        // is never unloaded.
        WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
        let sender = Sender::connect(Path::new(&directory)).inspect_err(say_why_not).ok()?;
        let name = std::fs::read("/proc/self/comm").unwrap_or_default();
        let name = String::from_utf8_lossy(&name);
        sender.send_ordered(Event::Process { name: name.trim_end(), api: opencl::API });
        Some(Self {
            clock: sender.clock(),
            sender,
            call_ids: Ids::default(),
            device_ids: Ids::default(),
            site_ids: Ids::default(),
            opencl: opencl::Objects::default(),
            forked_from: attachment(&BEFORE_FORK).and_then(|parent| parent.get()?.as_ref()),
            stopped: AtomicBool::new(false),
        })
    }

    pub fn notice(&self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        self.sender.send_ordered(Event::Notice { text });
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    #[cold]
    pub fn stop(&self, reason: &str) {
        if !self.stopped.swap(true, Relaxed) {
            self.notice(&format!("Recording stopped early, and the program went on: {reason}"));
        }
    }

    /// Runs the probe's own code so that no panic reaches the program.
    #[inline(always)]
    pub fn shield<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        const BUG: &str = "kernelscope hit a bug of its own. Please report it.";
        catch_unwind(AssertUnwindSafe(work)).map_err(|_| self.stop(BUG)).ok()
    }
}

/// Has `handler` run at exit, before the handlers of everything that is loaded by now.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: this library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

extern "C" fn forked() {
    // Other threads may have held its locks, so the old state is left alone rather than freed.
    let parent = CURRENT.swap(ptr::null_mut(), AcqRel);
    if !parent.is_null() {
        BEFORE_FORK.store(parent, Release);
    }
    Thread::forget();
}

fn say_why_not(error: &io::Error) {
    // A run that is over is no fault, and there is nobody left to tell.
    if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) {
        let pid = std::process::id();
        let _ = writeln!(io::stderr(), "kernelscope: cannot profile process {pid}: {error}");
    }
}
