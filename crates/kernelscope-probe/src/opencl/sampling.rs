//! Sampling CPU devices with timers, where the collector cannot do it from outside.
//!
//! The driver's own threads are sampled all the time. A thread that launches is sampled only while
//! it waits, which is when Intel's runtime puts it to work.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernelscope_sampler::{self as sampler, DriverThreads, OwnThread, Pace};
use kernelscope_wire::Event;

use crate::lock;
use crate::process::Process;

/// In ticks, which are a nanosecond or somewhat less.
const BETWEEN_CHECKS: u64 = 500_000;
const MOST_BETWEEN_SEARCHES: u64 = 1 << 30;

static REPORTED: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Sampling {
    next_check: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    threads: DriverThreads,
    next_search: u64,
    between_searches: u64,
}

/// A thread's own sampler, from its first launch on a CPU device.
#[derive(Default)]
pub struct Launcher {
    has_launched: bool,
    sampler: Option<OwnThread>,
    waits: Pace,
}

impl Launcher {
    #[inline(always)]
    pub fn launch(&mut self, now: u64, process: &Process) {
        if !self.has_launched {
            self.begin(process);
        }
        let sampling = &process.opencl.sampling;
        if now >= sampling.next_check.load(Relaxed) {
            sampling.check(now, process);
        }
    }

    #[cold]
    fn begin(&mut self, process: &Process) {
        self.has_launched = true;
        if process.sender.is_sampled_from_outside() {
            return;
        }
        let sampler = OwnThread::with_timer();
        let method = sampler.as_ref().map_or_else(|reason| *reason, OwnThread::method);
        process.sender.send_ordered(Event::Sampling { method });
        self.sampler = sampler.ok();
    }

    #[inline(always)]
    pub fn begin_wait(&self) {
        self.sampler.iter().for_each(|sampler| sampler.enter(&self.waits));
    }

    #[inline(always)]
    pub fn end_wait(&self) {
        self.sampler.iter().for_each(|sampler| sampler.leave(&self.waits));
    }
}

impl Sampling {
    #[cold]
    fn check(&self, now: u64, process: &Process) {
        if process.sender.is_sampled_from_outside() || sampler::is_switched_off() {
            return self.next_check.store(u64::MAX, Relaxed);
        }
        self.next_check.store(now + BETWEEN_CHECKS, Relaxed);
        let Ok(mut state) = self.state.try_lock() else { return };
        state.threads.check_signal();
        if now >= state.next_search {
            state.between_searches =
                (2 * state.between_searches).clamp(BETWEEN_CHECKS, MOST_BETWEEN_SEARCHES);
            state.next_search = now + state.between_searches;
            state.threads.find_threads();
        }
    }
}

/// For a thread that is about to run one of the program's callbacks. Timers begin with the first check.
pub fn before_callback(process: &Process) {
    if !process.sender.is_sampled_from_outside()
        && process.opencl.sampling.next_check.load(Relaxed) > 0
    {
        sampler::give_driver_thread_a_stack();
    }
}

/// Sends the samples so far. They must arrive before the end of the kernel that they are from.
#[inline(always)]
pub fn report() {
    if sampler::taken() != REPORTED.load(Acquire) {
        Process::if_attached().inspect(|process| send(process));
    }
}

#[cold]
fn send(process: &Process) {
    let mut state = lock(&process.opencl.sampling.state);
    let (taken, ticks_of) = (sampler::taken(), process.calibration.ticks_of());
    state.threads.drain(|sample, code| {
        process.sender.send_ordered(Event::Sample {
            at: ticks_of(sample.at_ns),
            cpu_ms: sample.cpu_ms,
            code: code.into(),
        });
    });
    REPORTED.store(taken, Release);
}
