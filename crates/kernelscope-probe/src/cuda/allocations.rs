//! The live device memory of the process.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use foldhash::HashMap;
use kernelscope_wire::{ADDRESS_BIT, Access, Event, Origin};

use crate::lock;
use crate::process::Process;

const MAX_DEVICES: usize = 256;

pub struct Allocations {
    by_address: RwLock<Live>,
    /// Host memory that the driver has locked in place.
    pinned: Mutex<Live>,
    live_bytes: [AtomicU64; MAX_DEVICES],
    /// What `cuMemCreate` made on a device, by handle: that device, and where it was last mapped.
    pub created: Mutex<HashMap<u64, (u32, Option<u64>)>>,
}

#[derive(Default)]
pub struct Live(BTreeMap<u64, Allocation>);

#[derive(Clone, Copy)]
pub struct Allocation {
    pub bytes: u64,
    pub device: u32,
    /// The context with which it ends, or 0.
    pub context: usize,
}

impl Default for Allocations {
    fn default() -> Self {
        Self {
            by_address: RwLock::default(),
            pinned: Mutex::default(),
            created: Mutex::default(),
            live_bytes: [const { AtomicU64::new(0) }; _],
        }
    }
}

impl Live {
    /// The key of the allocation that `address` lies in, and how far into it.
    pub fn find(&self, address: u64) -> Option<(u64, u64)> {
        let (start, allocation) = self.0.range(..=address).next_back()?;
        (address - start < allocation.bytes).then_some((start | ADDRESS_BIT, address - start))
    }
}

impl Allocations {
    pub fn live(&self) -> RwLockReadGuard<'_, Live> {
        self.by_address.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pin(&self, address: u64, allocation: Allocation) {
        lock(&self.pinned).0.insert(address, allocation);
    }

    pub fn unpin(&self, address: u64) {
        lock(&self.pinned).0.remove(&address);
    }

    pub fn end_context(&self, context: usize, process: &Process) {
        lock(&self.pinned).0.retain(|_, allocation| allocation.context != context);
        self.free(.., |allocation| allocation.context == context, process);
    }

    /// Whether it is device memory, managed memory or pinned host memory.
    pub fn is_known_to_driver(&self, address: u64) -> bool {
        self.live().find(address).is_some() || lock(&self.pinned).find(address).is_some()
    }

    pub fn bytes_on(&self, device: u32) -> u64 {
        self.counter(device).load(Relaxed)
    }

    fn counter(&self, device: u32) -> &AtomicU64 {
        &self.live_bytes[device as usize % MAX_DEVICES]
    }

    pub fn add(
        &self,
        address: u64,
        allocation: Allocation,
        origin: Origin,
        call: u32,
        process: &Process,
    ) {
        let mut live = self.by_address.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(stale) = live.0.insert(address, allocation) {
            self.counter(stale.device).fetch_sub(stale.bytes, Relaxed);
        }
        self.counter(allocation.device).fetch_add(allocation.bytes, Relaxed);
        let (key, bytes, at) = (address | ADDRESS_BIT, allocation.bytes, process.clock.now());
        process.sender.send_ordered(Event::Allocate {
            call,
            key,
            bytes,
            access: Access::ReadWrite,
            origin,
            at,
        });
    }

    /// Ends the allocations that begin in `range` and are `chosen`.
    pub fn free(
        &self,
        range: impl std::ops::RangeBounds<u64>,
        chosen: impl Fn(&Allocation) -> bool,
        process: &Process,
    ) {
        let mut live = self.by_address.write().unwrap_or_else(PoisonError::into_inner);
        for (address, allocation) in live.0.extract_if(range, |_, allocation| chosen(allocation)) {
            self.counter(allocation.device).fetch_sub(allocation.bytes, Relaxed);
            process
                .sender
                .send_ordered(Event::Free { key: address | ADDRESS_BIT, at: process.clock.now() });
        }
    }
}
