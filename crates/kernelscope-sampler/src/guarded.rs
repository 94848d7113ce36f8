//! A timer on one of the program's own threads, which runs only during a call of ours.
//!
//! For that time the thread has a signal stack of ours, since its own stacks may be too small. The
//! timer is stopped before the call returns, so that no signal is left for the program to find.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::{mem, ptr};

use kernelscope_wire::monotonic_ns;

use crate::timer::{Timer, this_thread};
use crate::{Pace, Sample};

/// Also for the program's own handlers, such as one that reports a crash.
const STACK_BYTES: usize = 256 << 10;
const BETWEEN_TRIES_NS: u64 = 10_000_000;

pub struct SignalStack {
    ours: libc::stack_t,
    replaced: Cell<Option<libc::stack_t>>,
}

impl SignalStack {
    pub fn new() -> Option<Self> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks the address, so no mapping is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), STACK_BYTES, access, kind, -1, 0) };
        let ours = libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: STACK_BYTES };
        (start != libc::MAP_FAILED).then(|| Self { ours, replaced: None.into() })
    }

    /// It fails inside a handler that runs on the thread's present one.
    pub fn install(&self) -> bool {
        // SAFETY: all zeroes is a valid `stack_t`, and `drop` takes ours away before it unmaps it.
        let replaced = unsafe {
            let mut replaced = mem::zeroed();
            (libc::sigaltstack(&self.ours, &mut replaced) == 0).then_some(replaced)
        };
        self.replaced.set(replaced);
        replaced.is_some()
    }

    fn remove(&self) {
        let Some(replaced) = self.replaced.take() else { return };
        // SAFETY: each stack that is put back is one that the thread had, and is still the
        // program's to keep alive. One that the program has set meanwhile stays.
        unsafe {
            let mut present: libc::stack_t = mem::zeroed();
            if libc::sigaltstack(&replaced, &mut present) == 0 && present.ss_sp != self.ours.ss_sp {
                libc::sigaltstack(&present, ptr::null_mut());
            }
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        self.remove();
        // SAFETY: this is the range that `new` mapped, and it is no thread's signal stack now.
        unsafe { libc::munmap(self.ours.ss_sp, STACK_BYTES) };
    }
}

pub struct GuardedTimer {
    timer: Timer,
    stack: SignalStack,
    armed_at_ns: Cell<Option<u64>>,
    /// After a refusal, as for a blocked signal.
    next_try_ns: Cell<u64>,
}

impl GuardedTimer {
    pub fn new() -> Option<Self> {
        let (timer, stack) = (Timer::new(this_thread())?, SignalStack::new()?);
        Some(Self { timer, stack, armed_at_ns: None.into(), next_try_ns: 0.into() })
    }

    #[inline]
    pub fn enter(&self, pace: &Pace) {
        let now_ns = monotonic_ns();
        if now_ns >= self.next_try_ns.get()
            && pace.may_meet_tick(now_ns, self.timer.until_tick_ns(now_ns))
        {
            self.arm(now_ns);
        }
    }

    #[cold]
    fn arm(&self, now_ns: u64) {
        if self.armed_at_ns.get().is_some() {
            return;
        }
        if !(self.timer.is_harmless() && self.stack.install()) {
            return self.next_try_ns.set(now_ns + BETWEEN_TRIES_NS);
        }
        self.armed_at_ns.set(Some(now_ns));
        self.timer.start();
    }

    #[inline]
    pub fn leave(&self, pace: &Pace) {
        if let Some(armed_at_ns) = self.armed_at_ns.take() {
            self.timer.stop();
            self.stack.remove();
            pace.note(armed_at_ns, monotonic_ns());
        }
    }

    #[inline(always)]
    pub fn next(&self) -> Option<Sample> {
        self.timer.next()
    }
}
