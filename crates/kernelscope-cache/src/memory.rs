//! The memory tier, and the figures of both tiers. One lock guards them together.

use kernelscope_scopes::Board;
use kernelscope_wire::totals::{CacheFigures, Subject};
use lru::LruCache;

use crate::disk::Ledger;
use crate::entry::Compiled;
use crate::key::{Digest, Resolved};

pub struct Memory {
    entries: LruCache<Digest, Held, foldhash::fast::RandomState>,
    limit: u64,
    bytes: u64,
    publishes: bool,
    /// A handful, so a list is the quickest.
    rows: Vec<Row>,
}

struct Held {
    key: Resolved,
    compiled: Compiled,
    is_on_disk: bool,
}

struct Row {
    kernel_type: String,
    figures: CacheFigures,
    board: Option<Board>,
}

impl Memory {
    pub fn new(limit: u64, publishes: bool) -> Self {
        Self {
            entries: LruCache::unbounded_with_hasher(Default::default()),
            limit,
            bytes: 0,
            publishes,
            rows: vec![],
        }
    }

    /// Changes the figures of one kernel type.
    #[inline]
    pub fn note(&mut self, kernel_type: &str, change: impl FnOnce(&mut CacheFigures)) {
        let index =
            self.rows.iter().position(|row| row.kernel_type == kernel_type).unwrap_or_else(|| {
                let board =
                    self.publishes.then(|| Board::new(Subject::Cache, kernel_type)).flatten();
                self.rows.push(Row {
                    kernel_type: kernel_type.into(),
                    figures: Default::default(),
                    board,
                });
                self.rows.len() - 1
            });
        let row = &mut self.rows[index];
        change(&mut row.figures);
        row.board.as_ref().inspect(|board| board.show(&row.figures));
    }

    pub fn figures(&self) -> impl Iterator<Item = (String, CacheFigures)> {
        self.rows.iter().map(|row| (row.kernel_type.clone(), row.figures))
    }

    #[inline]
    pub fn get(&mut self, key: &Resolved) -> Option<Compiled> {
        self.entries.get(&key.digest).map(|held| held.compiled.clone())
    }

    /// The least recently used first.
    pub fn keys(&self) -> impl Iterator<Item = Resolved> {
        self.entries.iter().rev().map(|(_, held)| held.key)
    }

    pub fn insert(&mut self, key: Resolved, compiled: Compiled, is_on_disk: bool) {
        self.remove(&key);
        if compiled.bytes() > self.limit {
            return;
        }
        while self.bytes + compiled.bytes() > self.limit
            && let Some((_, evicted)) = self.entries.pop_lru()
        {
            self.count(&evicted, -1);
            self.note(evicted.key.kernel_type, |figures| figures.memory_evictions += 1);
        }
        let held = Held { key, compiled, is_on_disk };
        self.count(&held, 1);
        self.entries.put(key.digest, held);
    }

    pub fn remove(&mut self, key: &Resolved) {
        self.entries.pop(&key.digest).inspect(|held| self.count(held, -1));
    }

    fn count(&mut self, held: &Held, sign: i64) {
        let add = |figure: &mut u64, amount: u64| {
            *figure = figure.wrapping_add_signed(sign * amount as i64)
        };
        add(&mut self.bytes, held.compiled.bytes());
        self.note(held.key.kernel_type, |figures| {
            add(&mut figures.memory_entries, 1);
            add(&mut figures.memory_bytes, held.compiled.bytes());
            add(&mut figures.memory_only_entries, (!held.is_on_disk).into());
        });
    }

    /// Takes in what is on the disk now. Others may have added or removed entries.
    pub fn note_disk(&mut self, mut ledger: Ledger, at_ns: u64) {
        self.rows.iter().for_each(|row| _ = ledger.entry(row.kernel_type.clone()).or_default());
        for (kernel_type, (entries, bytes)) in ledger {
            self.note(&kernel_type, |f| {
                (f.disk_entries, f.disk_bytes, f.disk_seen_at) = (entries, bytes, at_ns)
            });
        }
    }

    pub fn recheck_copies(&mut self, is_on_disk: impl Fn(&Resolved) -> bool) {
        let mut changes = Vec::new();
        for (_, held) in
            self.entries.iter_mut().filter(|(_, held)| held.is_on_disk != is_on_disk(&held.key))
        {
            held.is_on_disk = !held.is_on_disk;
            changes.push((held.key.kernel_type, if held.is_on_disk { -1 } else { 1 }));
        }
        for (kernel_type, change) in changes {
            self.note(kernel_type, |f| {
                f.memory_only_entries = f.memory_only_entries.wrapping_add_signed(change)
            });
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        while let Some((_, held)) = self.entries.pop_lru() {
            self.count(&held, -1);
        }
    }
}
