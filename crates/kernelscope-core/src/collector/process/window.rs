//! Recording only a part of a run. A command belongs to the window if it was issued in it.

use kernelscope_wire::Event;

use super::ProcessTotals;
use crate::collector::Shared;

impl ProcessTotals {
    /// Forgets the totals, and keeps the definitions and the live memory.
    pub fn open_window(&mut self) {
        self.recorded_before = std::mem::take(&mut self.recorded);
        self.sites.iter_mut().flatten().for_each(|site| site.forget());
        self.calls.forget();
        self.memory.forget();
        self.builds.forget();
        self.transfers_from_before = self.transfers_issued.saturating_sub(self.transfers_ended);
        (self.samples, self.transfers) = Default::default();
        (
            self.transfers_issued,
            self.transfers_ended,
            self.transfers_untimed,
            self.transfers_failed,
        ) = (0, 0, 0, 0);
    }

    /// After the window, only the ends of its commands count.
    #[inline(never)]
    pub(super) fn route_late(
        &mut self,
        thread: u32,
        event: Event,
        shared: &mut Shared,
    ) -> Option<()> {
        let is_running = |site: u32| {
            self.sites
                .get(site as usize)
                .and_then(Option::as_ref)
                .is_some_and(|site| site.unfinished() > 0)
        };
        let counts = match event {
            Event::Completed { site, .. }
            | Event::Failed { site }
            | Event::Resources { site, .. } => is_running(site),
            Event::Transferred { .. } | Event::TransferFailed {} => {
                self.transfers_ended < self.transfers_issued
            }
            Event::Process { .. } | Event::Notice { .. } | Event::Sample { .. } => true,
            _ => false,
        };
        if counts { self.route(thread, event, shared) } else { Some(()) }
    }
}
