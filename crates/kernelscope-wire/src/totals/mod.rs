//! Totals that threads keep for themselves, because scopes are too frequent to be events.
//!
//! They lie in one stretch of zeroed words. Under `kernelscope run` that is shared memory, so the
//! collector reads them just as the program's own `report()` does, and also after the program has
//! died. Records are appended and never move, and each is known by its offset:
//!
//! - a *path* names a place in the call tree, a device, a kernel or an operation;
//! - a *series* holds one thread's totals for one path;
//! - a *page* holds one octave of a series's histogram;
//! - a *board* holds the figures of a cache or a pool.
//!
//! Reading checks every offset: the program can write anywhere in this memory.

mod boards;
mod series;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::codec::{Field, word_enum};
use crate::sync::AtomicU64;
pub use boards::{BoardView, CacheFigures, MissReason, PoolFigures};
pub use series::{Counter, Reading, Writer};

/// Changes with this layout or with [`Link`], unless something is only added in spare room. A test
/// holds the layout against it.
pub const VERSION: u32 = 1;
/// 128 MiB, of which only what is used is ever touched.
pub const WORDS: usize = 16 << 20;
/// The environment variable that holds the probe's path.
pub const PROBE_VARIABLE: &str = "KERNELSCOPE_PROBE";
/// In a function's name, it stands between the function and its module.
pub const MODULE_MARK: char = '\0';
/// The path above all scopes and devices. It has no record.
pub const ROOT: u32 = 0;

/// What a recorder of scopes offers the probe, which is another copy of the code.
#[repr(C)]
pub struct Link {
    pub current: extern "C" fn() -> Innermost,
    /// Takes an API call's ticks out of the innermost scope's own time.
    pub add_child: extern "C" fn(u64),
}

/// The calling thread's innermost scope, and the tick at which it was entered.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Innermost {
    pub path: u32,
    pub since: u64,
}

/// The probe's `kernelscope_attach`: it returns [`WORDS`] words, or null.
pub type Attach = extern "C" fn(version: u32, link: &'static Link) -> *const AtomicU64;

/// The probe's `kernelscope_trace`, for a stretch of a scope in the totals that begin at `words`.
pub type TraceScope = extern "C" fn(words: *const AtomicU64, path: u32, start: u64, end: u64);

/// The first words.
#[derive(Clone, Copy)]
pub enum Header {
    /// The Unix time, in nanoseconds, from which the series count theirs.
    Origin,
    /// Nanoseconds from then to the last reset.
    ResetAt,
    TracksHeap,
    /// Its scopes are NVTX ranges.
    HoldsRanges,
    UsesCounterClock,
    /// A timeline is being kept.
    WantsTrace,
    /// The peaks of the C library's heap, or 0.
    HeapInUse,
    HeapHeld,
    OverLimit,
    Dropped,
    Used,
    NewestSeries,
    NewestBoard,
    TagWords,
    /// A bit for each [`Sampling`](crate::Sampling) of its threads.
    Sampling,
}

const TAGS: usize = 16;
const MAX_TAG_WORDS: usize = if cfg!(loom) { 8 } else { 4096 };
const FIRST_RECORD: usize = TAGS + MAX_TAG_WORDS;
/// A path's name is cut to this many bytes.
pub const MAX_NAME_BYTES: usize = 1024;
const MAX_PATH_WORDS: usize = 4 + MAX_NAME_BYTES / 8;

word_enum! {
    /// What a path stands for.
    #[derive(Hash)]
    Subject {
        Scope,
        Device,
        /// Under a device.
        Kernel,
        /// Under a kernel, and named after what the samples are based on.
        Memory,
        /// Under a kernel: its memory samples in size classes, and what it did with buffers.
        Buffers,
        /// Under a kernel, and named after the number of a [`Code`](crate::Code).
        Code,
        /// Under a device.
        Operation,
        /// Named after its kernel type.
        Cache,
        Pool,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub subject: Subject,
    pub parent: u32,
    /// The scope that it ran directly under, which differs from `parent` where recursion is folded.
    pub caller: u32,
    pub name: String,
}

#[derive(Clone, Copy)]
pub struct Totals<'a>(pub &'a [AtomicU64]);

impl<'a> Totals<'a> {
    #[inline]
    pub fn header(self, word: Header) -> &'a AtomicU64 {
        &self.0[word as usize]
    }

    /// Takes `words` in whole cache lines, unless that would use more than `eighths` of the room.
    /// New paths run out first and pages last, so that what has begun can go on.
    fn allocate(self, words: usize, eighths: usize) -> Option<u32> {
        let words = words.next_multiple_of(8) as u64;
        let room = (self.0.len() / 8 * eighths).saturating_sub(FIRST_RECORD) as u64;
        let fitting = |used: u64| used.checked_add(words).filter(|after| *after <= room);
        let used = self.header(Header::Used).fetch_update(Relaxed, Relaxed, fitting).ok()?;
        Some((FIRST_RECORD as u64 + used) as u32)
    }

    fn store(self, offset: usize, encode: impl FnOnce(&mut dyn FnMut(u64))) {
        let mut slots = self.0[offset..].iter();
        encode(&mut |word| _ = slots.next().map(|slot| slot.store(word, Relaxed)));
    }

    fn load(self, offset: usize, words: usize) -> Option<Vec<u64>> {
        Some(self.0.get(offset..)?.iter().take(words).map(|word| word.load(Relaxed)).collect())
    }

    /// `name` must be no longer than [`MAX_NAME_BYTES`].
    pub fn add_path(self, subject: Subject, parent: u32, caller: u32, name: &str) -> Option<u32> {
        let offset = self.allocate(3 + name.words(), 6)?;
        self.store(offset as usize, |mut put| {
            subject.encode(&mut put);
            parent.encode(&mut put);
            caller.encode(&mut put);
            name.encode(&mut put);
        });
        Some(offset)
    }

    /// A path's parent always lies before it.
    pub fn path(self, offset: u32) -> Option<Path> {
        let words = self.load(offset as usize, MAX_PATH_WORDS).filter(|_| offset != ROOT)?;
        let words = &mut &words[..];
        let (subject, parent, caller) =
            (Field::decode(words)?, u32::decode(words)?, u32::decode(words)?);
        let name = <&str>::decode(words)?.into();
        (parent < offset).then_some(Path { subject, parent, caller, name })
    }

    /// Replaces the tags, unless they are more than 32 KiB. One thread at a time may call it.
    pub fn set_tags<'t>(self, tags: impl Iterator<Item = (&'t str, &'t str)>) -> bool {
        let mut words = Vec::new();
        tags.flat_map(|(key, value)| [key, value])
            .for_each(|text| text.encode(&mut |w| words.push(w)));
        if words.len() <= MAX_TAG_WORDS {
            self.store(TAGS, |put| words.iter().copied().for_each(put));
            self.header(Header::TagWords).store(words.len() as u64, Release);
        }
        words.len() <= MAX_TAG_WORDS
    }

    pub fn tags(self) -> Vec<(String, String)> {
        let count = (self.header(Header::TagWords).load(Acquire) as usize).min(MAX_TAG_WORDS);
        let words = self.load(TAGS, count).unwrap_or_default();
        let mut rest = &words[..];
        let mut text = || <&str>::decode(&mut rest).map(String::from);
        std::iter::from_fn(|| text().zip(text())).collect()
    }
}
