//! What the calling thread has done to the heap since its innermost scope began.
//!
//! The counters have no destructor and need no allocation, so an allocator can use them at any
//! moment of a thread's life.

use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub struct Heap {
    pub allocations: u64,
    pub allocated_bytes: u64,
    /// Frees that took `growth` to a new low, and so were of older memory.
    pub unmatched_frees: u64,
    /// With its children's, like the next two.
    growth: i64,
    highest: i64,
    lowest: i64,
    /// Of its children alone.
    inner_allocations: u64,
}

struct Counters {
    allocations: Cell<u64>,
    allocated_bytes: Cell<u64>,
    unmatched_frees: Cell<u64>,
    growth: Cell<i64>,
    highest: Cell<i64>,
    lowest: Cell<i64>,
    inner_allocations: Cell<u64>,
}

thread_local! {
    static COUNTERS: Counters = const {
        Counters {
            allocations: Cell::new(0),
            allocated_bytes: Cell::new(0),
            unmatched_frees: Cell::new(0),
            growth: Cell::new(0),
            highest: Cell::new(0),
            lowest: Cell::new(0),
            inner_allocations: Cell::new(0),
        }
    };
}

#[inline(always)]
pub fn allocated(bytes: usize) {
    COUNTERS.with(|heap| {
        heap.allocations.update(|count| count.wrapping_add(1));
        heap.allocated_bytes.update(|total| total.wrapping_add(bytes as u64));
        heap.growth.update(|growth| growth.wrapping_add(bytes as i64));
        if heap.growth.get() > heap.highest.get() {
            heap.highest.set(heap.growth.get());
        }
    });
}

#[inline(always)]
pub fn freed(bytes: usize) {
    COUNTERS.with(|heap| {
        heap.growth.update(|growth| growth.wrapping_sub(bytes as i64));
        if heap.growth.get() < heap.lowest.get() {
            heap.lowest.set(heap.growth.get());
            heap.unmatched_frees.update(|count| count.wrapping_add(1));
        }
    });
}

/// Counts memory that a pool lends, or gets back, as held but not as allocated.
#[inline(always)]
pub fn lent(bytes: i64) {
    COUNTERS.with(|heap| {
        heap.growth.update(|growth| growth.wrapping_add(bytes));
        heap.highest.update(|highest| highest.max(heap.growth.get()));
    });
}

#[inline(always)]
pub(crate) fn replace(new: Heap) -> Heap {
    COUNTERS.with(|heap| Heap {
        allocations: heap.allocations.replace(new.allocations),
        allocated_bytes: heap.allocated_bytes.replace(new.allocated_bytes),
        unmatched_frees: heap.unmatched_frees.replace(new.unmatched_frees),
        growth: heap.growth.replace(new.growth),
        highest: heap.highest.replace(new.highest),
        lowest: heap.lowest.replace(new.lowest),
        inner_allocations: heap.inner_allocations.replace(new.inner_allocations),
    })
}

/// Runs the profiler's own code, whose allocations count for no scope.
#[inline]
pub fn uncounted<R>(work: impl FnOnce() -> R) -> R {
    let saved = replace(Heap::default());
    let result = work();
    replace(saved);
    result
}

/// Whether the global allocator reports here.
pub(crate) fn is_tracked() -> bool {
    uncounted(|| {
        // Through a pointer, or the compiler could assume that allocating changes no counter.
        let allocate = std::hint::black_box((|| Box::new(0u8)) as fn() -> Box<u8>);
        drop(allocate());
        replace(Heap::default()).allocations > 0
    })
}

impl Heap {
    /// The most that the heap grew above where it began.
    pub fn peak_bytes(&self) -> u64 {
        self.highest as u64
    }

    /// The part of that peak which it has given back.
    pub fn transient_bytes(&self) -> u64 {
        self.highest.wrapping_sub(self.growth.max(0)) as u64
    }

    /// With its children's.
    pub fn all_allocations(&self) -> u64 {
        self.allocations.wrapping_add(self.inner_allocations)
    }

    /// A parent's counters, once those of a `child` that began now have ended.
    #[inline(always)]
    pub(crate) fn after(self, child: &Self) -> Self {
        Self {
            growth: self.growth.wrapping_add(child.growth),
            highest: self.highest.max(self.growth.wrapping_add(child.highest)),
            lowest: self.lowest.min(self.growth.wrapping_add(child.lowest)),
            inner_allocations: self.inner_allocations.wrapping_add(child.all_allocations()),
            ..self
        }
    }
}
