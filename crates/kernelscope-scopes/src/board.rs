//! Where a cache or a pool shows its figures to reports.

use std::sync::Arc;

use bytemuck::Pod;
use kernelscope_wire::totals::{ROOT, Subject};

use crate::heap::uncounted;
use crate::{Place, Store, lock};

pub struct Board {
    store: Arc<Store>,
    offset: u32,
}

impl Board {
    /// In the store that the calling thread is working in.
    pub fn new(subject: Subject, name: &str) -> Option<Self> {
        uncounted(|| {
            let store = Place::current().store;
            let path = lock(&store.paths).child(store.totals(), ROOT, subject, name);
            let offset = path.and_then(|path| store.totals().add_board(path));
            Some(Self { offset: offset.or_else(|| store.count_dropped())?, store })
        })
    }

    /// One thread at a time may call it.
    #[inline(always)]
    pub fn show(&self, figures: &impl Pod) {
        // In a forked child, the board is still the parent's.
        if let Some(board) =
            self.store.totals().board(self.offset).filter(|_| !self.store.is_inherited())
        {
            board.write(figures);
        }
    }
}
