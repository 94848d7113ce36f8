//! The ids by which the collector knows CUDA's devices.

use std::sync::{Mutex, Once};

use foldhash::HashMap;
use kernelscope_wire::Event;

use super::driver::Description;
use super::queries::Queries;
use crate::lock;
use crate::process::Process;

pub struct Devices {
    described: Once,
    /// By ordinal.
    ids: Mutex<HashMap<u32, u32>>,
}

impl Default for Devices {
    fn default() -> Self {
        Self { described: Once::new(), ids: Mutex::default() }
    }
}

impl Devices {
    /// All at once, because nothing may wait for the driver while records are being read.
    pub fn describe(&self, queries: &Queries, process: &'static Process) {
        self.described.call_once(|| {
            let described = queries.ask(|driver| {
                let version = driver.version().unwrap_or_default();
                let define = |ordinal| {
                    let id = define(ordinal, driver.describe(ordinal), &version, process);
                    driver
                        .capacity(ordinal, id)
                        .map(|capacity| process.sender.send_ordered(capacity));
                    id
                };
                (0..driver.device_count()).map(define).collect::<Vec<_>>()
            });
            for (ordinal, id) in (0..).zip(described.into_iter().flatten()) {
                lock(&self.ids).entry(ordinal).or_insert(id);
            }
        });
    }

    pub fn id(&self, ordinal: u32, process: &Process) -> u32 {
        *lock(&self.ids).entry(ordinal).or_insert_with(|| define(ordinal, None, "", process))
    }
}

fn define(ordinal: u32, description: Option<Description>, driver: &str, process: &Process) -> u32 {
    let unknown =
        || Description { name: format!("CUDA device {ordinal}"), uuid: None, memory_bytes: None };
    let Description { name, uuid, memory_bytes } = description.unwrap_or_else(unknown);
    let id = process.device_ids.next();
    process.sender.send_ordered(Event::Device {
        id,
        identity: &uuid.map_or_else(|| ordinal.to_string(), |uuid| format!("{uuid:032x}")),
        name: &name,
        platform: "CUDA",
        driver,
        memory_bytes,
        largest_allocation_bytes: None,
        is_cpu: false,
    });
    id
}
