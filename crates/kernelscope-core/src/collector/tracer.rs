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
    /// The latest of each kind, which is nearly always the next too.
    latest_tracks: [Option<(TrackKey, u32)>; 3],
    /// By their kind and their id.
    names: [Vec<Option<u32>>; 3],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TrackKey {
    Thread(u32),
    Queue { device: u32, queue: u32 },
    Memory,
}

#[derive(Clone, Copy)]
pub enum Named {
    Call,
    Site,
    Transfer,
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

    #[inline(always)]
    pub fn push(&mut self, track: u32, at: u64, what: What) {
        self.trace.push(Entry { track, at: at as i64, what }, &mut self.cursor);
    }

    #[inline(always)]
    pub fn track(
        &mut self,
        places: &mut Places,
        key: TrackKey,
        describe: impl FnOnce() -> Track,
    ) -> u32 {
        let latest = &mut places.latest_tracks[match key {
            TrackKey::Thread(_) => 0,
            TrackKey::Queue { .. } => 1,
            TrackKey::Memory => 2,
        }];
        match *latest {
            Some((known, track)) if known == key => track,
            _ => latest.insert((key, self.find_track(&mut places.tracks, key, describe))).1,
        }
    }

    #[cold]
    fn find_track(
        &mut self,
        tracks: &mut HashMap<TrackKey, u32>,
        key: TrackKey,
        describe: impl FnOnce() -> Track,
    ) -> u32 {
        *tracks.entry(key).or_insert_with(|| {
            self.defined_bytes += 2 * DEFINITION_BYTES;
            self.trace.tracks.push(describe());
            self.trace.tracks.len() as u32 - 1
        })
    }

    /// `text` must be `None` for an id that is not defined.
    #[inline(always)]
    pub fn name(
        &mut self,
        places: &mut Places,
        kind: Named,
        id: u32,
        text: impl FnOnce() -> Option<String>,
    ) -> Option<u32> {
        let names = &mut places.names[kind as usize];
        names
            .get(id as usize)
            .copied()
            .flatten()
            .or_else(|| self.add_name(names, id as usize, text()?))
    }

    #[cold]
    fn add_name(&mut self, names: &mut Vec<Option<u32>>, id: usize, text: String) -> Option<u32> {
        self.defined_bytes += DEFINITION_BYTES + text.len();
        names.resize(names.len().max(id + 1), None);
        names[id] = Some(self.trace.names.len() as u32);
        self.trace.names.push(text);
        names[id]
    }
}
