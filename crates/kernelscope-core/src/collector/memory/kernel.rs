//! How one kernel's launches use buffers.

use foldhash::HashMap;
use kernelscope_wire::Access;

use super::KernelIndex;
use super::allocation::Allocation;
use super::buffers::Buffers;
use crate::profile::{BufferUse, Peak};
use crate::{Merge, rounded_to_class};

#[derive(Default)]
pub struct KernelMemory {
    pub totals: BufferUse,
    /// Its number among all of the process's launches.
    pub latest_launch: u64,
    /// `None` before its first launch.
    previous: Option<Launch>,
    keys: Vec<u64>,
    /// The allocations of the previous launch, each with the bytes that it was given.
    roots: Vec<(u64, u64)>,
    /// Launches since then that were the same in everything, and are not in `totals` yet.
    repeats: u64,
    has_been_downloaded: bool,
}

#[derive(Clone, Copy)]
struct Launch {
    generation: u64,
    /// Exact, and in size classes.
    bytes: (u64, u64),
    live_bytes: u64,
    allocation_count: u64,
}

impl KernelMemory {
    /// Returns the size of the union of what `keys` name. Most launches repeat the one before.
    #[inline(always)]
    pub fn launch(
        &mut self,
        index: KernelIndex,
        keys: &[u64],
        call: Option<u32>,
        buffers: &mut Buffers,
        allocations: &mut HashMap<u64, Allocation>,
    ) -> Option<u64> {
        let (bytes, rounded) = match self.previous {
            Some(previous)
                if previous.generation == buffers.generation && self.keys.iter().eq(keys) =>
            {
                self.repeats += 1;
                previous.bytes
            }
            _ => self.launch_anew(index, keys, call, buffers, allocations)?,
        };
        self.totals.rounded.record(rounded);
        Some(bytes)
    }

    #[inline(never)]
    fn launch_anew(
        &mut self,
        index: KernelIndex,
        keys: &[u64],
        call: Option<u32>,
        buffers: &mut Buffers,
        allocations: &mut HashMap<u64, Allocation>,
    ) -> Option<(u64, u64)> {
        count_repeats(&mut self.totals, std::mem::take(&mut self.repeats), self.roots.len());
        let (generation, live_bytes, allocation_count) =
            (buffers.generation, buffers.live_bytes, buffers.count);
        buffers.unions(keys)?.clone_into(&mut self.roots);
        keys.clone_into(&mut self.keys);
        self.has_been_downloaded = false;

        let (totals, mut bytes) = (&mut self.totals, (0, 0));
        let (mut is_fresh, mut uploaded_bytes, mut returned_bytes) = (false, 0, 0);
        for &(root, given) in &self.roots {
            bytes.0.merge_from(&given);
            bytes.1.merge_from(&rounded_to_class(given));
            let Some(buffer) = allocations.get_mut(&root) else { continue };
            if self.previous.is_some() && buffer.kernels.is_empty() && buffer.replaces_one {
                totals.churned += 1;
                totals.churned_bytes.merge_from(&buffer.bytes);
            }
            buffer.call = call.filter(|_| buffer.kernels.is_empty()).unwrap_or(buffer.call);
            if let Err(place) = buffer.kernels.binary_search(&index) {
                buffer.kernels.insert(place, index);
                totals.read_only += u64::from(buffer.access == Access::ReadOnly);
                totals.write_only += u64::from(buffer.access == Access::WriteOnly);
                totals.largest_buffer_bytes.merge_from(&Peak(Some(buffer.bytes)));
            }
            uploaded_bytes.merge_from(&std::mem::take(&mut buffer.uploaded_bytes));
            returned_bytes.merge_from(&std::mem::take(&mut buffer.returned_bytes));
            buffer.download = None;
            if let Some(previous) = self.previous {
                let existed = buffer.born <= previous.generation;
                is_fresh |= !existed;
                totals.reused += u64::from(existed);
                totals.resident += u64::from(buffer.transferred <= previous.generation);
            }
        }
        totals.most_live_bytes.merge_from(&Peak(Some(live_bytes)));
        if let Some(previous) =
            self.previous.replace(Launch { generation, bytes, live_bytes, allocation_count })
        {
            totals.later_launches += 1;
            totals.given.0 = totals.given.0.map(|given| given + self.roots.len() as u64);
            totals.fresh += u64::from(is_fresh);
            totals.uploaded += u64::from(uploaded_bytes > 0 || returned_bytes > 0);
            totals.uploaded_bytes.merge_from(&uploaded_bytes);
            totals.round_trips += u64::from(returned_bytes > 0);
            totals.round_trip_bytes.merge_from(&returned_bytes);
            totals.rises += u64::from(live_bytes > previous.live_bytes);
            totals.falls += u64::from(live_bytes < previous.live_bytes);
            totals.risen_bytes.merge_from(&live_bytes.saturating_sub(previous.live_bytes));
            totals.fallen_bytes.merge_from(&previous.live_bytes.saturating_sub(live_bytes));
            totals.allocations += allocation_count - previous.allocation_count;
        }
        Some(bytes)
    }

    /// The number of its latest launch, if that was given the allocation.
    pub fn last_use_of(&self, root: u64) -> Option<u64> {
        self.roots.iter().any(|given| given.0 == root).then_some(self.latest_launch)
    }

    /// Notes a download that follows its latest launch. Returns whether it counts.
    pub fn downloaded(&mut self, bytes: u64) -> bool {
        let is_later = self.totals.later_launches + self.repeats > 0;
        if is_later {
            self.totals.downloaded +=
                u64::from(!std::mem::replace(&mut self.has_been_downloaded, true));
            self.totals.downloaded_bytes.merge_from(&bytes);
        }
        is_later
    }

    /// A download that it counted has turned out to be half of a round trip.
    pub fn came_back(&mut self, bytes: u64) {
        self.totals.downloaded_bytes = self.totals.downloaded_bytes.saturating_sub(bytes);
    }

    /// What it noted on first meeting each buffer still holds.
    pub fn forget(&mut self) {
        let BufferUse { read_only, write_only, largest_buffer_bytes, .. } = self.totals;
        *self = Self {
            totals: BufferUse {
                read_only,
                write_only,
                largest_buffer_bytes,
                ..BufferUse::default()
            },
            ..Self::default()
        };
    }

    pub fn totals(&self) -> BufferUse {
        let mut totals = self.totals.clone();
        count_repeats(&mut totals, self.repeats, self.roots.len());
        totals
    }
}

fn count_repeats(totals: &mut BufferUse, repeats: u64, buffers: usize) {
    let given = repeats * buffers as u64;
    totals.later_launches += repeats;
    totals.given.0 = totals.given.0.map(|earlier| earlier + given);
    totals.reused += given;
    totals.resident += given;
}
