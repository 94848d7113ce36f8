//! Adding one process's totals to a profile.

use std::collections::BTreeSet;

use super::ProcessTotals;
use crate::Merge;
use crate::collector::Shared;
use crate::collector::devices::DeviceIndex;
use crate::profile::{
    BufferUse, CPU_DEVICE, KernelTotals, Operation, OperationTotals, Process, Profile, Run,
};

impl ProcessTotals {
    /// How much there is to add up, in kernels' worth.
    pub fn rows(&self) -> usize {
        self.sites.len() + self.memory.live_count() / 20
    }

    /// A program may report, from its own events, work that the probe has seen too.
    fn recorded_and_not_seen(&self, shared: &Shared) -> Profile {
        let mut recorded = self.recorded.clone();
        let kernels: BTreeSet<_> =
            self.sites.iter().flatten().map(|site| &self.memory.name_of(site.kernel).1).collect();
        let mut is_repeat = false;
        let mut keep_unless = |is_seen: bool| {
            is_repeat |= is_seen;
            !is_seen
        };
        recorded.devices.retain(|key, device| {
            if key.device.name != CPU_DEVICE {
                let shares_kernels = device.kernels.keys().any(|name| kernels.contains(name));
                device.kernels.retain(|name, _| keep_unless(kernels.contains(name)));
                device.transfers.retain(|kind, reported| {
                    // The program names its devices as it likes, so their work has to identify them too.
                    let is_same = |((index, seen_kind), seen): (
                        &(DeviceIndex, Operation),
                        &OperationTotals,
                    )| {
                        seen_kind == kind
                            && (shares_kernels
                                || shared.devices.name_of(*index) == key.device.name
                                || (seen.durations.count(), seen.bytes)
                                    == (reported.durations.count(), reported.bytes))
                    };
                    keep_unless(self.transfers.iter().any(is_same))
                });
            }
            !device.kernels.is_empty() || !device.transfers.is_empty()
        });
        recorded.host.operations.retain(|kind, _| keep_unless(self.calls.has_seen(*kind)));
        if is_repeat {
            recorded.scopes.totals_mut().for_each(|scope| scope.reported_ns = 0);
            recorded.notices.insert(
                "Kernels and operations that the program reported, and that kernelscope also saw, \
                 count once, as kernelscope saw them."
                    .into(),
            );
        }
        recorded
    }

    /// What is kept by kernel name and not by site, and device memory as a whole.
    fn add_memory_to(&self, profile: &mut Profile, now_ns: u64, shared: &Shared) {
        let (saw_all_frees, saw_all) =
            (!self.structure_lost, self.dropped == 0 && self.orphans == 0);
        let mut samples = self.samples.totals();
        let devices: BTreeSet<_> = self.devices.iter().flatten().collect();
        for (kernel, mut buffers) in self.memory.kernel_totals() {
            // What is used of a buffer is known only once it has been.
            buffers.proved_bytes.0.take_if(|_| shared.is_closed());
            // Nothing says which of several devices holds how much.
            buffers.most_live_bytes.0.take_if(|_| devices.len() > 1);
            let totals = KernelTotals {
                buffers: if saw_all { buffers } else { BufferUse::unknown() },
                samples: samples.remove(&kernel).filter(|_| saw_all).unwrap_or_default(),
                ..KernelTotals::default()
            };
            let (device, name) = self.memory.name_of(kernel);
            if let Some(known) = shared.devices.kernel_in(profile, *device, name) {
                known.merge_from(&totals);
            }
        }
        let scope_of = |call| self.calls.scope_of(call);
        profile.allocations.merge_from(&self.memory.totals(
            saw_all_frees,
            saw_all && !shared.is_closed(),
            now_ns,
            scope_of,
        ));
    }

    /// Adds these totals to `profile`, and describes the process.
    pub fn add_to(
        &self,
        profile: &mut Profile,
        run: &Run,
        now_ns: u64,
        shared: &mut Shared,
    ) -> Process {
        let recorded = self.recorded_and_not_seen(shared);
        profile.merge_from(&recorded);
        profile.failed_transfers.merge_from(&self.transfers_failed);
        let mut launches = recorded.launches();
        for site in self.sites.iter().flatten().filter(|site| site.launches() > 0) {
            let totals = site.totals(run, !self.structure_lost);
            launches.merge_from(&site.launches());
            profile.lost.unfinished.merge_from(&totals.unfinished);
            profile.lost.invalid_timestamps.merge_from(&totals.untimed);
            let kernels = &mut shared.devices.totals_in(profile, site.device).kernels;
            let (_, name) = self.memory.name_of(site.kernel);
            match kernels.get_mut(name) {
                Some(known) => known.merge_from(&totals),
                None => _ = kernels.insert(name.clone(), totals),
            }
        }
        self.add_memory_to(profile, now_ns, shared);
        for ((device, operation), totals) in &self.transfers {
            let transfers = &mut shared.devices.totals_in(profile, *device).transfers;
            transfers.entry(*operation).or_default().merge_from(totals);
        }
        let lost = &mut profile.lost;
        lost.unfinished.merge_from(&self.transfers_issued.saturating_sub(self.transfers_ended));
        lost.invalid_timestamps.merge_from(&self.transfers_untimed);
        lost.dropped.merge_from(&self.dropped.saturating_add(self.orphans));
        profile.notices.merge_from(&self.notices);
        self.builds.add_to(profile);
        profile.allocators.merge_from(&self.allocators);
        profile.sampling.merge_from(&self.sampling);
        self.calls.add_to(profile, &shared.devices);
        // After a loss, a call that seems to be open may have ended long ago.
        if self.dropped == 0 {
            self.calls.add_open_time(now_ns, shared);
        }
        Process { pid: self.pid, name: self.name.clone(), launches }
    }
}
