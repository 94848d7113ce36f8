//! The figures of a cache or a pool. Their owner keeps them under its own lock, and copies them to
//! a board whenever they change. A reader may see one change half made, and a reset leaves them be.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use bytemuck::{Pod, Zeroable};

use super::{Header, Path, Totals};
use crate::codec::word_enum;
use crate::sync::AtomicU64;

word_enum! {
    /// Why a cache had to compile: the program was new to it, one part of the key had changed, or
    /// an entry could not be used.
    MissReason { New, Source, Includes, Options, Device, Compiler, Environment, Corrupt, Refused, Uncacheable }
}

/// One cache's figures for one kernel type.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct CacheFigures {
    pub memory_hits: u64,
    pub disk_hits: u64,
    pub misses: [u64; MissReason::ALL.len()],
    pub memory_evictions: u64,
    pub disk_evictions: u64,
    pub compile_ns: u64,
    /// What the hits had once cost to compile, and what they cost to load.
    pub saved_ns: u64,
    pub loading_ns: u64,
    pub storing_ns: u64,
    pub memory_entries: u64,
    pub memory_bytes: u64,
    pub memory_only_entries: u64,
    pub disk_entries: u64,
    pub disk_bytes: u64,
    /// Unix nanoseconds, or 0 if the disk has not been looked at.
    pub disk_seen_at: u64,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct PoolFigures {
    pub hits: u64,
    /// Of the buffers in use: what was asked for, and what they take.
    pub requested_bytes: u64,
    pub rounded_bytes: u64,
    pub idle_bytes: u64,
    pub peak_requested_bytes: u64,
    /// Of those in use and idle together.
    pub peak_bytes: u64,
    pub misses: u64,
    pub failures: u64,
    pub releases: u64,
}

#[allow(unsafe_code)]
mod plain_words {
    use super::*;

    // SAFETY: it is `repr(C)` and holds only `u64`s, so it has no padding and no invalid value.
    unsafe impl Zeroable for CacheFigures {}
    // SAFETY: as above.
    unsafe impl Pod for CacheFigures {}
    // SAFETY: as above.
    unsafe impl Zeroable for PoolFigures {}
    // SAFETY: as above.
    unsafe impl Pod for PoolFigures {}
}

const OLDER: usize = 0;
const PATH: usize = 1;
const FIGURES: usize = 2;
const BOARD_WORDS: usize = FIGURES + size_of::<CacheFigures>() / 8;

#[derive(Clone, Copy)]
pub struct BoardView<'a>(&'a [AtomicU64; BOARD_WORDS]);

impl<'a> Totals<'a> {
    #[inline]
    pub fn board(self, offset: u32) -> Option<BoardView<'a>> {
        Some(BoardView(self.0.get(offset as usize..).filter(|_| offset != 0)?.first_chunk()?))
    }

    /// Boards run out of room before anything else, so that making pools in a loop costs no scope.
    pub fn add_board(self, path: u32) -> Option<u32> {
        let offset = self.allocate(BOARD_WORDS, 3)?;
        let words = self.board(offset)?.0;
        words[PATH].store(path.into(), Relaxed);
        let link = |older| Some(offset.into()).inspect(|_| words[OLDER].store(older, Relaxed));
        self.header(Header::NewestBoard).fetch_update(AcqRel, Acquire, link).ok().map(|_| offset)
    }

    pub fn boards(self) -> impl Iterator<Item = (Path, BoardView<'a>)> {
        let at = move |word: &AtomicU64| self.board(word.load(Acquire) as u32);
        std::iter::successors(
            at(self.header(Header::NewestBoard)),
            move |board| at(&board.0[OLDER]),
        )
        .take(self.0.len() / BOARD_WORDS)
        .filter_map(move |board| Some((self.path(board.0[PATH].load(Relaxed) as u32)?, board)))
    }
}

impl BoardView<'_> {
    #[inline(always)]
    pub fn write(self, figures: &impl Pod) {
        let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(figures));
        self.0[FIGURES..].iter().zip(words).for_each(|(slot, word)| slot.store(*word, Relaxed));
    }

    pub fn read<F: Pod>(self) -> F {
        let words = self.0.each_ref().map(|word| word.load(Relaxed));
        *bytemuck::from_bytes(&bytemuck::cast_slice(&words[FIGURES..])[..size_of::<F>()])
    }
}
