//! The live device memory of one process, and how much of it a launch was given.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use kernelscope_wire::ADDRESS_BIT;

use crate::Merge;
use crate::profile::{AllocationTotals, Peak, Sum};

#[derive(Default)]
pub struct Buffers {
    handles: HashMap<u64, Buffer>,
    /// The sizes of the allocations that are known by address.
    addresses: BTreeMap<u64, u64>,
    /// Those of them in the host's memory, which count only as a launch's arguments.
    on_host: HashSet<u64>,
    /// Changes whenever a key may have changed its meaning, or a buffer was transferred.
    pub generation: u64,
    pub count: u64,
    bytes: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    /// The keys of the allocations that have ended, for the owner to take.
    pub ended: Vec<u64>,
    unmatched_frees: u64,
    scratch: Vec<Range>,
    unions: Vec<(u64, u64)>,
}

struct Buffer {
    range: Range,
    parent: Option<u64>,
    /// The program's own hold, and one for each view of it.
    holds: u32,
}

/// Bytes of the allocation with the key `root`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub root: u64,
    pub start: u64,
    pub end: u64,
}

impl Buffers {
    pub fn allocate(&mut self, key: u64, bytes: u64) {
        if key & ADDRESS_BIT == 0 {
            let range = Range { root: key, start: 0, end: bytes };
            self.insert(key, Buffer { range, parent: None, holds: 1 });
        } else if let Some(stale) = self.addresses.insert(key, bytes) {
            self.end(key, stale);
        }
        self.generation += 1;
        self.count += 1;
        self.bytes.merge_from(&bytes);
        self.live_bytes.merge_from(&bytes);
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }

    pub fn allocate_on_host(&mut self, key: u64, bytes: u64) {
        self.addresses.insert(key, bytes).inspect(|stale| self.end(key, *stale));
        self.on_host.insert(key);
        self.generation += 1;
    }

    pub fn view(&mut self, key: u64, parent: u64, offset: u64, bytes: u64) {
        self.generation += 1;
        let (root, start) = match self.range_of(parent) {
            Some(whole) if parent & ADDRESS_BIT != 0 => (whole.root, parent - whole.root),
            Some(whole) => (whole.root, whole.start),
            None => (parent, 0),
        };
        let held = self.handles.get_mut(&parent).filter(|_| parent != key);
        let parent = held.map(|held| held.holds = held.holds.saturating_add(1)).map(|()| parent);
        let start = start.saturating_add(offset);
        let range = Range { root, start, end: start.saturating_add(bytes) };
        self.insert(key, Buffer { range, parent, holds: 1 });
    }

    /// A key in use again means that its former buffer is gone, even if no free said so.
    fn insert(&mut self, key: u64, buffer: Buffer) {
        if let Some(stale) = self.handles.insert(key, buffer) {
            self.forget(key, &stale);
        }
    }

    fn forget(&mut self, key: u64, buffer: &Buffer) {
        if buffer.range.root == key {
            self.end(key, buffer.range.end);
        }
    }

    fn end(&mut self, key: u64, bytes: u64) {
        if self.on_host.remove(&key) {
            return;
        }
        self.live_bytes = self.live_bytes.saturating_sub(bytes);
        self.ended.push(key);
    }

    pub fn free(&mut self, key: u64) {
        self.generation += 1;
        if let Some(bytes) = self.addresses.remove(&key) {
            return self.end(key, bytes);
        }
        self.unmatched_frees += u64::from(!self.handles.contains_key(&key));
        let mut next = Some(key);
        while let Some(key) = next.take()
            && let Some(buffer) = self.handles.get_mut(&key)
        {
            buffer.holds -= 1;
            if buffer.holds == 0
                && let Some(buffer) = self.handles.remove(&key)
            {
                self.forget(key, &buffer);
                next = buffer.parent;
            }
        }
    }

    /// A kernel can reach all of the allocation that an address points into.
    pub fn range_of(&self, key: u64) -> Option<Range> {
        if key & ADDRESS_BIT == 0 {
            return self.handles.get(&key).map(|buffer| buffer.range);
        }
        let (&root, &bytes) = self.addresses.range(..=key).next_back()?;
        (key - root <= bytes).then_some(Range { root, start: 0, end: bytes })
    }

    /// Each allocation that `keys` name, with the size of the union of its parts. An unknown handle
    /// is a number that looked like one; an unknown address is memory of unknown size.
    pub fn unions(&mut self, keys: &[u64]) -> Option<&[(u64, u64)]> {
        self.scratch.clear();
        for &key in keys {
            match self.range_of(key) {
                Some(range) => self.scratch.push(range),
                None if key & ADDRESS_BIT != 0 => return None,
                None => {}
            }
        }
        self.scratch.sort_unstable();
        self.unions.clear();
        for parts in self.scratch.chunk_by(|a, b| a.root == b.root) {
            let (mut bytes, mut reached) = (0, 0);
            for part in parts {
                bytes.merge_from(&part.end.saturating_sub(part.start.max(reached)));
                reached = reached.max(part.end);
            }
            self.unions.push((parts[0].root, bytes));
        }
        Some(&self.unions)
    }

    pub fn forget_counts(&mut self) {
        (self.count, self.bytes, self.unmatched_frees, self.peak_bytes) =
            (0, 0, 0, self.live_bytes);
    }

    pub fn totals(&self, nothing_lost: bool) -> AllocationTotals {
        AllocationTotals {
            count: self.count,
            bytes: self.bytes,
            peak: Peak(nothing_lost.then_some(self.peak_bytes)),
            live_bytes: Sum(nothing_lost.then_some(self.live_bytes)),
            unmatched_frees: self.unmatched_frees,
            ..AllocationTotals::default()
        }
    }
}
