//! The scopes that one thread has open in one store, and the arithmetic of closing them.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernelscope_wire::totals::{Counter, ROOT, Writer};

use crate::branches::{Branch, Branches};
use crate::heap::{self, Heap, uncounted};
use crate::{Store, lock};

/// Deeper scopes are counted as dropped. Only timers that are forgotten get this far.
const MAX_DEPTH: usize = 1 << 20;
/// Threads take tokens from the common counter in blocks of this many.
const TOKENS_AT_ONCE: u64 = 1 << 16;

/// Names one open scope, among those of all threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(NonZeroU64);

pub struct Stack {
    pub store: Arc<Store>,
    pub branches: Branches,
    pub frames: Vec<Frame>,
    /// For each frame, the heap counters of the one below it. Empty if the heap is not tracked.
    outer_heaps: Vec<Heap>,
    next_token: u64,
    /// It gives way as soon as it is empty.
    pub is_guest: bool,
}

/// One stretch of a scope on this thread. A task's scope has one for each poll.
#[derive(Clone, Copy)]
pub struct Frame {
    pub token: Token,
    pub branch: Branch,
    pub start: u64,
    pub children_ns: u64,
    /// From the scope's beginning to `start`, and the part of that in which it was paused.
    pub earlier_ns: u64,
    pub away_ns: u64,
    /// It only lends its place to work on this thread, and is no call.
    pub is_borrowed: bool,
}

/// Why a frame is being taken off.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaving {
    Ends,
    Pauses,
    /// Its call is recorded elsewhere.
    Discarded,
}

#[derive(Clone, Copy)]
pub struct Ended {
    pub duration_ns: u64,
    /// `None` if the heap is not tracked.
    pub peak_bytes: Option<u64>,
    /// The part of that which was given back.
    pub transient_bytes: u64,
    pub allocations: u64,
    /// When it began, in the store's nanoseconds.
    pub began_at: u64,
}

impl Frame {
    #[inline(always)]
    pub fn new(token: Token, branch: Branch) -> Self {
        Self {
            token,
            branch,
            start: 0,
            children_ns: 0,
            earlier_ns: 0,
            away_ns: 0,
            is_borrowed: false,
        }
    }
}

impl Stack {
    pub fn new(store: Arc<Store>, is_guest: bool) -> Self {
        let branches = lock(&store.idle).pop().unwrap_or_default();
        Self {
            store,
            branches,
            frames: Vec::new(),
            outer_heaps: Vec::new(),
            next_token: 0,
            is_guest,
        }
    }

    pub fn retire(self) {
        lock(&self.store.idle).push(self.branches);
    }

    #[inline(always)]
    pub fn path(&self) -> u32 {
        self.frames.last().map_or(ROOT, |frame| frame.branch.path)
    }

    #[inline(always)]
    pub fn token(&mut self) -> Token {
        if self.next_token.is_multiple_of(TOKENS_AT_ONCE) {
            static BLOCKS: AtomicU64 = AtomicU64::new(0);
            self.next_token = BLOCKS.fetch_add(TOKENS_AT_ONCE, Relaxed);
        }
        self.next_token += 1;
        Token(NonZeroU64::new(self.next_token).unwrap_or(NonZeroU64::MAX))
    }

    #[inline(always)]
    pub fn series(&self, branch: Branch) -> Option<Writer<'_>> {
        self.store.totals().series(branch.series)
    }

    /// Begins a call of `branch`.
    #[inline(always)]
    pub fn open(&mut self, branch: Branch) -> Option<Token> {
        let token = self.token();
        self.make_room()?;
        self.series(branch)?.count_open(1);
        self.push(Frame::new(token, branch));
        Some(token)
    }

    #[inline(always)]
    pub fn make_room(&mut self) -> Option<()> {
        if self.frames.len() == self.frames.capacity() { self.grow() } else { Some(()) }
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        if self.frames.len() >= MAX_DEPTH {
            return self.store.count_dropped();
        }
        uncounted(|| {
            self.frames.reserve(16);
            self.outer_heaps.reserve(self.frames.capacity() - self.outer_heaps.len());
        });
        Some(())
    }

    /// There must be room. The clock is read last, to keep this work out of the scope's time.
    #[inline(always)]
    pub fn push(&mut self, frame: Frame) {
        if self.store.tracks_heap {
            self.outer_heaps.push(heap::replace(Heap::default()));
        }
        self.frames.push_mut(frame).start = self.store.clock.now();
    }

    pub fn position(&self, token: Token) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.token == token)
    }

    #[inline(always)]
    pub fn pop(&mut self, now: u64, leaving: Leaving) -> Option<(Frame, Ended)> {
        let frame = self.frames.pop()?;
        let own_heap = self.outer_heaps.pop().map(|outer| {
            let own = heap::replace(outer);
            heap::replace(outer.after(&own));
            own
        });
        Some((frame, self.account(&frame, self.frames.len(), now, now, own_heap, leaving)))
    }

    /// Takes off any frame. One that is not the innermost gave way to the next when that began.
    pub fn remove(&mut self, index: usize, now: u64, leaving: Leaving) -> Option<(Frame, Ended)> {
        let Some(gave_way_at) = self.frames.get(index + 1).map(|next| next.start) else {
            return self.pop(now, leaving);
        };
        let frame = self.frames.remove(index);
        let own_heap = self.store.tracks_heap.then(|| {
            let own = self.outer_heaps.remove(index + 1);
            self.outer_heaps[index] = self.outer_heaps[index].after(&own);
            own
        });
        Some((frame, self.account(&frame, index, gave_way_at, now, own_heap, leaving)))
    }

    /// Records a frame that was at `depth`, and was the thread's concern until `until`.
    #[inline(always)]
    fn account(
        &mut self,
        frame: &Frame,
        depth: usize,
        until: u64,
        now: u64,
        heap: Option<Heap>,
        leaving: Leaving,
    ) -> Ended {
        let since_start =
            |ticks: u64| self.store.scale.duration_ns(ticks.saturating_sub(frame.start));
        let is_timed = !frame.is_borrowed && leaving != Leaving::Discarded;
        let held_ns = if is_timed { since_start(until) } else { frame.children_ns };
        let duration_ns = frame.earlier_ns + since_start(now);
        if let Some(series) = self.series(frame.branch) {
            let ends = is_timed && leaving == Leaving::Ends;
            series.update(
                #[inline(always)]
                |series| {
                    series.add(Counter::SelfNs, held_ns.saturating_sub(frame.children_ns));
                    if let Some(heap) = heap {
                        series.add(Counter::Allocations, heap.allocations);
                        series.add(Counter::AllocatedBytes, heap.allocated_bytes);
                        series.add(Counter::UnmatchedFrees, heap.unmatched_frees);
                        series.raise(Counter::PeakBytes, heap.peak_bytes());
                    }
                    if ends {
                        if frame.away_ns > 0 {
                            series.add(Counter::AwayNs, frame.away_ns);
                        }
                        series.record(duration_ns);
                    }
                },
            );
            if ends {
                series.count_open(-1);
            }
        }
        if let Some(trace) = self.store.trace.filter(|_| is_timed) {
            std::hint::cold_path();
            trace(self.store.totals().0.as_ptr(), frame.branch.path, frame.start, now);
        }
        if let Some(below) = self.frames.get_mut(depth.wrapping_sub(1)) {
            below.children_ns += held_ns;
        }
        let began_at = self.store.scale.instant_ns(frame.start).max(1);
        Ended {
            duration_ns,
            peak_bytes: heap.map(|heap| heap.peak_bytes()),
            transient_bytes: heap.map_or(0, |heap| heap.transient_bytes()),
            allocations: heap.map_or(0, |heap| heap.all_allocations()),
            began_at,
        }
    }

    /// Ends a call that has no frame here.
    pub fn finish(&mut self, path: u32, duration_ns: u64, away_ns: u64) -> Option<()> {
        let branch = self.branches.of_path(&self.store, Some(path))?;
        let series = self.series(branch)?;
        series.update(|series| {
            series.add(Counter::AwayNs, away_ns);
            series.record(duration_ns);
        });
        series.count_open(-1);
        Some(())
    }
}
