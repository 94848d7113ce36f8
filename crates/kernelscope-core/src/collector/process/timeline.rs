//! The events of one process that go on a timeline.

use kernelscope_wire::{Event, Transfer};

use super::{ProcessTotals, operation_of};
use crate::collector::Shared;
use crate::collector::tracer::{NameKey, TrackKey};
use crate::profile::trace::{Track, TrackKind, What};

impl ProcessTotals {
    /// After the event has been routed.
    #[inline(never)]
    pub(super) fn trace(&mut self, thread: u32, event: Event, shared: &mut Shared) -> Option<()> {
        let (places, tracer) = (&mut self.places, shared.tracer.as_mut()?);
        let track = |kind| Track { pid: self.pid, process: self.name.clone(), kind };
        match event {
            Event::Call { name, start, end } | Event::Scope { name, start, end }
                if tracer.admit() =>
            {
                let name = tracer.name(places, NameKey::Call(name), || self.calls.name_of(name))?;
                let track = tracer
                    .track(places, TrackKey::Thread(thread), || track(TrackKind::Thread(thread)));
                tracer.push(track, start, What::Call { name, ticks: end.saturating_sub(start) });
            }
            Event::Ran { device, queue, work, at, queued_ns, start_ns, end_ns }
                if (1..=end_ns).contains(&start_ns) && tracer.admit() =>
            {
                let name =
                    tracer.name(places, NameKey::Work(work), || match Transfer::of_work(work) {
                        Some(kind) => Some(operation_of(kind).to_string()),
                        None => Some(
                            self.memory
                                .name_of(self.sites.get(work as usize)?.as_ref()?.kernel)
                                .1
                                .clone(),
                        ),
                    })?;
                let (index, _) = (*self.devices.get(device as usize)?)?;
                let kind = || TrackKind::Queue {
                    device: shared.devices.name_of(index).into(),
                    clock: device,
                    queue,
                };
                let track =
                    tracer.track(places, TrackKey::Queue { device, queue }, || track(kind()));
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
