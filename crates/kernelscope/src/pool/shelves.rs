//! A pool's idle buffers and its figures. Blocks that are to be freed are handed back, so that
//! this happens outside the lock.

use std::collections::VecDeque;

use kernelscope_scopes::Board;
use kernelscope_scopes::heap::uncounted;
use kernelscope_wire::totals::{PoolFigures, Subject};

use super::PoolMemory;

#[derive(Clone, Copy)]
pub struct Size {
    /// `None` for a buffer that is not to be kept.
    pub class: Option<usize>,
    pub requested: u64,
    /// What it takes on the device.
    pub footprint: u64,
}

pub struct Shelves<M: PoolMemory> {
    /// By class, the oldest first.
    idle: Vec<VecDeque<Idle<M>>>,
    returns: u64,
    limit: u64,
    pub figures: PoolFigures,
    board: Option<Board>,
}

struct Idle<M: PoolMemory> {
    block: M::Block,
    fence: M::Fence,
    footprint: u64,
    returned_as: u64,
}

impl<M: PoolMemory> Shelves<M> {
    pub fn new(name: &str, limit: u64) -> Self {
        let board = (!cfg!(feature = "off")).then(|| Board::new(Subject::Pool, name)).flatten();
        Self { idle: Vec::new(), returns: 0, limit, figures: PoolFigures::default(), board }
    }

    #[inline(always)]
    fn change(&mut self, change: impl FnOnce(&mut PoolFigures)) {
        let mut figures = self.figures;
        change(&mut figures);
        self.figures = figures;
        if let Some(board) = &self.board {
            board.show(&figures);
        }
    }

    #[inline(always)]
    fn held(&self) -> u64 {
        self.figures.rounded_bytes + self.figures.idle_bytes
    }

    /// The newest is the likeliest to be in a cache, and the oldest to be out of use.
    #[inline(always)]
    pub fn take(&mut self, size: Size, memory: &M) -> Option<M::Block> {
        let shelf = self.idle.get_mut(size.class?)?;
        let is_ready = |idle: &mut Idle<M>| memory.has_passed(&idle.fence);
        let idle = shelf.pop_back_if(is_ready).or_else(|| shelf.pop_front_if(is_ready))?;
        self.change(|figures| {
            figures.hits += 1;
            figures.idle_bytes -= size.footprint;
            lend(figures, size);
        });
        Some(idle.block)
    }

    /// `None` for an allocation that failed.
    pub fn note_allocation(&mut self, size: Option<Size>) {
        self.change(|figures| match size {
            None => figures.failures += 1,
            Some(size) => {
                figures.misses += 1;
                lend(figures, size);
                figures.peak_bytes =
                    figures.peak_bytes.max(figures.rounded_bytes + figures.idle_bytes);
            }
        });
    }

    #[inline(always)]
    pub fn put(
        &mut self,
        block: M::Block,
        fence: Option<M::Fence>,
        size: Size,
    ) -> Option<M::Block> {
        let kept = size.class.zip(fence).filter(|_| self.held() <= self.limit);
        self.change(|figures| {
            figures.requested_bytes -= size.requested;
            figures.rounded_bytes -= size.footprint;
            match kept {
                Some(_) => figures.idle_bytes += size.footprint,
                None => figures.releases += 1,
            }
        });
        let Some((class, fence)) = kept else { return Some(block) };
        if self.idle.get(class).is_none_or(|shelf| shelf.len() == shelf.capacity()) {
            self.grow(class);
        }
        self.returns += 1;
        self.idle[class].push_back(Idle {
            block,
            fence,
            footprint: size.footprint,
            returned_as: self.returns,
        });
        None
    }

    #[cold]
    fn grow(&mut self, class: usize) {
        uncounted(|| {
            self.idle.resize_with(self.idle.len().max(class + 1), VecDeque::new);
            self.idle[class].reserve(1);
        });
    }

    pub fn make_room(&mut self, footprint: u64) -> Vec<M::Block> {
        self.trim(self.limit.saturating_sub(self.figures.rounded_bytes).saturating_sub(footprint))
    }

    pub fn trim(&mut self, idle_bytes: u64) -> Vec<M::Block> {
        let mut released = Vec::new();
        if self.figures.idle_bytes <= idle_bytes {
            return released;
        }
        let mut shelves: Vec<_> = self.idle.iter_mut().filter(|shelf| !shelf.is_empty()).collect();
        let (mut left, age) = (self.figures.idle_bytes, |shelf: &VecDeque<Idle<M>>| {
            shelf.front().map_or(u64::MAX, |i| i.returned_as)
        });
        while left > idle_bytes
            && let Some(oldest) = shelves
                .iter_mut()
                .min_by_key(|shelf| age(shelf))
                .and_then(|shelf| shelf.pop_front())
        {
            left -= oldest.footprint;
            released.push(oldest.block);
        }
        self.change(|figures| {
            (figures.idle_bytes, figures.releases) =
                (left, figures.releases + released.len() as u64)
        });
        released
    }
}

#[inline(always)]
fn lend(figures: &mut PoolFigures, size: Size) {
    figures.requested_bytes += size.requested;
    figures.rounded_bytes += size.footprint;
    figures.peak_requested_bytes = figures.peak_requested_bytes.max(figures.requested_bytes);
}
