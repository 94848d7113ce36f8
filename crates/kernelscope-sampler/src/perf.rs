//! Sampling one thread with the software clock of `perf_event_open`. The kernel writes the samples
//! into shared pages, and the thread is told nothing.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{fs, io, ptr};

use perf_event_open_sys::bindings::*;

use crate::Sample;

const PAGE_BYTES: usize = 4096;
const PERIOD_MS: u32 = 3;
/// A little off the round figure, so that it keeps step with no loop of the program's.
const PERIOD_NS: u64 = PERIOD_MS as u64 * 1_000_000 - 7919;
const HEAD: usize = std::mem::offset_of!(perf_event_mmap_page, data_head) / 8;
const TAIL: usize = std::mem::offset_of!(perf_event_mmap_page, data_tail) / 8;

/// A forked child does not have its pages.
pub struct Ring {
    start: *mut AtomicU64,
    /// Of samples, behind the first page. It is a power of 2.
    words: usize,
}

// SAFETY: the memory is only ever reached through atomics.
unsafe impl Send for Ring {}

fn open(thread: i32) -> io::Result<i32> {
    let mut about = perf_event_attr::default();
    (about.size, about.type_) = (PERF_ATTR_SIZE_VER5, PERF_TYPE_SOFTWARE);
    about.config = PERF_COUNT_SW_TASK_CLOCK.into();
    about.sample_period = PERIOD_NS;
    about.sample_type = (PERF_SAMPLE_IP | PERF_SAMPLE_TIME).into();
    about.clockid = libc::CLOCK_MONOTONIC;
    about.set_use_clockid(1);
    about.set_exclude_kernel(1);
    about.set_exclude_hv(1);
    // SAFETY: the call only reads `about`, which is at least as large as it says.
    match unsafe {
        perf_event_open_sys::perf_event_open(
            &mut about,
            thread,
            -1,
            -1,
            PERF_FLAG_FD_CLOEXEC.into(),
        )
    } {
        ..0 => Err(io::Error::last_os_error()),
        file => Ok(file),
    }
}

/// Under a seccomp filter the call is not tried, since some filters kill for it.
pub fn is_allowed() -> bool {
    let status = fs::read("/proc/thread-self/status").unwrap_or_default();
    // Rights are checked before the thread is looked for, and a real one would take milliseconds.
    String::from_utf8_lossy(&status).contains("\nSeccomp:\t0\n")
        && open(i32::MAX).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

impl Ring {
    /// Each of the `pages`, a power of 2, holds half a second. It keeps no descriptor.
    pub fn open(thread: i32, pages: usize) -> Option<Self> {
        let (file, access) = (open(thread).ok()?, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel picks the address, and the descriptor is ours. The mapping keeps the
        // event alive.
        let start = unsafe {
            let start = libc::mmap(
                ptr::null_mut(),
                (1 + pages) * PAGE_BYTES,
                access,
                libc::MAP_SHARED,
                file,
                0,
            );
            libc::close(file);
            start
        };
        (start != libc::MAP_FAILED)
            .then(|| Self { start: start.cast(), words: pages * PAGE_BYTES / 8 })
    }

    #[inline(always)]
    fn all(&self) -> &[AtomicU64] {
        // SAFETY: `open` mapped this many aligned words, which stay until `drop`.
        unsafe { std::slice::from_raw_parts(self.start, PAGE_BYTES / 8 + self.words) }
    }

    /// Drops the samples so far.
    #[inline(always)]
    pub fn skip(&self) {
        self.all()[TAIL].store(self.all()[HEAD].load(Relaxed), Relaxed);
    }

    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.all()[TAIL].load(Relaxed) != self.all()[HEAD].load(Acquire)
    }

    pub fn next(&self) -> Option<Sample> {
        while self.has_any() {
            let tail = self.all()[TAIL].load(Relaxed);
            let word = |index: usize| {
                self.all()[PAGE_BYTES / 8 + (tail as usize / 8 + index) % self.words].load(Relaxed)
            };
            let [header, address, at_ns] = [0, 1, 2].map(word);
            self.all()[TAIL].store(tail + (header >> 48).max(8), Release);
            if header as u32 == PERF_RECORD_SAMPLE {
                return Some(Sample { address, at_ns, cpu_ms: PERIOD_MS });
            }
        }
        None
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the range that `open` mapped, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.start.cast(), size_of_val(self.all())) };
    }
}
