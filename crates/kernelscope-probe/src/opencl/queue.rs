//! What is known about command queues.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use super::device::Device;
use super::driver::{self, Driver, Query};
use super::ffi::*;
use super::pending::{Lane, Pending};
use super::queue_set::{Memberships, QueueSet};
use super::registry::{Cache, Registry, Tracked};
use super::{hooks, sweeps};
use crate::process::{self, Process};

pub struct Queue {
    pub driver: &'static Driver,
    pub device: Device,
    pub is_in_order: bool,
    pub pending: Pending,
    /// The probe turned profiling on, and the program must not see it.
    pub hides_profiling: AtomicBool,
    /// The list that the program made it with, if it was made from a list.
    pub properties: Option<Vec<u64>>,
    /// Its commands wait for events in a way that is not followed, such as behind a barrier.
    pub has_unknown_dependencies: AtomicBool,
    pub memberships: Memberships,
}

#[derive(Default)]
pub struct Queues {
    ids: process::Ids,
    /// Released queues stay until their handle is reused, because their events outlive them.
    by_handle: Registry<Queue>,
    /// Those that may have pending commands, and those of which some may have no callback.
    pub busy: QueueSet<0>,
    pub unwatched: QueueSet<1>,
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
        LOOK_AT_EXIT.call_once(|| process::at_exit(sweeps::report_at_exit));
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
            pending: Pending::new(driver, device, process.opencl.queues.ids.next(), is_in_order),
            hides_profiling: hides_profiling.into(),
            properties,
            has_unknown_dependencies: false.into(),
            memberships: Default::default(),
        };
        Some(process.opencl.queues.by_handle.insert(handle, queue))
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
        self.with_lane(handle, driver, process).map(|(queue, _)| &***queue)
    }

    #[inline(always)]
    pub fn with_lane(
        &mut self,
        handle: Handle,
        driver: &'static Driver,
        process: &'static Process,
    ) -> Option<(&Arc<Tracked<Queue>>, &mut Lane)> {
        let find = || {
            handle.non_null()?;
            process.opencl.queues.get(handle).or_else(|| Queues::adopt(process, driver, handle))
        };
        self.get(handle, find).map(|cached| (&cached.object, &mut cached.memo))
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
