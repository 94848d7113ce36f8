//! Aligned memory on the heap.

use std::io;

use super::PoolMemory;

/// Heap memory for a [`Pool`](crate::Pool). A buffer is a `[u8]` of the length asked for, zeroed
/// when it is new, and aligned well enough for `bytemuck` to cast it to any vector type.
///
/// ```
/// use kernelscope::{HostMemory, Pool};
///
/// let pool = Pool::new(HostMemory::aligned_to(4096), 1 << 20);
/// let page = pool.take(100)?;
/// assert_eq!((page.len(), page.as_ptr() as usize % 4096), (100, 0));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct HostMemory {
    alignment: usize,
}

/// One allocation of [`HostMemory`].
pub struct HostBlock {
    bytes: Box<[u8]>,
    start: usize,
}

impl Default for HostMemory {
    fn default() -> Self {
        Self::new()
    }
}

impl HostMemory {
    /// Aligned to 64 bytes.
    pub const fn new() -> Self {
        Self::aligned_to(64)
    }

    /// Aligned to at least `alignment`, rounded up to a power of two.
    pub const fn aligned_to(alignment: usize) -> Self {
        Self { alignment: if alignment < 64 { 64 } else { alignment.next_power_of_two() } }
    }
}

impl PoolMemory for HostMemory {
    type Block = HostBlock;
    type View = [u8];
    type Fence = ();
    type Error = io::Error;

    const IS_HOST: bool = true;

    fn name(&self) -> &str {
        "host"
    }

    #[inline]
    fn granule(&self) -> usize {
        self.alignment
    }

    /// With room to align it, because only plainly aligned memory is zeroed without being touched.
    fn allocate(&self, bytes: usize) -> io::Result<HostBlock> {
        let block = bytemuck::try_zeroed_slice_box::<u8>(bytes.saturating_add(self.alignment - 1));
        let full = |()| {
            io::Error::new(io::ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes"))
        };
        block.map_err(full).map(|bytes| HostBlock {
            start: bytes.as_ptr().addr().wrapping_neg() % self.alignment,
            bytes,
        })
    }

    #[inline]
    fn view(block: &HostBlock, bytes: usize) -> &[u8] {
        &block.bytes[block.start..][..bytes]
    }

    #[inline]
    fn view_mut(block: &mut HostBlock, bytes: usize) -> &mut [u8] {
        &mut block.bytes[block.start..][..bytes]
    }

    #[inline]
    fn fence(&self) -> Option<()> {
        Some(())
    }

    #[inline]
    fn has_passed(&self, (): &()) -> bool {
        true
    }
}
