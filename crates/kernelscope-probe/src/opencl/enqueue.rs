//! What every enqueue call has in common: it gets an event, which the probe keeps.

use std::sync::atomic::Ordering::Relaxed;

use kernelscope_wire::{Issue, Role};

use super::call::{Call, Outcome, Returned};
use super::command::{Command, Work};
use super::device::Device;
use super::driver::{Driver, Query};
use super::ffi::*;
use super::pending::{Output, Reach};
use super::polling::Polling;
use super::queue::Queue;
use super::{callbacks, sweeps};
use crate::recorder::Recorder;

/// After this many commands a thread polls all queues, since one may have gone quiet. With more
/// busy queues than that, it waits for as many commands.
const COMMANDS_PER_SWEEP: usize = 4096;

/// The arguments that every enqueue call has.
#[derive(Clone, Copy)]
pub struct Enqueue {
    pub queue: Handle,
    pub blocking: bool,
    pub waits: u32,
    pub wait_list: In<Handle>,
    /// Later commands wait for it, also on an out-of-order queue.
    pub is_barrier: bool,
    pub event: Out<Handle>,
}

impl Enqueue {
    pub fn new(queue: Handle, waits: u32, wait_list: In<Handle>, event: Out<Handle>) -> Self {
        Self { queue, blocking: false, waits, wait_list, is_barrier: false, event }
    }

    pub fn barrier(self) -> Self {
        Self { is_barrier: true, ..self }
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
        let (queues, is_in_callback) = (&process.opencl.queues, opencl.is_in_callback);
        let (queue, lane) = opencl.queues.with_lane(self.queue, driver, process)?;
        let mut command = Command::new(event, call, start, work);
        if self.waits > 0 {
            self.note_dependencies(queue, &mut command);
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
        command.is_watched = device.polling == Polling::Callback && !self.blocking;
        if command.is_watched {
            // Once the command is listed, another thread may release the probe's reference.
            driver.retain_event(event);
        }
        let is_due = queue.pending.add(command, lane, std::ptr::from_mut(stream) as usize);
        queues.busy.insert(queue);
        queues.unwatched.insert(queue);
        if command.is_watched {
            callbacks::report_when_ended(queue, event);
            driver.release_event(event);
        }
        let output = Output::new(stream, is_in_callback);
        if self.blocking {
            queue.report_ended(Reach::Through(event, None), process, output);
        } else if is_due {
            sweeps::with_dependencies(process, output, |output| {
                queue.pending.report(Reach::InPassing, output)
            });
        }
        opencl.commands += 1;
        if opencl.commands.is_multiple_of(COMMANDS_PER_SWEEP)
            && opencl.commands >= queues.busy.len()
        {
            opencl.commands = 0;
            recorder.sweep_in_passing();
        }
        Some(())
    }

    /// When the program learns that this command has ended, it knows the same of its wait list.
    #[inline(never)]
    fn note_dependencies(self, queue: &Queue, command: &mut Command) {
        if queue.device.polling == Polling::Callback {
            return;
        }
        let with_queue = |event: &Handle| {
            let of = queue
                .driver
                .value::<Handle>(Query::Event(*event), EVENT_COMMAND_QUEUE)?
                .non_null()?;
            (of != self.queue || !queue.is_in_order).then_some((*event, of))
        };
        let dependencies: Vec<_> =
            self.wait_list.slice(self.waits as usize).iter().filter_map(with_queue).collect();
        if dependencies.is_empty() {
            return;
        }
        if command.event == Handle::NULL || self.is_barrier && !queue.is_in_order {
            queue.has_unknown_dependencies.store(true, Relaxed);
        } else {
            queue.pending.set_dependencies(command, dependencies);
        }
    }
}
