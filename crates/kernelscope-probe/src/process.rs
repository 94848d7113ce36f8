//! The probe's state in one process. A forked child starts afresh, with a connection of its own.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Once, OnceLock};
use std::thread::JoinHandle;

use kernelscope_scopes::{PerProcess, after_fork};
use kernelscope_wire::transport::{MAX_TEXT_BYTES, SESSION_VARIABLE, Sender};
use kernelscope_wire::{Calibration, Clock, Event};

use crate::checkers::unwatched;
use crate::recorder::Thread;
use crate::scopes::Scopes;
use crate::{cuda, nvtx, opencl};

pub struct Process {
    pub sender: Sender,
    pub clock: Clock,

    pub calibration: Calibration,
    pub call_ids: Ids,
    pub device_ids: Ids,
    pub site_ids: Ids,
    pub scopes: Scopes,
    pub opencl: opencl::Objects,
    pub nvtx: nvtx::Shared,
    /// Empty in a forked child, which must not use its parent's CUPTI.
    pub cuda: OnceLock<cuda::Session>,
    /// The process that this one was forked from, as it was at that moment.
    pub forked_from: Option<&'static Process>,
    stopped: AtomicBool,
}

#[derive(Default)]
pub struct Ids(AtomicU32);

impl Ids {
    pub fn count(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub fn next(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }
}

/// `None` if there is no collector to talk to.
static CURRENT: PerProcess<Option<Process>> = PerProcess::new();

impl Process {
    /// Connects to the collector on first use.
    pub fn current() -> Option<&'static Self> {
        let attach = || Self::attach(Path::new(&std::env::var_os(SESSION_VARIABLE)?));
        CURRENT.get_or_init(|| unwatched(|| catch_unwind(attach).ok().flatten())).as_ref()
    }

    pub fn if_attached() -> Option<&'static Self> {
        CURRENT.get()?.as_ref()
    }

    fn attach(directory: &Path) -> Option<Self> {
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| after_fork(forked));
        let sender = Sender::connect(directory).inspect_err(say_why_not).ok()?;
        let name = std::fs::read("/proc/self/comm").unwrap_or_default();
        let name = String::from_utf8_lossy(&name);
        sender.send_ordered(Event::Process { name: name.trim_end() });
        let clock = sender.clock();
        Some(Self {
            clock,

            sender,
            call_ids: Ids::default(),
            device_ids: Ids::default(),
            site_ids: Ids::default(),
            scopes: Scopes::default(),
            opencl: opencl::Objects::new(),
            nvtx: nvtx::Shared::default(),
            cuda: OnceLock::new(),
            calibration: Calibration::start(clock),
            forked_from: CURRENT.inherited().and_then(Option::as_ref),
            stopped: AtomicBool::new(false),
        })
    }

    pub fn notice(&self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        self.sender.send_ordered(Event::Notice { text });
    }

    /// A notice that some of the process's work goes unrecorded, which makes the profile partial.
    pub fn notice_of_loss(&self, text: &str) {
        self.notice(text);
        self.sender.send_ordered(Event::CutShort {});
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    #[cold]
    pub fn stop(&self, reason: &str) {
        if !self.stopped.swap(true, Relaxed) {
            self.notice_of_loss(&format!(
                "Recording stopped early, and the program went on: {reason}"
            ));
        }
    }

    /// Runs the probe's own code so that no panic reaches the program.
    #[inline(always)]
    pub fn shield<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        const BUG: &str = "kernelscope hit a bug of its own. Please report it.";
        unwatched(
            #[inline(always)]
            || catch_unwind(AssertUnwindSafe(work)).map_err(|_| self.stop(BUG)).ok(),
        )
    }
}

/// Has `handler` run at exit, before the handlers of everything that is loaded by now.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: this library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

/// Keeps `value` for good, where a leak checker can see that it is still held.
pub fn keep_reachable<T>(value: T) -> &'static T {
    static NEWEST: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
    let kept = &*Box::leak(Box::new((AtomicPtr::default(), value)));
    kept.0.store(NEWEST.swap(std::ptr::from_ref(kept).cast_mut().cast(), Relaxed), Relaxed);
    &kept.1
}

pub fn is_main_thread() -> bool {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(std::process::id()) }
}

extern "C" fn forked() {
    CURRENT.start_afresh();
    Thread::forget();
}

fn say_why_not(error: &io::Error) {
    // A run that is over is no fault, and there is nobody left to tell.
    if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) {
        let pid = std::process::id();
        let _ = writeln!(io::stderr(), "kernelscope: cannot profile process {pid}: {error}");
    }
}

/// Starts a thread that none of the program's signals can land on.
pub fn spawn_deaf(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // SAFETY: all zeroes is a valid set, and the calls change only this thread's mask, and back.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = std::thread::Builder::new().name("kernelscope".into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}

#[cfg(test)]
mod tests {
    use kernelscope_wire::transport::{Arrival, Listener};

    use super::*;

    #[test]
    fn a_panic_stops_the_recording_once_and_goes_no_further() {
        let directory = tempfile::tempdir().unwrap();
        let mut listener = Listener::bind(directory.path(), Clock::Monotonic).unwrap();
        let process = Process::attach(directory.path()).unwrap();
        assert_eq!((process.shield(|| 7), process.is_stopped()), (Some(7), false));
        (0..2).for_each(|_| assert_eq!(process.shield(|| -> u8 { panic!("a bug") }), None));
        assert!(process.is_stopped());

        let Some((_, Arrival::Events(mut events))) = listener.accept().pop() else {
            panic!("no events")
        };
        let mut told = Vec::new();
        events.drain(|_, event| told.push(format!("{event:?}")));
        assert!(
            matches!(&told[1..], [notice, cut] if notice.contains("hit a bug") && cut == "CutShort"),
            "{told:?}"
        );
    }
}
