//! One thread's totals for one path. That thread writes with plain loads and stores, and any
//! number of others read.
//!
//! A sequence number, odd during a write, tells a reader whether its copy is whole. A writer that
//! never rests would starve it, so a reader that has failed diverts the writer to the series's
//! twin, and reads the twin after sending the writer back. Neither ever makes the writer wait.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Instant;

use super::{Header, Totals};
use crate::buckets::{OCTAVES, PER_OCTAVE, bucket_of};
use crate::sync::{AtomicU64, fence, yield_now};

/// Figures beside the distribution. Times count from [`Header::Origin`].
#[derive(Clone, Copy)]
pub enum Counter {
    SelfNs,
    /// The part of its calls in which a task was not being polled.
    AwayNs,
    /// Of the CPU kernels that it called, and of the work that it reported.
    DeviceNs,
    ReportedNs,
    /// Without those of its children, like the next two.
    Allocations,
    AllocatedBytes,
    UnmatchedFrees,
    PeakBytes,
    Failures,
    /// 0 if there was none.
    FirstAt,
    LastAt,
    /// A kernel's first success in its process, which is kept out of its distribution.
    WarmUpAt,
    WarmUpNs,
    Bytes,
    /// These are for a kernel's buffers. There, `Allocations` takes in pool requests, and
    /// `AllocatedBytes` and `Bytes` are what pools lent and what was asked of them.
    PoolHits,
    Fresh,
    ReadOnly,
    /// Calls that allocated much and freed it again, and those bytes.
    Churned,
    ChurnedBytes,
    Samples,
    /// Operations whose size is unknown.
    Unsized,
}

impl Counter {
    /// In a kernel's own series, which has no other use for it: set by its first success.
    pub const HAS_SUCCEEDED: Self = Self::Fresh;
}

const SEQUENCE: usize = 0;
const REQUESTS: usize = 1;
/// Calls entered less calls ended. A task may end on another thread, so it wraps.
const OPEN: usize = 2;
/// Inverted, so that 0 stands for no value yet.
const NOT_MIN: usize = 3;
const MAX: usize = 4;
const SUM: usize = 5;
const SQUARES: usize = 7;
const COUNTERS: usize = 9;
const PATH: usize = COUNTERS + Counter::Unsized as usize + 1;
const OLDER: usize = PATH + 1;
const TWIN: usize = PATH + 2;
const PAGES: usize = PATH + 3;
/// With a spare cache line, since the memory itself need not begin on one.
const SERIES_WORDS: usize = PAGES + OCTAVES + 8;

const DIVERT: u64 = 1;
const RESET: u64 = 2;

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    totals: Totals<'a>,
    words: &'a [AtomicU64; SERIES_WORDS],
}

/// A copy of a series, or of its twin.
pub struct Reading {
    pub path: u32,
    pub open: i64,
    pub min: u64,
    pub max: u64,
    pub sum: u128,
    pub squares: u128,
    /// Those in use, in rising order, with their counts.
    pub buckets: Vec<(usize, u64)>,
    counters: [u64; PATH - COUNTERS],
}

impl std::ops::Index<Counter> for Reading {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.counters[counter as usize]
    }
}

#[inline(always)]
fn bump(word: &AtomicU64, by: u64) {
    word.store(word.load(Relaxed).wrapping_add(by), Relaxed);
}

impl<'a> Totals<'a> {
    #[inline(always)]
    pub fn series(self, offset: u32) -> Option<Writer<'a>> {
        Some(Writer { totals: self, words: self.0.get(offset as usize..)?.first_chunk()? })
    }

    pub fn add_series(self, path: u32) -> Option<u32> {
        let offset = self.allocate(SERIES_WORDS, 7)?;
        let words = self.series(offset)?.words;
        words[PATH].store(path.into(), Relaxed);
        let link = |older| Some(offset.into()).inspect(|_| words[OLDER].store(older, Relaxed));
        self.header(Header::NewestSeries).fetch_update(AcqRel, Acquire, link).ok().map(|_| offset)
    }

    fn all_series(self) -> impl Iterator<Item = Writer<'a>> {
        let at = move |word: &AtomicU64| self.linked(word);
        let newest = at(self.header(Header::NewestSeries));
        std::iter::successors(newest, move |series| at(&series.words[OLDER]))
            .take(self.0.len() / SERIES_WORDS)
    }

    fn linked(self, offset: &AtomicU64) -> Option<Writer<'a>> {
        self.series(Some(offset.load(Acquire) as u32).filter(|offset| *offset != 0)?)
    }

    /// Every series from now on reads as empty, until its writer has cleared it.
    pub fn reset(self) {
        self.all_series().for_each(|series| _ = series.words[REQUESTS].fetch_or(RESET, AcqRel));
    }

    /// Copies every series. One whose writer is still halfway through a call at `deadline`, having
    /// been killed or stopped, may hold a part of that call.
    pub fn read(self, deadline: Instant) -> impl Iterator<Item = Reading> {
        self.all_series()
            .flat_map(move |series| {
                let (path, requests) = (series.path(), &series.words[REQUESTS]);
                let open = series.words[OPEN].load(Relaxed) as i64;
                if requests.load(Acquire) & RESET != 0 {
                    return [Some(Reading { path, open, ..Reading::empty() }), None];
                }
                let main = series.copy(deadline, || _ = requests.fetch_or(DIVERT, AcqRel));
                let send_back = || _ = requests.fetch_and(!DIVERT, AcqRel);
                if requests.load(Relaxed) & DIVERT != 0 {
                    send_back();
                }
                let twin =
                    self.linked(&series.words[TWIN]).map(|twin| twin.copy(deadline, send_back));
                [Some(Reading { path, open, ..main }), twin.map(|twin| Reading { path, ..twin })]
            })
            .flatten()
    }
}

impl Reading {
    fn empty() -> Self {
        Self {
            path: 0,
            open: 0,
            min: u64::MAX,
            max: 0,
            sum: 0,
            squares: 0,
            buckets: vec![],
            counters: [0; _],
        }
    }
}

impl<'a> Writer<'a> {
    pub fn path(self) -> u32 {
        self.words[PATH].load(Relaxed) as u32
    }

    #[inline(always)]
    pub fn count_open(self, by: i64) {
        bump(&self.words[OPEN], by as u64);
    }

    /// Makes the writes of `change` appear to readers all at once. The methods below are for it.
    #[inline(always)]
    pub fn update(self, change: impl FnOnce(Self)) {
        let target = if self.words[REQUESTS].load(Relaxed) == 0 { self } else { self.heed() };
        target.guarded(change);
    }

    #[inline(always)]
    fn guarded(self, change: impl FnOnce(Self)) {
        let sequence = self.words[SEQUENCE].load(Relaxed);
        self.words[SEQUENCE].store(sequence | 1, Relaxed);
        fence(Release);
        change(self);
        self.words[SEQUENCE].store((sequence | 1).wrapping_add(1), Release);
    }

    /// Does what readers have asked for, and returns where to write.
    #[cold]
    fn heed(self) -> Self {
        let twin = || self.totals.linked(&self.words[TWIN]);
        let requests = self.words[REQUESTS].load(Acquire);
        if requests & RESET != 0 {
            [self].into_iter().chain(twin()).for_each(|series| series.guarded(Self::clear));
            self.words[REQUESTS].fetch_and(!RESET, AcqRel);
        }
        if requests & DIVERT == 0 {
            return self;
        }
        if twin().is_none() {
            let offset = self.totals.allocate(SERIES_WORDS, 7).unwrap_or(0);
            self.words[TWIN].store(offset.into(), Release);
        }
        twin().unwrap_or(self)
    }

    fn clear(self) {
        let pages = (0..OCTAVES).filter_map(|octave| self.page(octave)).flatten();
        self.words[NOT_MIN..PATH].iter().chain(pages).for_each(|word| word.store(0, Relaxed));
    }

    #[inline(always)]
    fn page(self, octave: usize) -> Option<&'a [AtomicU64; PER_OCTAVE]> {
        let offset = self.words[PAGES + octave].load(Relaxed) as usize;
        self.totals.0.get(offset..).filter(|_| offset != 0)?.first_chunk()
    }

    #[cold]
    fn add_page(self, octave: usize) -> Option<&'a [AtomicU64; PER_OCTAVE]> {
        let offset = self.totals.allocate(PER_OCTAVE + 8, 8);
        self.words[PAGES + octave].store(offset.unwrap_or(0).into(), Relaxed);
        self.totals.header(Header::Dropped).fetch_add(offset.is_none().into(), Relaxed);
        self.page(octave)
    }

    /// Adds a value to the distribution.
    #[inline(always)]
    pub fn record(self, value: u64) {
        let bucket = bucket_of(value);
        let octave = bucket / PER_OCTAVE;
        let Some(page) = self.page(octave).or_else(|| self.add_page(octave)) else { return };
        self.raise_word(NOT_MIN, !value);
        self.raise_word(MAX, value);
        self.add_wide(SUM, value.into());
        self.add_wide(SQUARES, u128::from(value).pow(2));
        bump(&page[bucket % PER_OCTAVE], 1);
    }

    #[inline(always)]
    fn wide(self, index: usize) -> u128 {
        u128::from(self.words[index].load(Relaxed))
            | u128::from(self.words[index + 1].load(Relaxed)) << 64
    }

    #[inline(always)]
    fn add_wide(self, index: usize, value: u128) {
        let (low, carries) = self.words[index].load(Relaxed).overflowing_add(value as u64);
        if carries || value >> 64 != 0 {
            let total = self.wide(index).saturating_add(value);
            self.words[index + 1].store((total >> 64) as u64, Relaxed);
            return self.words[index].store(total as u64, Relaxed);
        }
        self.words[index].store(low, Relaxed);
    }

    #[inline(always)]
    fn raise_word(self, index: usize, value: u64) {
        if value > self.words[index].load(Relaxed) {
            self.words[index].store(value, Relaxed);
        }
    }

    #[inline(always)]
    pub fn get(self, counter: Counter) -> u64 {
        self.words[COUNTERS + counter as usize].load(Relaxed)
    }

    #[inline(always)]
    pub fn add(self, counter: Counter, value: u64) {
        self.words[COUNTERS + counter as usize]
            .store(self.get(counter).saturating_add(value), Relaxed);
    }

    #[inline(always)]
    pub fn raise(self, counter: Counter, value: u64) {
        self.raise_word(COUNTERS + counter as usize, value);
    }

    fn copy(self, deadline: Instant, on_clash: impl Fn()) -> Reading {
        loop {
            let sequence = self.words[SEQUENCE].load(Acquire);
            let pages = (0..OCTAVES)
                .filter_map(|octave| Some((octave * PER_OCTAVE..).zip(self.page(octave)?)));
            let buckets = pages.flatten().map(|(bucket, count)| (bucket, count.load(Relaxed)));
            let reading = Reading {
                min: !self.words[NOT_MIN].load(Relaxed),
                max: self.words[MAX].load(Relaxed),
                sum: self.wide(SUM),
                squares: self.wide(SQUARES),
                buckets: buckets.filter(|(_, count)| *count > 0).collect(),
                counters: std::array::from_fn(|index| self.words[COUNTERS + index].load(Relaxed)),
                ..Reading::empty()
            };
            fence(Acquire);
            let is_whole = sequence & 1 == 0 && sequence == self.words[SEQUENCE].load(Relaxed);
            if is_whole || Instant::now() >= deadline {
                return reading;
            }
            on_clash();
            yield_now();
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::*;
    use super::*;
    use crate::buckets::bucket_of;

    /// A program that was built with an earlier library writes this layout.
    #[test]
    fn the_layout_is_that_of_its_version() {
        use Counter::*;
        use Header::*;
        let headers = [
            Origin,
            ResetAt,
            TracksHeap,
            HoldsRanges,
            UsesCounterClock,
            WantsTrace,
            HeapInUse,
            HeapHeld,
            OverLimit,
            Dropped,
            Used,
            NewestSeries,
            NewestBoard,
            TagWords,
        ];
        let counters = [
            SelfNs,
            AwayNs,
            DeviceNs,
            ReportedNs,
            Allocations,
            AllocatedBytes,
            UnmatchedFrees,
            PeakBytes,
            Failures,
            FirstAt,
            LastAt,
            WarmUpAt,
            WarmUpNs,
            Bytes,
            PoolHits,
            Fresh,
            ReadOnly,
            Churned,
            ChurnedBytes,
            Samples,
            Unsized,
        ];
        assert!((0..).zip(headers).all(|(place, header)| header as usize == place));
        assert!((0..).zip(counters).all(|(place, counter)| counter as usize == place));
        assert_eq!(
            format!("{:?}", &Subject::ALL[..9]),
            "[Scope, Device, Kernel, Memory, Buffers, Code, Operation, Cache, Pool]"
        );
        assert_eq!(
            [
                VERSION as usize,
                WORDS,
                TAGS,
                FIRST_RECORD,
                PATH,
                SERIES_WORDS,
                PER_OCTAVE,
                bucket_of(123_456),
                size_of::<Link>(),
                size_of::<Innermost>(),
                size_of::<CacheFigures>(),
                size_of::<PoolFigures>()
            ],
            [1, 16 << 20, 16, 4112, 30, 100, 64, 760, 16, 16, 192, 72],
        );
    }
}
