//! Folding the devices of many ranks by model, so that a merge does not grow with their number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Device, DeviceKey, DeviceTotals, Profile};
use crate::Merge;

/// What is left of a kernel's ranks. Each extreme is a total time and a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks {
    pub count: u64,
    pub slowest: (u64, u32),
    pub fastest: (u64, u32),
}

impl Merge for Option<Ranks> {
    fn merge_from(&mut self, other: &Self) {
        *self = self.iter().chain(other).copied().reduce(|ours, theirs| Ranks {
            count: ours.count.saturating_add(theirs.count),
            slowest: ours.slowest.max(theirs.slowest),
            fastest: ours.fastest.min(theirs.fastest),
        });
    }
}

impl Profile {
    /// Takes in `other`, with its devices added to those of the same model.
    pub fn fold_in(&mut self, mut other: Self) {
        let mut by_rank = BTreeMap::<_, DeviceTotals>::new();
        for (DeviceKey { device, rank }, mut totals) in std::mem::take(&mut other.devices) {
            totals.folded_count = totals.folded_count.max(1);
            // Not by its memory too, which for a CPU moves with what is free.
            let is_alike = |known: &Device| {
                known.host.is_empty()
                    && (&known.name, &known.driver) == (&device.name, &device.driver)
            };
            let model =
                self.devices.keys().map(|key| &key.device).find(|known| is_alike(known)).cloned();
            let model =
                model.unwrap_or(Device { host: String::new(), identity: String::new(), ..device });
            self.devices.entry(DeviceKey { device: model.clone(), rank: None }).or_default();
            by_rank
                .entry((model, rank))
                .and_modify(|all| all.merge_from(&totals))
                .or_insert(totals);
        }
        for ((device, rank), mut totals) in by_rank {
            for (kernel, rank) in totals.kernels.values_mut().zip(rank.into_iter().cycle()) {
                let durations = kernel.durations();
                let total = (durations.sum().try_into().unwrap_or(u64::MAX), rank);
                kernel.ranks = (durations.count() > 0).then_some(Ranks {
                    count: 1,
                    slowest: total,
                    fastest: total,
                });
            }
            self.devices.entry(DeviceKey { device, rank: None }).or_default().merge_from(&totals);
        }
        self.merge_from(&other);
    }
}
