//! Sampling the calling thread while it is inside certain calls, by the best way that is allowed.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use kernelscope_wire::Sampling;

use crate::guarded::GuardedTimer;
use crate::perf::{self, Ring};
use crate::timer::this_thread;
use crate::{Pace, Sample, is_switched_off};

/// Eight seconds of one call.
const RING_PAGES: usize = 16;

pub struct OwnThread {
    source: ManuallyDrop<Source>,
    /// A word that a fork clears, and what it holds in this process.
    mark: (&'static AtomicU32, u32),
}

enum Source {
    Perf(Ring),
    Timer(GuardedTimer),
}

/// It shows a fork also where no handler is run for it.
fn fork_mark() -> Option<(&'static AtomicU32, u32)> {
    static WORD: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::null_mut());
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks the address of the page, which is zeroed and is never unmapped.
    let word = unsafe {
        if WORD.load(Acquire).is_null() {
            let page = libc::mmap(ptr::null_mut(), 1, access, kind, -1, 0);
            (page != libc::MAP_FAILED && libc::madvise(page, 1, libc::MADV_WIPEONFORK) == 0)
                .then_some(())?;
            let _ = WORD.compare_exchange(ptr::null_mut(), page.cast(), AcqRel, Acquire);
        }
        &*WORD.load(Acquire)
    };
    word.store(std::process::id(), Relaxed);
    Some((word, std::process::id()))
}

impl OwnThread {
    /// The error says why there is none.
    pub fn new() -> Result<Self, Sampling> {
        let ring = || perf::is_allowed().then(|| Ring::open(this_thread(), RING_PAGES)).flatten();
        Self::of(|| ring().map(Source::Perf).or_else(|| GuardedTimer::new().map(Source::Timer)))
    }

    /// Its samples come out of [`crate::DriverThreads::drain`].
    pub fn with_timer() -> Result<Self, Sampling> {
        Self::of(|| GuardedTimer::new().map(Source::Timer))
    }

    fn of(source: impl FnOnce() -> Option<Source>) -> Result<Self, Sampling> {
        if is_switched_off() {
            return Err(Sampling::SwitchedOff);
        }
        let mark = fork_mark().ok_or(Sampling::Refused)?;
        Ok(Self { source: ManuallyDrop::new(source().ok_or(Sampling::Refused)?), mark })
    }

    pub fn method(&self) -> Sampling {
        match *self.source {
            Source::Perf(_) => Sampling::PerfEvents,
            Source::Timer(_) => Sampling::Timers,
        }
    }

    /// In a forked child it does nothing, and the child needs one of its own.
    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.mark.0.load(Relaxed) != self.mark.1
    }

    #[inline(always)]
    pub fn enter(&self, pace: &Pace) {
        match &*self.source {
            _ if self.is_inherited() => {}
            Source::Perf(ring) => ring.skip(),
            Source::Timer(timer) => timer.enter(pace),
        }
    }

    #[inline(always)]
    pub fn leave(&self, pace: &Pace) {
        if let Source::Timer(timer) = &*self.source {
            timer.leave(pace);
        }
    }

    /// The oldest sample since [`Self::enter`] that has not been read.
    #[inline(always)]
    pub fn next(&self) -> Option<Sample> {
        match &*self.source {
            _ if self.is_inherited() => None,
            Source::Perf(ring) => ring.has_any().then(|| ring.next())?,
            Source::Timer(timer) => timer.next(),
        }
    }
}

impl Drop for OwnThread {
    fn drop(&mut self) {
        // In a forked child, the ring's address may have come to be the program's.
        if !self.is_inherited() {
            // SAFETY: it is dropped only here, once.
            unsafe { ManuallyDrop::drop(&mut self.source) };
        }
    }
}
