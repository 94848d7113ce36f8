//! Samples a thread while it is in a `#[kernel]`, or in a part of one that was handed to it.
#![allow(missing_docs, reason = "users never name these")]

use std::cell::{Cell, RefCell};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use kernelscope_core::profile::CPU_DEVICE;
use kernelscope_sampler::{OwnThread, Pace, Reader, Sample};
use kernelscope_scopes::heap::uncounted;
use kernelscope_scopes::{Name, record_sample};
use kernelscope_wire::{Code, Sampling, monotonic_ns};

/// Parts that follow each other faster than this are left alone, since marking them would show.
const SHORTEST_PART_NS: u64 = 2000;
const PARTS_PER_CHECK: u32 = 256;
const LEFT_ALONE_FOR_NS: u64 = 50_000_000;
/// A chunk below the first size is never worth marking, and one of the second always is.
const CHUNK_BYTES: [usize; 2] = [1 << 10, 16 << 10];

/// What the threads that work on one kernel share.
pub struct Sampled {
    calls: Pace,
    parts: Pace,
    /// When its parts were found to be too brief, or 0.
    brief_since_ns: AtomicU64,
    has_samples: AtomicBool,
    /// From other threads, for the call's own thread to record. Nobody waits for the lock, which a
    /// fork could leave locked.
    samples: Mutex<Vec<(Code, u32)>>,
}

thread_local! {
    static IS_IN_KERNEL: Cell<bool> = const { Cell::new(false) };
    static SAMPLER: RefCell<Option<Result<OwnThread, Sampling>>> = const { RefCell::new(None) };
    /// The parts since the last check of their rate, and its time.
    static PARTS: Cell<(u32, u64)> = const { Cell::new((0, 0)) };
}

#[inline(always)]
fn with_sampler(work: impl FnOnce(&OwnThread)) {
    let _ = SAMPLER.try_with(|slot| {
        let Ok(mut slot) = slot.try_borrow_mut() else { return };
        if slot.as_ref().is_none_or(|made| made.as_ref().is_ok_and(OwnThread::is_inherited)) {
            *slot = Some(make_sampler());
        }
        slot.iter().flatten().next().map(work);
    });
}

#[cold]
fn make_sampler() -> Result<OwnThread, Sampling> {
    uncounted(OwnThread::new)
}

#[cold]
fn decode(first: Sample, sampler: &OwnThread, mut take: impl FnMut(Code, u32)) {
    uncounted(|| {
        let mut reader = Reader::of(std::process::id());
        for sample in std::iter::successors(Some(first), |_| sampler.next()) {
            reader.code_at(sample.address).inspect(|code| take(*code, sample.cpu_ms));
        }
    });
}

impl Sampled {
    #[allow(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self {
            calls: Pace::new(),
            parts: Pace::new(),
            brief_since_ns: AtomicU64::new(0),
            has_samples: AtomicBool::new(false),
            samples: Mutex::new(Vec::new()),
        }
    }

    /// Returns whether another kernel is running on this thread. The outermost one gets the samples.
    #[inline(always)]
    pub(crate) fn enter(&self) -> bool {
        let is_nested = IS_IN_KERNEL.replace(true);
        if !is_nested {
            with_sampler(|sampler| sampler.enter(&self.calls));
        }
        is_nested
    }

    #[inline(always)]
    pub(crate) fn leave(&self, kernel: Name, is_nested: bool) {
        let record = |code, cpu_ms| record_sample(Name::Fixed(CPU_DEVICE), kernel, code, cpu_ms);
        IS_IN_KERNEL.set(is_nested);
        if !is_nested {
            with_sampler(|sampler| {
                sampler.leave(&self.calls);
                sampler.next().inspect(|first| decode(*first, sampler, record));
            });
        }
        let brief_since_ns = self.brief_since_ns.load(Relaxed);
        if self.has_samples.load(Relaxed)
            && let Ok(mut samples) = self.samples.try_lock()
        {
            self.has_samples.store(false, Relaxed);
            // Those of brief parts are largely of the marks themselves.
            let kept = samples.drain(..).filter(|_| brief_since_ns == 0);
            uncounted(|| kept.for_each(|(code, cpu_ms)| record(code, cpu_ms)));
        }
        if brief_since_ns != 0 && monotonic_ns() > brief_since_ns + LEFT_ALONE_FOR_NS {
            self.brief_since_ns.store(0, Relaxed);
        }
    }

    #[inline(never)]
    fn enter_part(&'static self, is_large: bool) -> Option<Part> {
        if IS_IN_KERNEL.get() || !crate::is_enabled() {
            return None;
        }
        let (count, since_ns) = PARTS.get();
        PARTS.set((count + u32::from(!is_large), since_ns));
        if count == PARTS_PER_CHECK {
            let now_ns = monotonic_ns();
            PARTS.set((0, now_ns));
            if now_ns - since_ns < u64::from(count) * SHORTEST_PART_NS {
                self.brief_since_ns.store(now_ns, Relaxed);
            }
        }
        IS_IN_KERNEL.set(true);
        with_sampler(|sampler| sampler.enter(&self.parts));
        Some(Part(self))
    }

    /// For a closure that may run on another thread, with the `bytes` of its chunk if it has one.
    #[inline(always)]
    pub fn part(&'static self, bytes: Option<usize>) -> Option<Part> {
        let [is_sizable, is_large] =
            [bytes.is_none_or(|bytes| bytes >= CHUNK_BYTES[0]), bytes >= Some(CHUNK_BYTES[1])];
        (is_large || is_sizable && self.brief_since_ns.load(Relaxed) == 0)
            .then(|| self.enter_part(is_large))?
    }
}

/// How this thread is sampled, or why it is not.
pub fn method() -> Option<Sampling> {
    let method = |made: &Result<OwnThread, Sampling>| {
        made.as_ref().map_or_else(|reason| *reason, OwnThread::method)
    };
    SAMPLER.try_with(|slot| slot.try_borrow().ok()?.as_ref().map(method)).ok()?
}

pub struct Part(&'static Sampled);

impl Drop for Part {
    #[inline(never)]
    fn drop(&mut self) {
        let Sampled { parts, has_samples, samples, .. } = self.0;
        IS_IN_KERNEL.set(false);
        with_sampler(|sampler| {
            sampler.leave(parts);
            let Some(first) = sampler.next() else { return };
            let mut found = Vec::new();
            decode(first, sampler, |code, cpu_ms| found.push((code, cpu_ms)));
            uncounted(move || _ = samples.try_lock().map(|mut samples| samples.extend(found)));
            has_samples.store(true, Relaxed);
        });
    }
}
