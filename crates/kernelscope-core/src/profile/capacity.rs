//! How many threads of a launch a GPU can run at once.

use serde::{Deserialize, Serialize};

use super::VariantKey;
use crate::Merge;

const WARP_THREADS: u64 = 32;
/// A warp's registers are handed out in steps of this many.
const REGISTER_STEP: u64 = 256;

/// A GPU's multiprocessors, and what each can hold at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub multiprocessors: u32,
    pub threads: u32,
    pub groups: u32,
    pub registers: u32,
    /// The parts among which the registers are divided. A warp takes all of its own from one.
    pub partitions: u32,
    pub local_bytes: u32,
    /// What the driver adds to each group's local memory, and the step to which that is rounded.
    pub reserved_local_bytes: u32,
    pub local_step_bytes: u32,
}

impl Merge for Option<Capacity> {
    fn merge_from(&mut self, other: &Self) {
        *self = self.or(*other);
    }
}

/// What keeps a multiprocessor from holding more groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Threads,
    Groups,
    Registers,
    LocalMemory,
}

#[derive(Clone, Copy, Debug)]
pub struct Occupancy {
    pub group_threads: u64,
    /// The groups of the whole launch.
    pub groups: u64,
    /// Those that one multiprocessor can hold.
    pub resident_groups: u64,
    /// Their threads, as a share of the most that it can hold.
    pub share: f64,
    pub limit: Limit,
}

impl Capacity {
    /// `None` if the launch's size or resources are unknown.
    pub fn occupancy(&self, launch: &VariantKey) -> Option<Occupancy> {
        let product = |sizes: &[u64]| {
            let product = sizes.iter().try_fold(1u64, |all, size| all.checked_mul(*size));
            product.filter(|product| *product > 0 && !sizes.is_empty())
        };
        let group_threads = product(&launch.local)?;
        let warps = group_threads.div_ceil(WARP_THREADS);
        let warp_registers =
            (u64::from(launch.registers?.max(1)) * WARP_THREADS).next_multiple_of(REGISTER_STEP);
        let partition_warps =
            u64::from(self.registers.checked_div(self.partitions)?) / warp_registers;
        let local_bytes =
            (launch.local_memory_bytes?.checked_add(self.reserved_local_bytes.into())?)
                .checked_next_multiple_of(self.local_step_bytes.into())?;
        let limits = [
            (Limit::Threads, u64::from(self.threads) / WARP_THREADS / warps),
            (Limit::Groups, self.groups.into()),
            (Limit::Registers, partition_warps * u64::from(self.partitions) / warps),
            (
                Limit::LocalMemory,
                u64::from(self.local_bytes).checked_div(local_bytes).unwrap_or(u64::MAX),
            ),
        ];
        let (limit, resident_groups) = limits.into_iter().min_by_key(|(_, groups)| *groups)?;
        (resident_groups > 0).then_some(Occupancy {
            group_threads,
            groups: product(&launch.global)? / group_threads,
            resident_groups,
            share: (resident_groups * group_threads) as f64 / f64::from(self.threads),
            limit,
        })
    }
}
