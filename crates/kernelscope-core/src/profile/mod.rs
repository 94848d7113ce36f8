//! What was measured, as totals that merge. Durations are nanoseconds.
//!
//! These types are the profile file's format: a change to them needs a new
//! [`FORMAT_VERSION`] and a migration, unless it only adds a field with a default.

mod capacity;
mod file;
mod function_names;
mod kernel;
mod memory;
mod ranks;
mod remedies;
mod run;
mod scopes;
mod since;
pub mod trace;

use std::collections::{BTreeMap, BTreeSet};

use kernelscope_wire::Sampling;
use serde::{Deserialize, Serialize};

pub use crate::merge::Sum;
use crate::merge::merge_fields;
use crate::{Distribution, Merge};
pub use capacity::{Capacity, Limit, Occupancy};
pub use file::{FORMAT_VERSION, ReadError, has_signature};
pub use function_names::FunctionNames;
pub use kernel::{
    FirstExecution, KernelTotals, UsageBasis, VariantKey, VariantTotals, Variants, Window,
};
pub use memory::{AllocationTotals, AllocatorTotals, BufferUse, C_HEAP, Fullest, PeakBuffer};
pub use ranks::Ranks;
pub use remedies::{CacheTotals, DiskTotals, PoolTotals};
pub use run::{Ending, Lost, Process, Recorder, Run};
pub use scopes::{Allocations, NodeId, ScopeKind, ScopeTotals, ScopeTree, Visit};

/// The device of the functions that `#[kernel]` marks.
pub const CPU_DEVICE: &str = "CPU";

/// The most kernel names, and the most programs, that a run tells apart.
pub const MAX_NAMES: usize = 200_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// One, unless profiles were merged.
    pub runs: Vec<Run>,
    pub devices: BTreeMap<DeviceKey, DeviceTotals>,
    pub host: HostTotals,
    pub scopes: ScopeTree,
    /// By the hash of their text and options.
    pub programs: BTreeMap<u64, ProgramTotals>,
    /// What the program's own builds amount to, and its frameworks' caches, by name and API.
    pub observed_caches: BTreeMap<(String, String), ObservedCache>,
    /// Our own cache, by kernel type.
    pub caches: BTreeMap<String, CacheTotals>,
    pub pools: BTreeMap<String, PoolTotals>,
    pub allocators: BTreeMap<String, AllocatorTotals>,
    pub allocations: AllocationTotals,
    /// Refused, or ended in an error.
    pub failed_transfers: u64,
    pub lost: Lost,
    pub notices: BTreeSet<String>,
    pub traces: Vec<trace::Trace>,
    #[serde(default)]
    pub sampling: BTreeSet<SamplingMethod>,
}

merge_fields!(Profile: runs, devices, host, scopes, programs, observed_caches, caches, pools, allocators, allocations, failed_transfers, lost, notices, traces, sampling);

impl Profile {
    /// An allocator that says how often it failed has often recovered from the driver's refusals.
    pub fn allocation_failures(&self) -> u64 {
        let reported = self.allocators.values().filter_map(|allocator| allocator.failures);
        reported.reduce(u64::saturating_add).unwrap_or(self.allocations.failures)
    }

    /// Of all kernels, failed and unfinished ones too.
    pub fn launches(&self) -> u64 {
        let kernels = self.devices.values().flat_map(|device| device.kernels.values());
        let counts =
            kernels.flat_map(|k| [k.failed, k.unfinished, k.untimed, k.durations().count()]);
        counts.fold(0, u64::saturating_add)
    }
}

impl<T: Clone> Merge for Vec<T> {
    fn merge_from(&mut self, other: &Self) {
        self.extend_from_slice(other);
    }
}

impl Merge for bool {
    fn merge_from(&mut self, other: &Self) {
        *self |= *other;
    }
}

impl Merge for Option<String> {
    fn merge_from(&mut self, other: &Self) {
        *self = self.take().or_else(|| other.clone());
    }
}

impl<T: Ord + Clone> Merge for BTreeSet<T> {
    fn merge_from(&mut self, other: &Self) {
        self.extend(other.iter().cloned());
    }
}

/// One device as one rank saw it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceKey {
    pub device: Device,
    pub rank: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Device {
    pub host: String,
    pub platform: String,
    /// A UUID, a bus address or an index.
    pub identity: String,
    pub name: String,
    pub driver: String,
    pub memory_bytes: Option<u64>,
    pub largest_allocation_bytes: Option<u64>,
    /// An API's device that runs kernels on the host's processor.
    pub is_cpu: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceTotals {
    pub kernels: BTreeMap<String, KernelTotals>,
    pub transfers: BTreeMap<Operation, OperationTotals>,
    /// The union of its commands' intervals.
    pub busy_ns: Sum,
    pub busy_uncertainty_ns: u64,
    /// The length of the runs that used it.
    pub watched_ns: u64,
    /// How many were added up here, or 0 for one device as it was recorded.
    pub folded_count: u64,
    #[serde(default)]
    pub capacity: Option<Capacity>,
    #[serde(default)]
    pub short_gaps: ShortGaps,
}

/// The brief idle times between a device's commands, which a loop of small launches leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortGaps {
    pub count: u64,
    pub total_ns: u64,
}

impl ShortGaps {
    /// A GPU takes about the least of these between commands that are already queued.
    pub const LENGTHS_NS: std::ops::RangeInclusive<u64> = 2_000..=200_000;
}

merge_fields!(ShortGaps: count, total_ns);

merge_fields!(
    DeviceTotals: kernels, transfers, busy_ns, watched_ns, short_gaps;
    levels: busy_uncertainty_ns, folded_count, capacity
);

/// Defines an enum whose variants have the names by which they are stored.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name { $($(#[$about])* #[serde(rename = $text)] $variant),* }

        impl $name {
            /// Its name in JSON.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }

            /// The one with this name.
            pub fn named(text: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|variant| variant.name() == text)
            }
        }
    };
}

pub(crate) use named_enum;

named_enum! {
    /// A kind of work. Those up to `Migrate` are device time, and the rest are host time.
    Operation {
        KernelExecution = "kernel_execution",
        TransferHostToDevice = "transfer_host_to_device",
        TransferDeviceToHost = "transfer_device_to_host",
        TransferDeviceToDevice = "transfer_device_to_device",
        TransferHostToHost = "transfer_host_to_host",
        Fill = "fill",
        Map = "map",
        Unmap = "unmap",
        Migrate = "migrate",
        KernelCompilation = "kernel_compilation",
        BufferAllocation = "buffer_allocation",
        BufferDeallocation = "buffer_deallocation",
        Synchronization = "synchronization",
    }
}

named_enum! {
    /// How running code was sampled, or why it was not.
    SamplingMethod {
        PerfEvents = "perf_events",
        Timers = "timers",
        SwitchedOff = "switched_off",
        Refused = "refused",
        Unsupported = "unsupported",
    }
}

impl From<Sampling> for SamplingMethod {
    fn from(method: Sampling) -> Self {
        match method {
            Sampling::PerfEvents => Self::PerfEvents,
            Sampling::Timers => Self::Timers,
            Sampling::SwitchedOff => Self::SwitchedOff,
            Sampling::Refused => Self::Refused,
            Sampling::Unsupported => Self::Unsupported,
        }
    }
}

impl Operation {
    pub fn is_device_time(self) -> bool {
        self <= Self::Migrate
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationTotals {
    pub durations: Distribution,
    pub bytes: Sum,
}

merge_fields!(OperationTotals: durations, bytes);

impl OperationTotals {
    pub fn record(&mut self, duration_ns: u64, bytes: Option<u64>) {
        self.durations.record(duration_ns);
        self.bytes.merge_from(&Sum(bytes));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostTotals {
    pub operations: BTreeMap<Operation, OperationTotals>,
    /// While any thread was building.
    pub building_ns: Sum,
    /// While any thread was waiting for a device, and none was building.
    pub waiting_ns: Sum,
}

merge_fields!(HostTotals: operations, building_ns, waiting_ns);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramTotals {
    pub compiles: u64,
    pub loads: u64,
    pub failures: u64,
    /// Compiling, loading and linking.
    pub build_ns: u64,
    /// Reading its binaries back.
    pub fetch_ns: u64,
    /// The compiles that followed a successful one in the same process.
    pub repeats: u64,
    pub repeat_ns: u64,
}

merge_fields!(ProgramTotals: compiles, loads, failures, build_ns, fetch_ns, repeats, repeat_ns);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedCache {
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    pub compile_ns: u64,
}

merge_fields!(ObservedCache: hits, misses, evictions, compile_ns);

/// A largest value, which is `None` for good once a candidate was unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peak(pub Option<u64>);

impl Default for Peak {
    fn default() -> Self {
        Self(Some(0))
    }
}

impl Merge for Peak {
    fn merge_from(&mut self, other: &Self) {
        self.0 = self.0.zip(other.0).map(|(ours, theirs)| ours.max(theirs));
    }

    /// One that has not moved says nothing about the time in between.
    fn subtract(&mut self, earlier: &Self) {
        if self == earlier && *earlier != Self::default() {
            self.0 = None;
        }
    }
}
