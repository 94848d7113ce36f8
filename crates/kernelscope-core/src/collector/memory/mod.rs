//! The device memory of one process: what is live, who uses it, and what made up the peak.

mod allocation;
mod buffers;
mod heap;
mod kernel;
mod timeline;

use std::cmp::Reverse;

use foldhash::HashMap;
use kernelscope_wire::{Access, Origin, Touch};

use super::devices::DeviceIndex;
use crate::profile::{AllocationTotals, BufferUse, Fullest, PeakBuffer, Sum};
use crate::{Merge, size_class};
use allocation::Allocation;
use buffers::Buffers;
use heap::ModelHeap;
use kernel::KernelMemory;
use timeline::Timeline;

const LISTED_BUFFERS: usize = 32;
const LISTED_KERNELS: usize = 8;

/// A kernel name on a device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelIndex(u32);

#[derive(Default)]
pub struct Memory {
    buffers: Buffers,
    allocations: HashMap<u64, Allocation>,
    kernels: Vec<KernelMemory>,
    names: Vec<(DeviceIndex, String)>,
    indices: HashMap<(DeviceIndex, String), KernelIndex>,
    heap: ModelHeap,
    timeline: Timeline,
    /// How many of each size class have been freed and not replaced.
    freed: HashMap<Option<usize>, u64>,
    pub launches: u64,
    peak_generation: u64,
    /// The largest of those that were live at the peak and are gone, the largest first.
    freed_since_peak: Vec<Ended>,
    /// Some launch may have used any buffer.
    is_blind: bool,
    pub failures: u64,
}

#[derive(Clone)]
struct Ended {
    bytes: u64,
    used_bytes: Option<u64>,
    kernels: Vec<KernelIndex>,
    call: u32,
}

impl Ended {
    fn of(buffer: &Allocation) -> Self {
        let kernels = buffer.kernels.iter().copied().take(LISTED_KERNELS).collect();
        Self { bytes: buffer.bytes, used_bytes: buffer.used_bytes(), kernels, call: buffer.call }
    }
}

fn class_of(bytes: u64) -> Option<usize> {
    size_class(bytes).map(|(class, _)| class)
}

fn add_proved(totals: &mut BufferUse, bytes: u64, used_bytes: u64) {
    totals.proved_bytes.merge_from(&Sum(Some(bytes)));
    totals.proved_used_bytes.merge_from(&used_bytes);
}

impl Memory {
    pub fn kernel(&mut self, device: DeviceIndex, name: &str) -> KernelIndex {
        *self.indices.entry((device, name.into())).or_insert_with_key(|key| {
            self.names.push(key.clone());
            self.kernels.push(KernelMemory::default());
            KernelIndex(self.kernels.len() as u32 - 1)
        })
    }

    pub fn name_of(&self, kernel: KernelIndex) -> &(DeviceIndex, String) {
        &self.names[kernel.0 as usize]
    }

    /// Returns the bytes that the launch was given, if they are known.
    #[inline(always)]
    pub fn launch(
        &mut self,
        index: KernelIndex,
        keys: Option<&[u64]>,
        call: Option<u32>,
    ) -> Option<u64> {
        let kernel = &mut self.kernels[index.0 as usize];
        self.launches += 1;
        kernel.latest_launch = self.launches;
        let bytes = keys.and_then(|keys| {
            kernel.launch(index, keys, call, &mut self.buffers, &mut self.allocations)
        });
        self.is_blind |= bytes.is_none();
        bytes
    }

    pub fn allocate(
        &mut self,
        key: u64,
        bytes: u64,
        access: Access,
        origin: Origin,
        call: u32,
        at_ns: u64,
    ) {
        if origin == Origin::Host {
            return self.buffers.allocate_on_host(key, bytes);
        }
        let peak_before = self.buffers.peak_bytes;
        self.buffers.allocate(key, bytes);
        self.settle(at_ns);
        let mut buffer = Allocation::new(bytes, access, origin, call, self.buffers.generation);
        buffer.modelled_start = self.heap.allocate(bytes);
        if origin != Origin::Shared
            && let Some(freed @ 1..) = self.freed.get_mut(&class_of(bytes))
        {
            *freed -= 1;
            buffer.replaces_one = true;
        }
        self.allocations.insert(key, buffer);
        if self.buffers.peak_bytes > peak_before {
            self.peak_generation = self.buffers.generation;
            self.freed_since_peak.clear();
        }
    }

    pub fn live_count(&self) -> usize {
        self.allocations.len()
    }

    pub fn live_bytes(&self) -> u64 {
        self.buffers.live_bytes
    }

    /// Keeps only what is live.
    pub fn forget(&mut self) {
        self.kernels.iter_mut().for_each(KernelMemory::forget);
        self.buffers.forget_counts();
        self.heap.forget_peak();
        self.peak_generation = self.buffers.generation;
        (self.timeline, self.freed_since_peak, self.failures) = Default::default();
        self.timeline.note(0, self.buffers.live_bytes);
    }

    pub fn view(&mut self, key: u64, parent: u64, offset: u64, bytes: u64) {
        self.buffers.view(key, parent, offset, bytes);
        self.settle(0);
        self.touch(key, Touch::Expose, None, 0);
    }

    pub fn free(&mut self, key: u64, at_ns: u64) {
        self.buffers.free(key);
        self.settle(at_ns);
    }

    /// Accounts for the allocations that have just ended.
    fn settle(&mut self, at_ns: u64) {
        self.timeline.note(at_ns, self.buffers.live_bytes);
        for buffer in self.buffers.ended.drain(..).filter_map(|key| self.allocations.remove(&key)) {
            self.heap.free(buffer.modelled_start, buffer.bytes);
            *self.freed.entry(class_of(buffer.bytes)).or_default() += 1;
            if let Some(used_bytes) = buffer.used_bytes() {
                for kernel in &buffer.kernels {
                    add_proved(
                        &mut self.kernels[kernel.0 as usize].totals,
                        buffer.bytes,
                        used_bytes,
                    );
                }
            }
            let place = self.freed_since_peak.partition_point(|other| other.bytes >= buffer.bytes);
            if buffer.born <= self.peak_generation && place < LISTED_BUFFERS {
                self.freed_since_peak.insert(place, Ended::of(&buffer));
                self.freed_since_peak.truncate(LISTED_BUFFERS);
            }
        }
    }

    /// `part` is an offset and a length, or `None` for any part. `host` is the other end's address.
    pub fn touch(
        &mut self,
        key: u64,
        how: Touch,
        part: Option<(u64, u64)>,
        host: u64,
    ) -> Option<()> {
        let range = self.buffers.range_of(key)?;
        let buffer = self.allocations.get_mut(&range.root)?;
        let (offset, length) = part.unwrap_or((0, range.end - range.start));
        let start = range.start.saturating_add(offset);
        buffer.touch(how, start, start.saturating_add(length));
        // A rectangle's size is not known here, so it only shows that something moved.
        let moved = part.map_or(1, |(_, length)| length);
        match how {
            Touch::Upload => {
                match buffer.download.take_if(|(place, _)| *place == [host, start, moved]) {
                    Some((_, counted_by)) => {
                        buffer.returned_bytes.merge_from(&moved);
                        counted_by
                            .iter()
                            .for_each(|kernel| self.kernels[kernel.0 as usize].came_back(moved));
                    }
                    None => buffer.uploaded_bytes.merge_from(&moved),
                }
            }
            Touch::Download => {
                let users = buffer.kernels.iter().filter_map(|k| {
                    Some((self.kernels[k.0 as usize].last_use_of(range.root)?, *k))
                });
                let latest = users.max().map(|(_, kernel)| kernel);
                let counted_by =
                    latest.filter(|kernel| self.kernels[kernel.0 as usize].downloaded(moved));
                buffer.download = Some(([host, start, moved], counted_by));
            }
            Touch::Read | Touch::Write | Touch::Expose => return None,
        }
        self.buffers.generation += 1;
        buffer.transferred = self.buffers.generation;
        Some(())
    }

    pub fn kernel_totals(&self) -> impl Iterator<Item = (KernelIndex, BufferUse)> {
        let mut all: Vec<_> = self.kernels.iter().map(KernelMemory::totals).collect();
        for (buffer, used_bytes) in
            self.allocations.values().filter_map(|b| Some((b, b.used_bytes()?)))
        {
            buffer
                .kernels
                .iter()
                .for_each(|k| add_proved(&mut all[k.0 as usize], buffer.bytes, used_bytes));
        }
        if self.is_blind {
            all.iter_mut().for_each(|totals| totals.proved_bytes = Sum(None));
        }
        (0..).map(KernelIndex).zip(all)
    }

    /// After a lost event the live figures are unknown: a lost free must not look like a leak.
    /// `saw_all_uses` is false if a launch or a transfer may be among those lost.
    pub fn totals(
        &self,
        saw_all_frees: bool,
        saw_all_uses: bool,
        now_ns: u64,
        scope_of: impl Fn(u32) -> Option<String>,
    ) -> AllocationTotals {
        let mut live: Vec<_> =
            self.allocations.values().filter(|b| b.born <= self.peak_generation).collect();
        let order = |buffer: &&Allocation| (Reverse(buffer.bytes), buffer.born);
        if live.len() > LISTED_BUFFERS {
            live.select_nth_unstable_by_key(LISTED_BUFFERS, order);
            live.truncate(LISTED_BUFFERS);
        }
        live.sort_unstable_by_key(order);
        let live = live.into_iter().map(Ended::of);
        let describe = |buffer: Ended| PeakBuffer {
            bytes: buffer.bytes,
            used_bytes: buffer.used_bytes.filter(|_| saw_all_uses && !self.is_blind),
            kernels: buffer.kernels.iter().map(|kernel| self.name_of(*kernel).1.clone()).collect(),
            scope: scope_of(buffer.call),
        };
        let mut buffers: Vec<_> =
            live.chain(self.freed_since_peak.iter().cloned()).map(describe).collect();
        buffers.sort_by_key(|buffer| Reverse(buffer.bytes));
        buffers.truncate(LISTED_BUFFERS);
        let mut timeline = self.timeline.clone();
        timeline.note(now_ns, self.buffers.live_bytes);
        let fullest = Fullest {
            peak_bytes: self.buffers.peak_bytes,
            modelled_heap_bytes: self.heap.highest_top,
            buffers,
            step_ns: timeline.step_ns(),
            steps: timeline.steps,
        };
        let fullest = if saw_all_frees && (self.buffers.count > 0 || self.buffers.peak_bytes > 0) {
            fullest
        } else {
            Fullest::default()
        };
        AllocationTotals { failures: self.failures, fullest, ..self.buffers.totals(saw_all_frees) }
    }
}
