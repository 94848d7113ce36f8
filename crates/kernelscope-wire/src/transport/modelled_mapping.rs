//! Shared memory for the model checker. The descriptor is handed over as usual, and whoever
//! receives it gets the words that were created last.

use std::cell::RefCell;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use crate::sync::AtomicU64;

#[derive(Clone, Default)]
pub struct Mapping(Arc<[AtomicU64]>);

thread_local! {
    static LATEST: RefCell<Mapping> = RefCell::default();
}

impl Mapping {
    pub fn create(words: usize) -> io::Result<(Self, OwnedFd)> {
        LATEST.set(Self((0..words).map(|_| AtomicU64::new(0)).collect()));
        Ok((LATEST.with_borrow(Self::clone), std::fs::File::open("/dev/null")?.into()))
    }

    pub fn received(_: impl AsFd, _: usize) -> io::Result<Self> {
        Ok(LATEST.take())
    }

    /// For the bell, which is no part of the model.
    pub fn new(_: impl AsFd, _: usize) -> io::Result<Self> {
        Ok(Self::default())
    }

    pub fn half_words(&self) -> &[AtomicU32] {
        static CELLS: [AtomicU32; 4] = [const { AtomicU32::new(0) }; _];
        &CELLS
    }
}

impl Deref for Mapping {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        &self.0
    }
}

pub fn claim_ahead(_: &AtomicU64, _: usize) {}
