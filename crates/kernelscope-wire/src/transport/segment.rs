//! The layout of one process's shared memory: a header, then a pool of chunks.
//!
//! Each thread appends to a chunk of its own, so writing takes no lock. The collector hands full
//! chunks back, and writers take the lowest free one: while it keeps up, only the first few
//! hundred kilobytes are ever touched, however many threads there are.
//!
//! Events that others depend on (definitions, allocations, frees) go one at a time through the
//! journal, and each raises the segment's epoch by 2. A stream carries a mark whenever the epoch
//! has changed: odd for the journal entry that leads to the next epoch, even for ordinary events.
//! Reading in the order of the marks therefore puts every cause before its effects.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::mapping::Mapping;
use crate::sync::AtomicU64;

// The model checker gets few and small chunks, so that a few events fill one.
pub const CHUNKS: usize = if cfg!(loom) { 128 } else { 2048 };
/// Kept for the journal, whose loss would cost far more than one command's.
pub const RESERVED_CHUNKS: usize = 64;
const CHUNK_WORDS: usize = if cfg!(loom) { 13 } else { 2048 };
const CHUNK_HEADER_WORDS: usize = 8;
pub const BODY_WORDS: usize = CHUNK_WORDS - CHUNK_HEADER_WORDS;

// Header words, a cache line apart where different writers meet.
const EPOCH: usize = 0;
const SERIAL: usize = 16;
const DROPPED: usize = 32;
const DROPPED_FROM_JOURNAL: usize = 33;
const TAKEN: usize = 64;
const HEADER_WORDS: usize = 512;
pub const WORDS: usize = HEADER_WORDS + CHUNKS * CHUNK_WORDS;

/// Set in a chunk's length once its writer has left it.
pub const CLOSED: u64 = 1 << 63;
/// The low byte of a mark; the rest is its value. No event has this kind.
pub const MARK: u8 = 0xff;

/// Of [`WORDS`] words.
pub struct Segment(pub Mapping);

#[derive(Clone, Copy)]
pub struct Chunk<'a>(&'a [AtomicU64; CHUNK_WORDS]);

impl Segment {
    #[inline]
    pub fn epoch(&self) -> &AtomicU64 {
        &self.0[EPOCH]
    }

    /// The number of chunks ever taken.
    pub fn serial(&self) -> &AtomicU64 {
        &self.0[SERIAL]
    }

    pub fn dropped(&self, from_journal: bool) -> &AtomicU64 {
        &self.0[if from_journal { DROPPED_FROM_JOURNAL } else { DROPPED }]
    }

    fn taken_bits(&self) -> &[AtomicU64] {
        &self.0[TAKEN..TAKEN + CHUNKS / 64]
    }

    pub fn chunk(&self, index: usize) -> Chunk<'_> {
        Chunk(&self.0[HEADER_WORDS..].as_chunks().0[index])
    }

    /// Takes the lowest free chunk among the first `limit`.
    pub fn take(&self, limit: usize) -> Option<usize> {
        self.taken_bits()[..limit / 64].iter().enumerate().find_map(|(group, bits)| {
            let set_lowest_zero = |taken: u64| Some(taken | taken.checked_add(1)?);
            let before = bits.fetch_update(AcqRel, Relaxed, set_lowest_zero).ok()?;
            Some(group * 64 + before.trailing_ones() as usize)
        })
    }

    pub fn give_back(&self, index: usize) {
        self.chunk(index).length().store(0, Relaxed);
        self.chunk(index).serial().store(0, Relaxed);
        self.taken_bits()[index / 64].fetch_and(!(1 << (index % 64)), Release);
    }

    pub fn taken(&self) -> impl Iterator<Item = usize> {
        self.taken_bits().iter().enumerate().flat_map(|(group, bits)| {
            let mut bits = bits.load(Acquire);
            std::iter::from_fn(move || {
                let lowest = bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                Some(group * 64 + lowest)
            })
        })
    }
}

impl<'a> Chunk<'a> {
    /// The words of the body that hold whole events, and [`CLOSED`].
    #[inline]
    pub fn length(self) -> &'a AtomicU64 {
        &self.0[0]
    }

    /// Orders the chunks of one stream. It counts from 1; 0 is a chunk not yet set up.
    pub fn serial(self) -> &'a AtomicU64 {
        &self.0[1]
    }

    pub fn thread(self) -> &'a AtomicU64 {
        &self.0[2]
    }

    #[inline]
    pub fn body(self) -> &'a [AtomicU64] {
        &self.0[CHUNK_HEADER_WORDS..]
    }
}
