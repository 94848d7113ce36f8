//! Keeps single calls and commands for a timeline, up to a limit.

use foldhash::HashMap;

use crate::profile::trace::{Cursor, Entry, Trace, Track, What};

/// What a track or a name is taken to cost, beside its text.
const DEFINITION_BYTES: usize = 64;

#[derive(Default)]
pub struct Tracer {
    pub trace: Trace,
    cursor: Cursor,
    defined_bytes: usize,
}

/// What one process's ids are in the trace.
#[derive(Default)]
pub struct Places {
    tracks: HashMap<TrackKey, u32>,
    names: HashMap<NameKey, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TrackKey {
    Thread(u32),
    Queue { device: u32, queue: u32 },
    Memory,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NameKey {
    Call(u32),
    Site(u32),
    Transfer(u8),
}

impl Tracer {
    pub fn new(limit_bytes: u64) -> Self {
        Self { trace: Trace { limit_bytes, ..Trace::default() }, ..Self::default() }
    }

    /// False once it is full. It then counts the entry that was to come.
    #[inline]
    pub fn admit(&mut self) -> bool {
        let has_room =
            ((self.trace.entries.len() + self.defined_bytes) as u64) < self.trace.limit_bytes;
        self.trace.left_out += u64::from(!has_room);
        has_room
    }

    #[inline]
    pub fn push(&mut self, track: u32, at: u64, what: What) {
        self.trace.push(Entry { track, at: at as i64, what }, &mut self.cursor);
    }

    #[inline]
    pub fn track(
        &mut self,
        places: &mut Places,
        key: TrackKey,
        describe: impl FnOnce() -> Track,
    ) -> u32 {
        *places.tracks.entry(key).or_insert_with(|| {
            self.defined_bytes += 2 * DEFINITION_BYTES;
            self.trace.tracks.push(describe());
            self.trace.tracks.len() as u32 - 1
        })
    }

    #[inline]
    pub fn name(
        &mut self,
        places: &mut Places,
        key: NameKey,
        text: impl FnOnce() -> Option<String>,
    ) -> Option<u32> {
        if let Some(known) = places.names.get(&key) {
            return Some(*known);
        }
        self.defined_bytes += DEFINITION_BYTES + self.trace.names.push_mut(text()?).len();
        Some(*places.names.entry(key).or_insert(self.trace.names.len() as u32 - 1))
    }
}
