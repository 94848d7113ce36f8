//! Command queues, and reporting their commands before the program can act on their end.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use kernelscope_wire::transport::Stream;

use super::device::Device;
use super::driver::{self, Driver, Query};
use super::ffi::*;
use super::pending::{Lane, Pending, Reach};
use super::registry::{Cache, Registry, Tracked};
use super::{callbacks, hooks};
use crate::lock;
use crate::process::{self, Process};
use crate::recorder::{Recorder, Thread};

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
    ids: process::Ids,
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
            pending: Pending::new(driver, device.id, process.opencl.queues.ids.next(), is_in_order),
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
    pub fn with_lane(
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
        if let Some(cached) = &process.opencl.cached {
            cached.exit.after_wait(process);
        }
        let mut sweep = || {
            if self.waits_for_others.load(Relaxed) {
                process.opencl.queues.sweep(Reach::Oldest, stream);
            }
        };
        // A finish also ends barriers, which have no event and so are not counted.
        if matches!(reach, Reach::Through(..)) { self.pending.cover_once(sweep) } else { sweep() }
    }

    pub fn note_wait_for_others(&self) {
        // Not written again, so that threads sharing the queue do not fight over its line.
        if !self.waits_for_others.load(Relaxed) {
            self.waits_for_others.store(true, Relaxed);
        }
    }

    /// Reports the commands that are left as they end. Their events keep other objects alive, and
    /// the program may be waiting for one of those to go, without making any further call.
    pub fn let_go_when_ended(&self, stream: &mut Stream) {
        self.pending.report(Reach::Oldest, stream);
        self.pending.watch_all(|event| callbacks::report_when_ended(self.driver, event));
        // A callback that ran at once found the probe busy.
        self.pending.report(Reach::Oldest, stream);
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

    pub fn let_go_when_ended(&mut self) {
        let active = lock(&self.process.opencl.queues.active).clone();
        active.iter().for_each(|queue| queue.let_go_when_ended(&mut self.stream));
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
        if !helper.is_finished() {
            Driver::all().iter().for_each(Driver::mark_unloaded);
        }
    });
}
