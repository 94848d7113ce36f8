//! Recording only a part of a run. A call or a command belongs to the window in which it was issued.

use kernelscope_wire::{Event, Issue};

use super::ProcessTotals;
use crate::collector::Shared;
use crate::collector::devices::DeviceIndex;

impl ProcessTotals {
    /// Forgets the totals, and keeps the definitions and the live memory.
    pub fn open_window(&mut self) {
        self.recorded_before = std::mem::take(&mut self.recorded);
        self.sites.iter_mut().flatten().for_each(|site| site.forget());
        self.calls.forget();
        self.memory.forget();
        self.builds.forget();
        self.dropped_before = self.dropped_before.saturating_add(std::mem::take(&mut self.dropped));
        (self.samples, self.transfers, self.orphans) = Default::default();
        (
            self.transfers_issued,
            self.transfers_ended,
            self.transfers_untimed,
            self.transfers_failed,
        ) = (0, 0, 0, 0);
    }

    pub fn has_commands_in_flight(&self) -> bool {
        self.transfers_ended < self.transfers_issued
            || self.sites.iter().flatten().any(|site| site.unfinished() > 0)
    }

    /// The way of all events when there is a window or a timeline.
    #[inline(always)]
    pub(super) fn route_in_window(
        &mut self,
        thread: u32,
        event: Event,
        shared: &mut Shared,
    ) -> Option<()> {
        let is_open = shared.window.end == u64::MAX;
        let is_inside = |at: u64| if at == 0 { is_open } else { shared.window.contains(&at) };
        let (counts, ran) = match event {
            Event::Launch { at, .. }
            | Event::BlindLaunch { at, .. }
            | Event::Refused { at, .. }
            | Event::Failed { at, .. }
            | Event::TransferIssued { at }
            | Event::TransferFailed { at }
            | Event::Scope { start: at, .. }
            | Event::Build { start: at, .. } => (is_inside(at), None),
            Event::Completed { issue, start_ns, end_ns, .. }
            | Event::Transferred { issue, start_ns, end_ns, .. } => (
                is_inside(issue.at),
                self.device_of(event).map(|device| (device, issue, start_ns, end_ns)),
            ),
            Event::Call { name, start, end } if !is_inside(start) => {
                return self.calls.end_wait(thread, name, start, end, shared);
            }
            Event::Process { .. }
            | Event::Notice { .. }
            | Event::CallName { .. }
            | Event::Device { .. }
            | Event::Site { .. }
            | Event::CutShort {}
            | Event::Resources { .. }
            | Event::PrivateMemory { .. }
            | Event::Capacity { .. }
            | Event::Library { .. }
            | Event::ValuesDiffer { .. }
            | Event::Waited { .. }
            | Event::Sample { .. }
            | Event::Sampling { .. }
            | Event::Call { .. } => (true, None),
            Event::Dropped { .. } => (is_open || self.has_commands_in_flight(), None),
            _ => (is_open, None),
        };
        if let Some((device, issue, start_ns, end_ns)) =
            ran.filter(|_| shared.window != (0..u64::MAX))
        {
            shared.devices.set_window(device, window_on_device(issue, shared));
            if !counts && issue.at != 0 && issue.queued_ns != 0 && (1..=end_ns).contains(&start_ns)
            {
                shared.devices.ran(device, start_ns, end_ns);
            }
        }
        if counts {
            self.route(thread, event, shared)?;
            self.trace(thread, event, shared);
        }
        Some(())
    }

    #[inline]
    pub(super) fn device_of(&self, event: Event) -> Option<DeviceIndex> {
        match event {
            Event::Completed { site, .. } => Some(self.sites.get(site as usize)?.as_ref()?.device),
            Event::Transferred { device, .. } => Some((*self.devices.get(device as usize)?)?.0),
            _ => None,
        }
    }
}

/// A command was queued at about the moment of its call, which ties the two clocks together.
fn window_on_device(Issue { at, queued_ns, .. }: Issue, shared: &Shared) -> (u64, u64) {
    let on_device = |ticks: u64| match ticks {
        0 | u64::MAX => ticks,
        _ if ticks < at => queued_ns.saturating_sub(shared.scale.duration_ns(at - ticks)),
        _ => queued_ns.saturating_add(shared.scale.duration_ns(ticks - at)),
    };
    if at == 0 || queued_ns == 0 {
        (0, u64::MAX)
    } else {
        (on_device(shared.window.start), on_device(shared.window.end))
    }
}
