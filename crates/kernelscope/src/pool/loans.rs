//! What the calling thread has taken from all pools, so that a kernel can tell its own part.

use std::cell::Cell;

use super::shelves::Size;

#[derive(Clone, Copy)]
pub struct Loans {
    pub requests: u64,
    pub hits: u64,
    pub requested_bytes: u64,
    pub rounded_bytes: u64,
}

thread_local! {
    static SO_FAR: Cell<Loans> = const { Cell::new(Loans::NONE) };
}

impl Loans {
    pub const NONE: Self = Self { requests: 0, hits: 0, requested_bytes: 0, rounded_bytes: 0 };

    #[inline(always)]
    pub fn so_far() -> Self {
        SO_FAR.get()
    }

    #[inline(always)]
    pub(super) fn note(is_hit: bool, size: Size) {
        let loan = Self {
            requests: 1,
            hits: is_hit.into(),
            requested_bytes: size.requested,
            rounded_bytes: size.footprint,
        };
        SO_FAR.set(SO_FAR.get().zip(loan, u64::wrapping_add));
    }

    #[inline(always)]
    pub fn since(self, earlier: Self) -> Self {
        self.zip(earlier, u64::wrapping_sub)
    }

    #[inline(always)]
    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            requests: join(self.requests, other.requests),
            hits: join(self.hits, other.hits),
            requested_bytes: join(self.requested_bytes, other.requested_bytes),
            rounded_bytes: join(self.rounded_bytes, other.rounded_bytes),
        }
    }
}
