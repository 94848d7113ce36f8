//! A few words for each of the latest ids of a counter, with no lock and nothing to remove.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU64, fence};

/// Each slot is a tag and then `N` words. All must begin as 0.
pub struct Recent<const N: usize>(pub Box<[AtomicU64]>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found<T> {
    Kept(T),
    /// A later id has taken its slot.
    Overwritten,
    Never,
}

/// Set in a tag once the words are whole. The id is in its upper half from the start.
const WHOLE: u64 = 1;
const USED: u64 = 2;

impl<T> Found<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Found<U> {
        match self {
            Self::Kept(kept) => Found::Kept(change(kept)),
            Self::Overwritten => Found::Overwritten,
            Self::Never => Found::Never,
        }
    }
}

impl<const N: usize> Recent<N> {
    #[inline]
    fn slot(&self, id: u32) -> (&AtomicU64, &[AtomicU64]) {
        let slot = &self.0[id as usize % (self.0.len() / (N + 1)) * (N + 1)..][..=N];
        (&slot[0], &slot[1..])
    }

    /// Two threads must not write to one slot at once.
    #[inline]
    pub fn keep(&self, id: u32, words: [u64; N]) {
        let (tag, slots) = self.slot(id);
        let begun = u64::from(id) << 32 | USED;
        tag.store(begun, Relaxed);
        fence(Release);
        slots.iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));
        tag.store(begun | WHOLE, Release);
    }

    #[inline]
    pub fn find(&self, id: u32) -> Found<[u64; N]> {
        let (tag, slots) = self.slot(id);
        let (before, words) =
            (tag.load(Acquire), std::array::from_fn(|at| slots[at].load(Relaxed)));
        fence(Acquire);
        let after = tag.load(Relaxed);
        match ((after >> 32) as u32).wrapping_sub(id) as i32 {
            1.. if after != 0 => Found::Overwritten,
            0 if before == after && after & WHOLE != 0 => Found::Kept(words),
            _ => Found::Never,
        }
    }
}
