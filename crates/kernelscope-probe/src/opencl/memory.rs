//! Buffers, images and shared allocations, from their creation to their release.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use kernelscope_wire::{ADDRESS_BIT, Access, Event, Origin, Transfer};

use super::driver::{Driver, Query};
use super::ffi::*;
use crate::lock;
use crate::process::Process;

#[derive(Default)]
pub struct Memory {
    objects: Mutex<HashMap<Handle, Object>>,
    /// Allocations that are used by address.
    regions: Mutex<BTreeMap<usize, Region>>,
    has_destructors: AtomicBool,
}

/// What a release has ended.
#[derive(PartialEq)]
pub enum Released {
    NotYet,
    View,
    Allocation,
}

struct Object {
    /// The program's own.
    references: u32,
    /// It lies in memory that was allocated, and counted, before.
    is_view: bool,
}

#[derive(Clone, Copy)]
struct Region {
    bytes: usize,
    side: Side,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}

/// The key of an argument that may be a memory object, or 0 if it cannot be.
#[inline]
pub fn handle_key(value: usize) -> u64 {
    let value = value as u64;
    if value.is_multiple_of(8) && (4096..ADDRESS_BIT).contains(&value) { value } else { 0 }
}

/// The key of a pointer, or 0 for null.
pub fn address_key(address: usize) -> u64 {
    if address == 0 { 0 } else { address as u64 | ADDRESS_BIT }
}

fn report_free(key: u64, process: &Process) {
    process.sender.send_ordered(Event::Free { key, at: process.clock.now() });
}

impl Memory {
    /// Reports a new memory object. `call` names the call that made it. A foreign one may be another API's too.
    pub fn created(
        &self,
        handle: Handle,
        is_foreign: bool,
        call: u32,
        driver: &Driver,
        process: &Process,
    ) {
        let (query, key) = (Query::Memory(handle), handle.0 as u64);
        let size_of = |name| driver.value::<usize>(query, name).unwrap_or(0);
        let bytes = size_of(MEM_SIZE) as u64;
        let event = match (size_of(MEM_ASSOCIATED_MEMOBJECT), size_of(MEM_HOST_PTR)) {
            (0, address) if address != 0 && self.side_of(address).is_some() => {
                Event::View { key, parent: address_key(address), offset: 0, bytes }
            }
            (0, _) => {
                let flags = driver.value::<u64>(query, MEM_FLAGS).unwrap_or(0);
                let has = |flag| flags & flag != 0;
                let access = match (has(MEM_READ_ONLY), has(MEM_WRITE_ONLY)) {
                    (true, _) => Access::ReadOnly,
                    (_, true) => Access::WriteOnly,
                    _ => Access::ReadWrite,
                };
                let origin = match is_foreign || has(MEM_USE_HOST_PTR) {
                    true => Origin::Shared,
                    false if has(MEM_COPY_HOST_PTR) => Origin::Copied,
                    false => Origin::Empty,
                };
                Event::Allocate { call, key, bytes, access, origin, at: process.clock.now() }
            }
            (parent, _) => Event::View {
                key,
                parent: parent as u64,
                offset: size_of(MEM_OFFSET) as u64,
                bytes,
            },
        };
        let is_view = matches!(event, Event::View { .. });
        lock(&self.objects).insert(handle, Object { references: 1, is_view });
        process.sender.send_ordered(event);
    }

    pub fn retain(&self, handle: Handle) {
        if let Some(object) = lock(&self.objects).get_mut(&handle) {
            object.references += 1;
        }
    }

    /// Reports the release before it happens, since afterwards the handle may be another
    /// object's.
    pub fn release(&self, handle: Handle, process: &Process) -> Released {
        let mut objects = lock(&self.objects);
        let Entry::Occupied(mut object) = objects.entry(handle) else {
            // It was made out of the probe's sight. No allocation has this key.
            handle.non_null().inspect(|_| report_free(0, process));
            return Released::NotYet;
        };
        object.get_mut().references -= 1;
        if object.get().references > 0 {
            return Released::NotYet;
        }
        report_free(handle.0 as u64, process);
        if object.remove().is_view { Released::View } else { Released::Allocation }
    }

    pub fn note_destructor(&self) {
        self.has_destructors.store(true, Relaxed);
    }

    /// Whether the program could see when an object is really freed.
    pub fn has_destructors(&self) -> bool {
        self.has_destructors.load(Relaxed)
    }

    pub fn allocated(
        &self,
        address: usize,
        bytes: usize,
        side: Side,
        call: u32,
        process: &Process,
    ) {
        lock(&self.regions).insert(address, Region { bytes, side });
        let (key, bytes, at) = (address_key(address), bytes as u64, process.clock.now());
        let (access, origin) =
            (Access::ReadWrite, if side == Side::Host { Origin::Host } else { Origin::Shared });
        process.sender.send_ordered(Event::Allocate { call, key, bytes, access, origin, at });
    }

    /// Returns whether `address` was an allocation of a device's.
    pub fn free(&self, address: usize, process: &Process) -> bool {
        if address != 0 {
            report_free(address_key(address), process);
        }
        lock(&self.regions).remove(&address).is_some_and(|region| region.side == Side::Device)
    }

    fn side_of(&self, address: usize) -> Option<Side> {
        let regions = lock(&self.regions);
        let (start, region) = regions.range(..=address).next_back()?;
        (address - start < region.bytes).then_some(region.side)
    }

    pub fn direction(&self, to: usize, from: usize) -> Transfer {
        match [from, to].map(|address| self.side_of(address).unwrap_or(Side::Host)) {
            [Side::Host, Side::Host] => Transfer::HostToHost,
            [Side::Host, Side::Device] => Transfer::HostToDevice,
            [Side::Device, Side::Host] => Transfer::DeviceToHost,
            [Side::Device, Side::Device] => Transfer::DeviceToDevice,
        }
    }
}
