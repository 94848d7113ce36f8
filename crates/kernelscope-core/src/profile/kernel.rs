//! The totals of one kernel on one device.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BufferUse, Ranks};
use crate::merge::merge_fields;
use crate::{Distribution, Merge};

/// Variants beyond this many are counted together, under the default key.
const MAX_VARIANTS: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelTotals {
    pub failed: u64,
    pub unfinished: u64,
    /// Successes without usable timestamps.
    pub untimed: u64,
    pub launched: Option<Window>,
    pub first: Option<FirstExecution>,
    pub queue_wait: Distribution,
    /// The bytes given to each launch whose arguments were all known.
    pub memory: Distribution,
    /// What its process held on the device, at the launches whose arguments could not be seen.
    pub process_memory: Distribution,
    pub memory_sampled: Option<Window>,
    pub memory_basis: UsageBasis,
    pub buffers: BufferUse,
    /// Sampled milliseconds of CPU time, by the number of their [`kernelscope_wire::Code`].
    pub samples: BTreeMap<u32, u64>,
    pub variants: Variants,
    pub ranks: Option<Ranks>,
    /// The library that launched it, if the kernel is that library's own.
    #[serde(default)]
    pub library: Option<String>,
}

merge_fields!(
    KernelTotals: failed, untimed, first, queue_wait, memory, process_memory, memory_sampled,
    memory_basis, buffers, samples, variants, ranks, library;
    levels: unfinished, launched
);

impl KernelTotals {
    /// Its memory samples, of the basis that has more of them.
    pub fn memory_samples(&self) -> (UsageBasis, &Distribution) {
        match self.process_memory.count() > self.memory.count() {
            true => (UsageBasis::Process, &self.process_memory),
            false => (self.memory_basis, &self.memory),
        }
    }

    /// The durations of all timed executions.
    pub fn durations(&self) -> Distribution {
        let mut durations = Distribution::default();
        self.variants.totals().for_each(|variant| durations.merge_from(&variant.durations()));
        durations
    }

    /// Turns every timed execution into an untimed one, and returns their number.
    pub fn discard_timings(&mut self) -> u64 {
        let timed = self.durations().count();
        self.untimed += timed;
        self.first = None;
        self.queue_wait = Distribution::default();
        for (_, variant) in &mut self.variants.0 {
            (variant.warm_ups, variant.steady) = Default::default();
        }
        timed
    }
}

super::named_enum! {
    /// What a launch's memory is taken to be.
    #[derive(Default)]
    UsageBasis {
        /// The union of the byte ranges that it was given.
        #[default]
        Arguments = "arguments",
        /// That, plus the most that its thread's heap grew.
        ArgumentsAndHeap = "arguments_and_heap",
        /// What the program said.
        Reported = "reported",
        /// All that its process held on the device.
        Process = "process",
    }
}

impl Merge for UsageBasis {
    fn merge_from(&mut self, other: &Self) {
        *self = (*self).max(*other);
    }
}

/// From the first to the latest of something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Merge for Option<Window> {
    fn subtract(&mut self, earlier: &Self) {
        self.take_if(|_| earlier.is_some());
    }

    fn merge_from(&mut self, other: &Self) {
        *self = self.iter().chain(other).copied().reduce(|ours, theirs| Window {
            first: ours.first.min(theirs.first),
            last: ours.last.max(theirs.last),
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstExecution {
    pub launched_at: Timestamp,
    pub duration_ns: Option<u64>,
    pub queue_wait_ns: Option<u64>,
}

impl Merge for Option<FirstExecution> {
    fn merge_from(&mut self, other: &Self) {
        *self = self.iter().chain(other).copied().min_by_key(|first| first.launched_at);
    }

    fn subtract(&mut self, earlier: &Self) {
        self.take_if(|_| earlier.is_some());
    }
}

/// A program and a launch size. Empty sizes are unknown or mixed; an empty `local` beside a
/// `global` was left to the driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VariantKey {
    pub program: Option<u64>,
    pub global: Vec<u64>,
    pub local: Vec<u64>,
    pub local_memory_bytes: Option<u64>,
    pub private_memory_bytes: Option<u64>,
    pub registers: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VariantTotals {
    /// The first execution in each process.
    pub warm_ups: Distribution,
    /// All later ones.
    pub steady: Distribution,
    /// The launches were given different values, or values that could not be seen. Their size alone
    /// does not make their work equal: a matrix product's leaves out the inner dimension.
    #[serde(default)]
    pub work_may_differ: bool,
}

merge_fields!(VariantTotals: warm_ups, steady, work_may_differ);

impl VariantTotals {
    pub fn durations(&self) -> Distribution {
        let mut durations = self.steady.clone();
        durations.merge_from(&self.warm_ups);
        durations
    }
}

/// Sorted by key. Most kernels have one, for which a map would take kilobytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variants(pub Vec<(VariantKey, VariantTotals)>);

impl Variants {
    pub fn keys(&self) -> impl Iterator<Item = &VariantKey> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn totals(&self) -> impl Iterator<Item = &VariantTotals> {
        self.0.iter().map(|(_, totals)| totals)
    }

    /// Where it is, or where it belongs.
    pub fn place_of(&self, key: &VariantKey) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| known.cmp(key))
    }
}

impl Merge for Variants {
    fn subtract(&mut self, earlier: &Self) {
        self.0.retain_mut(|(key, later)| {
            earlier.place_of(key).map_or(true, |place| {
                later.subtract(&earlier.0[place].1);
                later.warm_ups.count() > 0 || later.steady.count() > 0
            })
        });
    }

    fn merge_from(&mut self, other: &Self) {
        let others = VariantKey::default();
        for (key, totals) in &other.0 {
            let key = if self.0.len() < MAX_VARIANTS || self.place_of(key).is_ok() {
                key
            } else {
                &others
            };
            match self.place_of(key) {
                Ok(place) => self.0[place].1.merge_from(totals),
                Err(place) => {
                    self.0.reserve_exact(1);
                    self.0.insert(place, (key.clone(), totals.clone()));
                }
            }
        }
    }
}
