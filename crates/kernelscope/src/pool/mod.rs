//! A pool of buffers in size classes.

mod host;
mod loans;
mod shelves;

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use kernelscope_core::size_class;
use kernelscope_scopes::heap::{self, uncounted};
use kernelscope_scopes::lock;

use crate::PoolStatistics;
pub use host::{HostBlock, HostMemory};
pub(crate) use loans::Loans;
use shelves::{Shelves, Size};

/// Memory that a [`Pool`] can lend. [`HostMemory`] is one; the features `opencl3` and `cudarc` add
/// theirs.
pub trait PoolMemory {
    /// An allocation. Dropping it frees it, and must be safe while the device still uses it.
    type Block;
    /// What a [`Pooled`] buffer dereferences to.
    type View: ?Sized;
    /// Marks all the device work that had been issued at one moment.
    type Fence;
    /// Why an allocation failed.
    type Error;

    /// Whether it counts towards the peak of the scope that holds it, like the heap.
    const IS_HOST: bool = false;

    /// Its pools' name in reports.
    fn name(&self) -> &str;

    /// A power of two to which the driver is taken to round each allocation, for the limit.
    fn granule(&self) -> usize {
        4096
    }

    /// A new allocation.
    fn allocate(&self, bytes: usize) -> Result<Self::Block, Self::Error>;

    /// A block as one who asked for `bytes` sees it.
    fn view(block: &Self::Block, bytes: usize) -> &Self::View;

    /// The same, for writing.
    fn view_mut(block: &mut Self::Block, bytes: usize) -> &mut Self::View;

    /// Called when a buffer comes back. With `None` it is freed, and not lent again.
    fn fence(&self) -> Option<Self::Fence>;

    /// Whether that work has ended. It must not wait.
    fn has_passed(&self, fence: &Self::Fence) -> bool;

    /// Waits for all work, so that freed blocks are really gone. Called only when memory is full.
    fn wait(&self) {}
}

/// Lends buffers and takes them back, so that a loop need not allocate.
///
/// - Sizes are rounded up to a class, by at most 6.25% above 1 KiB.
/// - A buffer is lent again only after all device work issued before its return has ended.
/// - Idle buffers are released, the oldest first, to keep all that the pool holds within its limit.
///   The limit never refuses a request: buffers in use may exceed it, and then none is kept.
/// - If the device is full, the pool releases every idle buffer and tries again.
/// - A buffer that is lent again holds what its last user left in it.
///
/// ```
/// use kernelscope::{HostMemory, Pool};
///
/// let pool = Pool::new(HostMemory::new(), 64 << 20);
/// for frame in 0..10 {
///     let mut pixels = pool.take(1_000_000)?;
///     pixels.fill(frame);
/// }
/// let statistics = pool.statistics();
/// assert_eq!((statistics.hits, statistics.misses, statistics.idle_bytes), (9, 1, 1_015_808));
/// assert_eq!(kernelscope::report().pools[0].hits, 9);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Pool<M: PoolMemory> {
    /// First, so that the blocks go before the memory that they came from.
    shelves: Mutex<Shelves<M>>,
    memory: M,
}

/// A buffer from a [`Pool`], which gets it back when this is dropped.
pub struct Pooled<'pool, M: PoolMemory> {
    pool: &'pool Pool<M>,
    /// `None` only while it is being dropped.
    block: Option<M::Block>,
    size: Size,
}

impl<M: PoolMemory> Pool<M> {
    /// A pool that holds at most `limit` bytes, as far as releasing idle buffers can see to it.
    pub fn new(memory: M, limit: usize) -> Self {
        Self { shelves: Shelves::new(memory.name(), limit as u64).into(), memory }
    }

    /// A buffer of at least `bytes`.
    #[inline]
    pub fn take(&self, bytes: usize) -> Result<Pooled<'_, M>, M::Error> {
        let (class, rounded) =
            size_class(bytes as u64).map_or((None, bytes as u64), |(c, size)| (Some(c), size));
        let size = self.size(bytes, class, rounded);
        let idle = lock(&self.shelves).take(size, &self.memory);
        let is_hit = idle.is_some();
        let (block, size) = match idle {
            Some(block) => (block, size),
            None => uncounted(|| self.allocate(size, rounded))?,
        };
        if M::IS_HOST {
            heap::lent(bytes as i64);
        }
        Loans::note(is_hit, size);
        Ok(Pooled { pool: self, block: Some(block), size })
    }

    #[inline]
    fn size(&self, requested: usize, class: Option<usize>, bytes: u64) -> Size {
        let spare = self.memory.granule() as u64 - 1;
        Size { class, requested: requested as u64, footprint: bytes.saturating_add(spare) & !spare }
    }

    #[cold]
    fn allocate(&self, size: Size, rounded: u64) -> Result<(M::Block, Size), M::Error> {
        let released = lock(&self.shelves).make_room(size.footprint);
        drop(released);
        let requested = size.requested as usize;
        let in_class = || {
            self.memory
                .allocate(rounded.try_into().unwrap_or(usize::MAX))
                .map(|block| (block, size))
        };
        let outcome = in_class()
            .or_else(|_| {
                self.trim(0);
                self.memory.wait();
                in_class()
            })
            // The rounding alone may be what does not fit. Such a buffer is in no class.
            .or_else(|_| {
                Ok((
                    self.memory.allocate(requested.max(1))?,
                    self.size(requested, None, size.requested),
                ))
            });
        lock(&self.shelves).note_allocation(outcome.as_ref().ok().map(|(_, size)| *size));
        outcome
    }

    /// Releases idle buffers, the oldest first, until at most `idle_bytes` of them are left.
    pub fn trim(&self, idle_bytes: usize) {
        uncounted(|| {
            let released = lock(&self.shelves).trim(idle_bytes as u64);
            drop(released);
        });
    }

    /// Its figures now. [`report()`](crate::report) has those of all pools.
    pub fn statistics(&self) -> PoolStatistics {
        PoolStatistics::of(self.memory.name(), &lock(&self.shelves).figures.into())
    }

    /// What it was made with.
    pub fn memory(&self) -> &M {
        &self.memory
    }
}

impl<M: PoolMemory> Drop for Pool<M> {
    fn drop(&mut self) {
        self.trim(0);
    }
}

impl<M: PoolMemory> Pooled<'_, M> {
    /// What was asked for. A device's buffer may be longer.
    pub fn requested_bytes(&self) -> usize {
        self.size.requested as usize
    }
}

impl<M: PoolMemory> Deref for Pooled<'_, M> {
    type Target = M::View;

    #[inline]
    fn deref(&self) -> &M::View {
        M::view(self.block.as_ref().expect("it has its block"), self.size.requested as usize)
    }
}

impl<M: PoolMemory> DerefMut for Pooled<'_, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut M::View {
        M::view_mut(self.block.as_mut().expect("it has its block"), self.size.requested as usize)
    }
}

impl<M: PoolMemory> Drop for Pooled<'_, M> {
    #[inline]
    fn drop(&mut self) {
        if M::IS_HOST {
            heap::lent(-(self.size.requested as i64));
        }
        let fence = self.pool.memory.fence();
        let released = self
            .block
            .take()
            .and_then(|block| lock(&self.pool.shelves).put(block, fence, self.size));
        if released.is_some() {
            uncounted(|| drop(released));
        }
    }
}
