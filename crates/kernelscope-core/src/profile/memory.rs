//! The totals of device memory, and of how kernels used it.

use serde::{Deserialize, Serialize};

use super::{Peak, Sum};
use crate::merge::merge_fields;
use crate::{Distribution, Merge};

/// What one kernel did with its buffers. A later launch is any but the first in a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BufferUse {
    /// The memory samples again, with each buffer rounded up to its size class.
    pub rounded: Distribution,
    /// The buffers of later launches, and those that existed at the launch before. For a Rust
    /// kernel: its pool requests and heap allocations, and its pool hits.
    pub given: Sum,
    pub reused: u64,
    /// Of the buffers whose use can be proved.
    pub proved_bytes: Sum,
    pub proved_used_bytes: u64,
    pub later_launches: u64,
    /// Launches with such a buffer. Of the first three, only whether there were any is exact.
    pub read_only: u64,
    pub write_only: u64,
    pub resident: u64,
    pub fresh: u64,
    pub uploaded: u64,
    pub downloaded: u64,
    pub round_trips: u64,
    /// Moved for later launches. A round trip's bytes are not among the other two.
    pub uploaded_bytes: u64,
    pub downloaded_bytes: u64,
    pub round_trip_bytes: u64,
    /// Buffers that a later launch was the first to use, and that replaced a freed one of their class.
    pub churned: u64,
    pub churned_bytes: u64,
    /// Later launches at which the process held more, or less, than at the one before.
    pub rises: u64,
    pub falls: u64,
    pub risen_bytes: u64,
    pub fallen_bytes: u64,
    /// From its first launch to its last.
    pub allocations: u64,
    pub most_live_bytes: Peak,
    pub largest_buffer_bytes: Peak,
}

merge_fields!(
    BufferUse: rounded, given, reused, proved_bytes, proved_used_bytes, later_launches, read_only,
    write_only, resident, fresh, uploaded, downloaded, round_trips, uploaded_bytes,
    downloaded_bytes, round_trip_bytes, churned, churned_bytes, rises, falls, risen_bytes,
    fallen_bytes, allocations;
    levels: most_live_bytes, largest_buffer_bytes
);

impl BufferUse {
    /// After a lost event.
    pub fn unknown() -> Self {
        let (sum, peak) = (Sum(None), Peak(None));
        Self {
            given: sum,
            proved_bytes: sum,
            most_live_bytes: peak,
            largest_buffer_bytes: peak,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllocationTotals {
    pub count: u64,
    pub bytes: u64,
    /// The most that one process held at once.
    pub peak: Peak,
    /// Not freed when the profile was written.
    pub live_bytes: Sum,
    pub unmatched_frees: u64,
    /// Refused for their size, or for lack of memory.
    pub failures: u64,
    pub fullest: Fullest,
}

merge_fields!(
    AllocationTotals: count, bytes, unmatched_frees, failures;
    levels: peak, live_bytes, fullest
);

/// The process that held the most.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fullest {
    pub peak_bytes: u64,
    /// What a best-fit heap would have needed for its allocations.
    pub modelled_heap_bytes: u64,
    /// The largest of those that made up its peak.
    pub buffers: Vec<PeakBuffer>,
    /// The most that it held in each step since the run began.
    pub step_ns: u64,
    pub steps: Vec<u64>,
}

impl Merge for Fullest {
    fn merge_from(&mut self, other: &Self) {
        if *other > *self {
            self.clone_from(other);
        }
    }
}

/// A buffer that was live when device memory was at its peak.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PeakBuffer {
    pub bytes: u64,
    /// The part ever filled of a read-only buffer, or ever read of a write-only one. It is 0 for
    /// one that nothing could have read, and `None` where use cannot be proved.
    pub used_bytes: Option<u64>,
    /// The first few that were given it.
    pub kernels: Vec<String>,
    /// The scope that first gave it to a kernel, or else the one that allocated it.
    pub scope: Option<String>,
}

/// The name of the C library's allocator.
pub const C_HEAP: &str = "C heap";

/// An allocator that says how full it is. Of several with one name, the one that held the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AllocatorTotals {
    /// What it had taken from the system or the driver.
    pub peak_held_bytes: u64,
    pub peak_in_use_bytes: u64,
    /// What its users had asked for, before its rounding.
    pub peak_requested_bytes: Option<u64>,
    pub failures: Option<u64>,
}

impl Merge for AllocatorTotals {
    fn merge_from(&mut self, other: &Self) {
        let failures = self.failures.into_iter().chain(other.failures).reduce(u64::saturating_add);
        *self = Self { failures, ..(*self).max(*other) };
    }
}
