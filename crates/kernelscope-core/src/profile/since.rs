//! What a profile has gained since an earlier moment of its run.
//!
//! Counts, sums and histograms subtract exactly. An extreme that has not moved says nothing about
//! the time in between, and becomes unknown.

use super::{KernelTotals, OperationTotals, Profile, ProgramTotals};
use crate::Merge;

impl Profile {
    /// All of this profile, unless `earlier` is an earlier moment of the same recording.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut part = self.clone();
        let ([run], [before]) = (&mut part.runs[..], &earlier.runs[..]) else { return part };
        if run.identity() != before.identity() {
            return part;
        }
        run.started_at = before.time_at(before.duration_ns);
        run.duration_ns.subtract(&before.duration_ns);
        part.keep_what_followed(earlier);
        part
    }

    /// Also drops the rows that have gained nothing.
    pub(crate) fn keep_what_followed(&mut self, earlier: &Self) {
        self.subtract(earlier);
        let has_any = |totals: &OperationTotals| totals.durations.count() > 0;
        let has_run = |kernel: &KernelTotals| {
            kernel.failed > 0 || kernel.untimed > 0 || !kernel.variants.0.is_empty()
        };
        self.host.operations.retain(|_, totals| has_any(totals));
        self.programs.retain(|_, totals| *totals != ProgramTotals::default());
        self.caches.values_mut().for_each(|cache| cache.misses.retain(|_, count| *count > 0));
        self.devices.retain(|key, device| {
            let Some(before) = earlier.devices.get(key) else { return true };
            device.transfers.retain(|_, totals| has_any(totals));
            device
                .kernels
                .retain(|name, kernel| has_run(kernel) || !before.kernels.contains_key(name));
            device.kernels.values_mut().for_each(|kernel| kernel.samples.retain(|_, ms| *ms > 0));
            device.watched_ns > 0 || !device.transfers.is_empty() || !device.kernels.is_empty()
        });
    }
}
