//! Command queues: adding commands to them, and reporting those commands before the program can
//! act on their end.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use kernelscope_wire::Role;
use kernelscope_wire::transport::Stream;

use super::call::{Call, Outcome, Returned};
use super::device::Device;
use super::driver::{self, Driver, Query};
use super::ffi::*;
use super::pending::{COMMANDS_PER_LOOK, Command, Lane, Pending, Reach, Work};
use super::registry::{Cache, Registry, Tracked};
use super::{callbacks, hooks};
use crate::lock;
use crate::process::{self, Process};
use crate::recorder::{Recorder, Thread};

/// After this many commands the other queues are looked at too.
const COMMANDS_PER_SWEEP: u64 = 16 * COMMANDS_PER_LOOK;
/// The last look can be stuck if the program exits from a signal handler, inside the driver.
const LONGEST_LOOK_AT_EXIT: Duration = Duration::from_millis(500);

pub struct Queue {
    pub driver: &'static Driver,
    pub device: Device,
    pub is_in_order: bool,
    pub pending: Pending,
    /// The probe turned profiling on, and the program must not see it.
    pub hides_profiling: AtomicBool,
    /// The list that the program made it with, if it was made from a list.
    pub properties: Option<Vec<u64>>,
    /// One of its commands waited for an event, which may have been another queue's.
    waits_for_others: AtomicBool,
}

#[derive(Default)]
pub struct Queues {
    /// Released queues stay until their handle is reused, because their events outlive them.
    by_handle: Registry<Queue>,
    /// Those that may have, or get, pending commands.
    active: Mutex<Vec<Arc<Tracked<Queue>>>>,
}

impl Queues {
    pub fn add(
        process: &'static Process,
        driver: &'static Driver,
        handle: Handle,
        hides_profiling: bool,
        properties: Option<Vec<u64>>,
    ) -> Option<Arc<Tracked<Queue>>> {
        static LOOK_AT_EXIT: Once = Once::new();
        LOOK_AT_EXIT.call_once(|| process::at_exit(report_at_exit));
        if let Some(index) = driver::missing_entry(handle) {
            process.stop(&hooks::lacking(index));
            return None;
        }
        let query = Query::Queue(handle);
        let device = Device::of(driver.value(query, QUEUE_DEVICE)?, driver, process);
        let is_in_order = driver.value::<u64>(query, QUEUE_PROPERTIES)? & QUEUE_OUT_OF_ORDER == 0;
        let queue = Queue {
            driver,
            device,
            is_in_order,
            pending: Pending::new(driver, device.id, is_in_order),
            hides_profiling: hides_profiling.into(),
            properties,
            waits_for_others: false.into(),
        };
        let queues = &process.opencl.queues;
        let queue = queues.by_handle.insert(handle, queue);
        lock(&queues.active).push(Arc::clone(&queue));
        Some(queue)
    }

    /// A live queue that was made out of the probe's sight, such as before a fork.
    fn adopt(
        process: &'static Process,
        driver: &'static Driver,
        handle: Handle,
    ) -> Option<Arc<Tracked<Queue>>> {
        let mut ancestors = std::iter::successors(process.forked_from, |parent| parent.forked_from);
        let inherited = ancestors.find_map(|parent| parent.opencl.queues.by_handle.try_get(handle));
        let hides = inherited.as_ref().is_some_and(|queue| queue.hides_profiling.load(Relaxed));
        Self::add(process, driver, handle, hides, inherited.and_then(|q| q.properties.clone()))
    }

    pub fn get(&self, handle: Handle) -> Option<Arc<Tracked<Queue>>> {
        self.by_handle.get(handle)
    }

    pub fn retain(&self, handle: Handle) {
        self.by_handle.retain(handle);
    }

    /// Reports what has ended on every queue.
    pub fn sweep(&self, reach: Reach, stream: &mut Stream) {
        let active = lock(&self.active).clone();
        active.iter().for_each(|queue| queue.pending.report(reach, stream));
        if active.iter().any(|queue| queue.is_released()) {
            lock(&self.active).retain(|queue| !queue.is_released() || !queue.pending.is_empty());
        }
    }
}

impl Cache<Queue, Lane> {
    /// The queue behind a handle that the driver has just accepted.
    #[inline(always)]
    pub fn live(
        &mut self,
        handle: Handle,
        driver: &'static Driver,
        process: &'static Process,
    ) -> Option<&Queue> {
        self.with_lane(handle, driver, process).map(|(queue, _)| queue)
    }

    #[inline(always)]
    fn with_lane(
        &mut self,
        handle: Handle,
        driver: &'static Driver,
        process: &'static Process,
    ) -> Option<(&Queue, &mut Lane)> {
        let find = || {
            handle.non_null()?;
            process.opencl.queues.get(handle).or_else(|| Queues::adopt(process, driver, handle))
        };
        self.get(handle, find).map(|cached| (&**cached.object, &mut cached.memo))
    }

    pub fn of_event(
        &mut self,
        event: Handle,
        driver: &'static Driver,
        process: &'static Process,
    ) -> Option<&Queue> {
        self.live(driver.value(Query::Event(event), EVENT_COMMAND_QUEUE)?, driver, process)
    }
}

impl Queue {
    /// Reports what the program has just learnt to have ended, and all that this implies.
    #[inline]
    pub fn learnt(&self, reach: Reach, process: &Process, stream: &mut Stream) {
        self.pending.report(reach, stream);
        if self.waits_for_others.load(Relaxed) {
            process.opencl.queues.sweep(Reach::Oldest, stream);
        }
    }

    pub fn note_wait_for_others(&self) {
        // Not written again, so that threads sharing the queue do not fight over its line.
        if !self.waits_for_others.load(Relaxed) {
            self.waits_for_others.store(true, Relaxed);
        }
    }

    #[inline(always)]
    fn add(&self, command: Command, lane: &mut Lane, process: &Process, stream: &mut Stream) {
        let added = self.pending.add(command, lane, std::ptr::from_mut(stream) as usize);
        if added.is_multiple_of(COMMANDS_PER_SWEEP) {
            process.opencl.queues.sweep(Reach::InPassing, stream);
        } else if added.is_multiple_of(COMMANDS_PER_LOOK) {
            self.pending.report(Reach::InPassing, stream);
        }
    }

    /// Reports the rest of a released queue's commands as they end. Their events keep the queue
    /// and its context alive, and the program may make no further call.
    pub fn wind_down(&self, stream: &mut Stream) {
        self.pending.close(|event| callbacks::report_when_ended(self.driver, event));
        self.pending.report(Reach::All, stream);
    }
}

impl Recorder {
    /// Reports `event`, which has ended, and what came before it.
    pub fn event_ended(&mut self, driver: &'static Driver, event: Handle, status: Option<i32>) {
        if let Some(queue) = self.opencl.queues.of_event(event, driver, self.process) {
            queue.learnt(Reach::Through(event, status), self.process, &mut self.stream);
        }
    }

    pub fn sweep(&mut self, reach: Reach) {
        self.process.opencl.queues.sweep(reach, &mut self.stream);
    }
}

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
            |recorder, Returned { result, start, .. }| {
                if !result.succeeded() {
                    return refused(recorder, start);
                }
                if self.keep(call.driver, recorder, event.get(), start, accepted).is_some() {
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
                stream.send(work.without_times(device.id, true));
            }
            return None;
        }
        if !self.event.is_null() {
            driver.retain_event(event);
        }
        queue.add(Command { event, work }, lane, process, stream);
        if self.blocking {
            queue.learnt(Reach::Through(event, None), process, stream);
        }
        Some(())
    }
}

/// Reports what has ended without the program having asked. It does not wait for the rest.
extern "C" fn report_at_exit() {
    let Some(process) = Process::if_attached() else { return };
    process.shield(|| {
        let active = process.opencl.queues.active.try_lock();
        if active.is_ok_and(|active| active.iter().all(|queue| queue.pending.is_empty())) {
            return;
        }
        let sweep = || Thread::current()?.note(|recorder| recorder.sweep(Reach::All));
        let Ok(helper) = std::thread::Builder::new().spawn(sweep) else { return };
        let began = Instant::now();
        while !helper.is_finished() && began.elapsed() < LONGEST_LOOK_AT_EXIT {
            std::thread::sleep(Duration::from_micros(100));
        }
    });
}
