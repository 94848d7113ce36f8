//! The probe's state in one thread.
//!
//! It is not a `thread_local!` with a destructor, because the main thread's would be gone before
//! the program's exit handlers have made their last calls.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use kernelscope_wire::transport::Stream;

use crate::process::Process;
use crate::{cuda, nvtx, opencl, scopes};

type Callback = Box<dyn FnOnce()>;

pub struct Thread {
    pub process: &'static Process,
    pub inside: Cell<Inside>,
    recorder: RefCell<Recorder>,
    pub traced: RefCell<Option<scopes::Traced>>,
    /// Callbacks of the program's that the probe's own calls set off.
    postponed: RefCell<Vec<Callback>>,
    has_postponed: Cell<bool>,
}

/// The innermost hook on a thread's stack.
#[derive(Clone, Copy, PartialEq)]
pub enum Inside {
    Program,
    Layer,
    PatchedDriver,
}

/// What a hook needs in order to note something.
pub struct Recorder {
    pub process: &'static Process,
    pub stream: Stream,
    pub scopes: scopes::Cache,
    pub opencl: opencl::Caches,
    pub nvtx: nvtx::Open,
    pub cuda: cuda::Caches,
}

thread_local! {
    static CURRENT: Cell<*const Thread> = const { Cell::new(ptr::null()) };
}

impl Thread {
    /// The calling thread's state. The reference must not outlive the hook that asked for it.
    #[inline(always)]
    pub fn current<'hook>() -> Option<&'hook Self> {
        // SAFETY: it is null or a box that is freed only when this thread ends, by which time no
        // hook is on its stack; `Thread` is not `Sync`, so no other thread has a reference.
        unsafe { CURRENT.get().as_ref() }.or_else(Self::start)
    }

    #[cold]
    fn start<'hook>() -> Option<&'hook Self> {
        let process = Process::current()?;
        let key = destructor_key()?;
        process.opencl.meet_thread();
        let recorder = Recorder {
            process,
            stream: process.sender.stream(),
            scopes: Default::default(),
            opencl: Default::default(),
            nvtx: Default::default(),
            cuda: Default::default(),
        };
        let thread = Self {
            process,
            inside: Cell::new(Inside::Program),
            recorder: recorder.into(),
            traced: None.into(),
            postponed: RefCell::default(),
            has_postponed: Cell::new(false),
        };
        let thread = Box::into_raw(Box::new(thread));
        CURRENT.set(thread);
        // SAFETY: the key is valid, and `ended` is the only code that frees the box.
        unsafe {
            libc::pthread_setspecific(key, thread.cast());
            thread.as_ref()
        }
    }

    /// Leaks this thread's state: in a forked child it still writes to the parent's memory.
    pub fn forget() {
        CURRENT.set(ptr::null());
    }

    /// Whether the probe's own code is running, further up this thread's stack.
    #[inline(always)]
    pub fn is_noting(&self) -> bool {
        self.recorder.try_borrow_mut().is_err()
    }

    /// Runs `work` unless recording has stopped.
    #[inline(always)]
    pub fn note<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        if self.process.is_stopped() { None } else { self.consult(work) }
    }

    /// Runs `work` even if recording has stopped, for what must stay hidden from the program.
    #[inline(always)]
    pub fn consult<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        let mut recorder = self.recorder.try_borrow_mut().ok()?;
        let result = self.process.shield(
            #[inline(always)]
            || work(&mut recorder),
        );
        drop(recorder);
        if self.has_postponed.get() {
            self.run_postponed();
        }
        result
    }

    #[cold]
    fn run_postponed(&self) {
        self.has_postponed.set(false);
        self.postponed.take().into_iter().for_each(|callback| callback());
    }

    /// Runs the program's `callback` once the probe's own code has returned and holds no lock.
    pub fn postpone(&self, callback: Callback) {
        self.postponed.borrow_mut().push(callback);
        self.has_postponed.set(true);
    }
}

fn destructor_key() -> Option<libc::pthread_key_t> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is writable, and this library is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(ended)) } == 0).then_some(key)
    })
}

unsafe extern "C" fn ended(thread: *mut c_void) {
    if ptr::eq(CURRENT.replace(ptr::null()), thread.cast()) {
        // SAFETY: `start` made this box, and the only pointer to it has just been cleared.
        drop(unsafe { Box::from_raw(thread.cast::<Thread>()) });
    }
}
