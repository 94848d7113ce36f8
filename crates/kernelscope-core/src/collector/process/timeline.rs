//! The events of one process that go on a timeline.

use kernelscope_wire::{Event, Issue};

use super::{ProcessTotals, operation_of};
use crate::collector::Shared;
use crate::collector::tracer::{Named, TrackKey};
use crate::profile::trace::{Track, TrackKind, What};

impl ProcessTotals {
    /// After the event has been routed.
    #[inline(always)]
    pub(super) fn trace(&mut self, thread: u32, event: Event, shared: &mut Shared) -> Option<()> {
        let (tracer, device) = (shared.tracer.as_mut()?, self.device_of(event));
        let places = &mut self.places;
        let track = |kind| Track { pid: self.pid, process: self.name.clone(), kind };
        match event {
            Event::Call { name, start, end } | Event::Scope { name, start, end }
                if tracer.admit() =>
            {
                let name = tracer.name(places, Named::Call, name, || self.calls.name_of(name))?;
                let track = tracer
                    .track(places, TrackKey::Thread(thread), || track(TrackKind::Thread(thread)));
                tracer.push(track, start, What::Call { name, ticks: end.saturating_sub(start) });
            }
            Event::Completed { issue, start_ns, end_ns, .. }
            | Event::Transferred { issue, start_ns, end_ns, .. }
                if (1..=end_ns).contains(&start_ns) && tracer.admit() =>
            {
                let name = match event {
                    Event::Transferred { kind, .. } => {
                        tracer.name(places, Named::Transfer, kind as u32, || {
                            Some(operation_of(kind).to_string())
                        })
                    }
                    Event::Completed { site, .. } => tracer.name(places, Named::Site, site, || {
                        Some(
                            self.memory
                                .name_of(self.sites.get(site as usize)?.as_ref()?.kernel)
                                .1
                                .clone(),
                        )
                    }),
                    _ => None,
                }?;
                let (device, Issue { queue, at, queued_ns, .. }) = (device?, issue);
                let kind = || TrackKind::Queue {
                    device: shared.devices.name_of(device).into(),
                    clock: device.number(),
                    queue,
                };
                let track = tracer.track(
                    places,
                    TrackKey::Queue { device: device.number(), queue },
                    || track(kind()),
                );
                let waited_ns = if queued_ns == 0 { 0 } else { start_ns.saturating_sub(queued_ns) };
                tracer.push(
                    track,
                    at,
                    What::Command {
                        name,
                        waited_ns,
                        start_ns: start_ns as i64,
                        duration_ns: end_ns - start_ns,
                    },
                );
            }
            // After a lost free it would show a leak.
            Event::Allocate { at, .. } | Event::Free { at, .. }
                if !self.structure_lost && tracer.admit() =>
            {
                let track = tracer.track(places, TrackKey::Memory, || track(TrackKind::Memory));
                tracer.push(track, at, What::Memory { bytes: self.memory.live_bytes() });
            }
            _ => {}
        }
        Some(())
    }
}
