//! Timers on the threads that a CPU driver has started, and on no others.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process;

use kernelscope_wire::Code;

use crate::Sample;
use crate::guarded::SignalStack;
use crate::kernel_code::{KernelCode, Mapping, executable_mappings};
use crate::station::Station;
use crate::timer::{self, Timer, this_thread};

/// The libraries that start PoCL's workers and Intel's.
const STARTERS: [&str; 2] = ["/libpocl", "/libtbb."];
/// In glibc's record of a thread, the function that it started in lies this near its robust list.
const RECORD_WORDS: usize = 128;

pub struct DriverThreads {
    /// `None` for a thread that is not a driver's, or cannot be sampled.
    timers: BTreeMap<i32, Option<Timer>>,
    code: KernelCode,
}

pub(crate) fn threads_of(pid: u32) -> BTreeSet<i32> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect()
}

/// No driver names its threads, so they are known by the function that they started in. It is
/// `None` for a thread that has not run yet.
fn is_a_drivers(thread: i32, mappings: &[Mapping]) -> Option<bool> {
    let (mut list, mut length, mut record) = (0u64, 0usize, [0; 8 * RECORD_WORDS]);
    // SAFETY: the call only writes to the two integers.
    unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &raw mut list, &raw mut length) };
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut record, list).ok()?;
    let words = record.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
    let mut libraries =
        words.filter_map(|word| mappings.iter().find(|mapping| mapping.range.contains(&word)));
    let is_starter = |mapping: &Mapping| STARTERS.iter().any(|name| mapping.path.contains(name));
    Some(thread != process::id() as i32 && libraries.any(is_starter))
}

/// For a thread that is about to run one of the program's callbacks, which may switch to a stack
/// that has no room for a signal.
pub fn give_driver_thread_a_stack() {
    thread_local!(static STACK: OnceCell<Option<SignalStack>> = const { OnceCell::new() });
    let make = || {
        is_a_drivers(this_thread(), &executable_mappings(process::id()))?.then_some(())?;
        SignalStack::new().filter(SignalStack::install)
    };
    let _ = STACK.try_with(|stack| _ = stack.get_or_init(make));
}

impl Default for DriverThreads {
    fn default() -> Self {
        Self { timers: BTreeMap::new(), code: KernelCode::of(process::id()) }
    }
}

impl DriverThreads {
    pub fn find_threads(&mut self) {
        let (alive, mappings) = (threads_of(process::id()), OnceCell::new());
        self.timers.retain(|thread, _| alive.contains(thread));
        // The newest first, in case there are more than can be sampled.
        for thread in alive.into_iter().rev() {
            let mappings = || mappings.get_or_init(|| executable_mappings(process::id()));
            if !self.timers.contains_key(&thread)
                && let Some(is_a_drivers) = is_a_drivers(thread, mappings())
            {
                self.timers.insert(thread, is_a_drivers.then(|| Timer::new(thread)).flatten());
            }
        }
        self.resume();
    }

    /// Stops the timers if the program has taken the signal over.
    pub fn check_signal(&mut self) {
        if self.timers.values().any(Option::is_some) && !timer::is_ours() {
            self.timers.values_mut().for_each(|timer| *timer = None);
        }
    }

    fn resume(&self) {
        self.timers.values().flatten().for_each(Timer::resume);
    }

    /// Hands `take` the new samples that lie in a kernel, also those of [`crate::OwnThread`]s.
    pub fn drain(&mut self, take: impl FnMut(Sample, Code)) {
        self.code.judge(Station::read_all(), take);
        self.resume();
    }
}
