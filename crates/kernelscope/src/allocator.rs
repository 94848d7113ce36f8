//! Counting allocations.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use kernelscope_scopes::heap;

/// A global allocator that lets each scope know its allocations, their bytes and their peak.
///
/// It passes every call on unchanged and adds to a few counters of the calling thread. A
/// reallocation counts as a free and an allocation of the new size. The profiler's own allocations
/// do not count.
///
/// ```
/// #[global_allocator]
/// static ALLOC: kernelscope::TrackingAllocator = kernelscope::TrackingAllocator::system();
///
/// fn main() {
///     {
///         kernelscope::scope!("twice");
///         drop(std::hint::black_box(vec![0u8; 1000]));
///         drop(std::hint::black_box(vec![0u8; 500]));
///     }
///     let report = kernelscope::report();
///     let scope = report.scope("twice").unwrap();
///     assert_eq!(scope.allocation_count, Some(2));
///     assert_eq!(scope.total_allocations, Some(1500));
///     assert_eq!(scope.peak_live_bytes, Some(1000));
/// }
/// ```
#[derive(Debug, Default)]
pub struct TrackingAllocator<A = System>(A);

impl TrackingAllocator {
    /// Around the system's allocator.
    pub const fn system() -> Self {
        Self(System)
    }
}

impl<A> TrackingAllocator<A> {
    /// Around any other allocator.
    ///
    /// ```
    /// use kernelscope::TrackingAllocator;
    /// use mimalloc::MiMalloc;
    ///
    /// #[global_allocator]
    /// static ALLOC: TrackingAllocator<MiMalloc> = TrackingAllocator::new(MiMalloc);
    /// # fn main() {}
    /// ```
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

const IS_ON: bool = !cfg!(feature = "off");

#[inline(always)]
fn counted(block: *mut u8, bytes: usize) -> *mut u8 {
    if IS_ON && !block.is_null() {
        heap::allocated(bytes);
    }
    block
}

// SAFETY: every call goes to the inner allocator as it came, and the counting neither allocates
// nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for TrackingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        counted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        counted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if IS_ON {
            heap::freed(layout.size());
        }
        // SAFETY: the caller upholds the same contract.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        let moved = unsafe { self.0.realloc(block, layout, bytes) };
        if IS_ON && !moved.is_null() {
            heap::freed(layout.size());
        }
        counted(moved, bytes)
    }
}
