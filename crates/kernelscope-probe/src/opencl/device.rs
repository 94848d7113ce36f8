//! Naming devices so that identical ones stay apart, and one device is the same in every process.

use std::sync::Mutex;

use foldhash::HashMap;
use kernelscope_wire::Event;

use super::driver::{Driver, Query};
use super::ffi::*;
use super::polling::Polling;
use crate::lock;
use crate::process::Process;

#[derive(Clone, Copy)]
pub struct Device {
    pub handle: Handle,
    pub id: u32,
    pub is_cpu: bool,
    pub polling: Polling,
    /// Its driver answers for an event's times also on a queue without profiling.
    pub always_gives_times: bool,
}

/// By root device, whose handles last as long as the process.
#[derive(Default)]
pub struct Devices(Mutex<HashMap<Handle, Device>>);

impl Device {
    /// A sub-device counts as the device that it is part of. Null stands for an unknown device.
    pub fn of(handle: Handle, driver: &Driver, process: &Process) -> Self {
        let parent = |device: &Handle| {
            driver.value::<Handle>(Query::Device(*device), DEVICE_PARENT_DEVICE)?.non_null()
        };
        let root = std::iter::successors(Some(handle), parent).take(64).last().unwrap_or(handle);
        let devices = &process.opencl.devices.0;
        let known = lock(devices).get(&root).copied();
        let root = known.unwrap_or_else(|| {
            let is_cpu = is_cpu(root, driver);
            let platform = platform_name(root, driver).unwrap_or_default();
            let version = driver.text(Query::Device(root), DRIVER_VERSION).unwrap_or_default();
            let (polling, always_gives_times) = (
                Polling::of(&platform, is_cpu),
                platform == "rusticl" && version.starts_with("22."),
            );
            let new = Self {
                handle: root,
                id: define(root, driver, process),
                is_cpu,
                polling,
                always_gives_times,
            };
            *lock(devices).entry(root).or_insert(new)
        });
        Self { handle, ..root }
    }
}

fn is_cpu(device: Handle, driver: &Driver) -> bool {
    driver
        .value::<u64>(Query::Device(device), DEVICE_TYPE)
        .is_some_and(|kind| kind & DEVICE_TYPE_CPU != 0)
}

pub fn platform_name(device: Handle, driver: &Driver) -> Option<String> {
    let platform = driver.value(Query::Device(device), DEVICE_PLATFORM)?;
    driver.text(Query::Platform(platform), PLATFORM_NAME)
}

fn define(device: Handle, driver: &Driver, process: &Process) -> u32 {
    let id = process.device_ids.next();
    let query = Query::Device(device);
    process.sender.send_ordered(Event::Device {
        id,
        identity: &identity(device, driver).unwrap_or_default(),
        name: &driver.text(query, DEVICE_NAME).unwrap_or_else(|| "(unknown device)".into()),
        platform: &platform_name(device, driver).unwrap_or_default(),
        driver: &driver.text(query, DRIVER_VERSION).unwrap_or_default(),
        memory_bytes: driver.value(query, DEVICE_GLOBAL_MEM_SIZE),
        largest_allocation_bytes: driver.value(query, DEVICE_MAX_MEM_ALLOC_SIZE),
        is_cpu: is_cpu(device, driver),
    });
    id
}

fn identity(device: Handle, driver: &Driver) -> Option<String> {
    let siblings = driver.devices_of(driver.value(Query::Device(device), DEVICE_PLATFORM)?)?;
    // Software drivers give all their devices the same UUID.
    let is_unique = |own: &String| {
        let others = siblings.iter().filter(|sibling| **sibling != device);
        others.filter_map(|other| hardware_identity(*other, driver)).all(|other| other != *own)
    };
    hardware_identity(device, driver).filter(is_unique).or_else(|| {
        siblings.iter().position(|sibling| *sibling == device).map(|index| format!("index {index}"))
    })
}

fn hardware_identity(device: Handle, driver: &Driver) -> Option<String> {
    let query = Query::Device(device);
    let extensions = driver.text(query, DEVICE_EXTENSIONS)?;
    if extensions.contains("cl_khr_device_uuid") {
        let uuid = driver.list::<u8>(query, DEVICE_UUID)?.try_into().ok()?;
        Some(format!("uuid {:032x}", u128::from_be_bytes(uuid)))
    } else if extensions.contains("cl_khr_pci_bus_info") {
        let [domain, bus, slot, function] =
            driver.list::<u32>(query, DEVICE_PCI_BUS_INFO)?.try_into().ok()?;
        Some(format!("pci {domain:04x}:{bus:02x}:{slot:02x}.{function}"))
    } else {
        None
    }
}
