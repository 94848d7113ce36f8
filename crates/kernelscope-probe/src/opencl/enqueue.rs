//! What every enqueue call has in common: it gets an event, which the probe keeps.

use kernelscope_wire::{Issue, Role};

use super::call::{Call, Outcome, Returned};
use super::command::{Command, Work};
use super::device::Device;
use super::driver::Driver;
use super::ffi::*;
use super::pending::Reach;
use crate::recorder::Recorder;

/// After this many commands a thread looks at all queues, since one may have gone quiet.
const COMMANDS_PER_SWEEP: u64 = 4096;

/// The arguments that every enqueue call has.
#[derive(Clone, Copy)]
pub struct Enqueue {
    pub queue: Handle,
    pub blocking: bool,
    pub waits_for_events: bool,
    pub event: Out<Handle>,
}

impl Enqueue {
    pub fn new(queue: Handle, wait_count: u32, event: Out<Handle>) -> Self {
        Self { queue, blocking: false, waits_for_events: wait_count > 0, event }
    }

    pub fn blocking(self, flag: u32) -> Self {
        Self { blocking: flag != 0, ..self }
    }

    /// Makes the call with an event, and keeps that until the command ends. `accepted` reports the
    /// command's beginning and says what it is; `refused` hears of a call that failed.
    #[inline(always)]
    pub fn run<R: Outcome>(
        self,
        call: &Call,
        real: impl FnOnce(Out<Handle>) -> R,
        accepted: impl FnOnce(&mut Recorder, Device, u64) -> Option<Work>,
        refused: impl FnOnce(&mut Recorder, u64),
    ) -> R {
        let process = call.process();
        if process.is_stopped() {
            return real(self.event);
        }
        let event = std::cell::Cell::new(Handle::NULL);
        let real = || {
            let (result, made) = self.event.or_own(real, |result| result.succeeded());
            event.set(made);
            result
        };
        let role = if self.blocking { Role::Wait } else { Role::Other };
        let result = call.timed(
            role,
            real,
            #[inline(always)]
            |recorder, Returned { result, name, start, .. }| {
                if !result.succeeded() {
                    return refused(recorder, start);
                }
                if self.keep(call.driver, recorder, event.get(), name, start, accepted).is_some() {
                    event.set(Handle::NULL);
                }
            },
        );
        if self.event.is_null() && event.get() != Handle::NULL {
            call.driver.release_event(event.get());
        }
        result
    }

    #[inline(always)]
    fn keep(
        self,
        driver: &'static Driver,
        recorder: &mut Recorder,
        event: Handle,
        call: u32,
        start: u64,
        accepted: impl FnOnce(&mut Recorder, Device, u64) -> Option<Work>,
    ) -> Option<()> {
        let process = recorder.process;
        let device = recorder.opencl.queues.live(self.queue, driver, process)?.device;
        let work = accepted(recorder, device, start)?;
        let Recorder { stream, opencl, .. } = recorder;
        let (queue, lane) = opencl.queues.with_lane(self.queue, driver, process)?;
        if self.waits_for_events {
            queue.note_wait_for_others();
        }
        if event == Handle::NULL {
            // Drivers accept a launch of no work-items without making a command of it.
            if !matches!(work, Work::Other) {
                stream.send(work.without_times(
                    device.id,
                    Issue { call, at: start, ..Issue::default() },
                    true,
                ));
            }
            return None;
        }
        if !self.event.is_null() {
            driver.retain_event(event);
        }
        let thread = std::ptr::from_mut(stream) as usize;
        if queue.pending.add(Command::new(event, call, start, work), lane, thread) {
            queue.pending.report(Reach::InPassing, stream);
        }
        if self.blocking {
            queue.learnt(Reach::Through(event, None), process, stream);
        }
        opencl.commands += 1;
        if opencl.commands.is_multiple_of(COMMANDS_PER_SWEEP) {
            recorder.sweep(Reach::InPassing);
        }
        Some(())
    }
}
