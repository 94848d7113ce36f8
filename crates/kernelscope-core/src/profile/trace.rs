//! The timeline of one run, as it was recorded: in the ticks of the clocks that measured it.

use jiff::Timestamp;
use kernelscope_wire::TickScale;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub host: String,
    pub rank: Option<u32>,
    pub started_at: Timestamp,
    /// The parts of the host clock's [`TickScale`].
    pub scale: (u64, u64),
    pub names: Vec<String>,
    pub tracks: Vec<Track>,
    /// [`Entry`]s in postcard's encoding, each with its `at` and `start_ns` counted from the last.
    #[serde(with = "serde_bytes")]
    pub entries: Vec<u8>,
    pub limit_bytes: u64,
    /// The entries that came after the limit was reached.
    pub left_out: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Track {
    pub pid: u32,
    pub process: String,
    pub kind: TrackKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TrackKind {
    Thread(u32),
    /// Queues with the same `clock` are on one device.
    Queue {
        device: String,
        clock: u32,
        queue: u32,
    },
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub track: u32,
    /// In the host's ticks: when a call began, also for the command that it issued. 0 is unknown.
    pub at: i64,
    pub what: What,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    /// An API call or a scope.
    Call {
        name: u32,
        ticks: u64,
    },
    /// By its device's clock.
    Command {
        name: u32,
        waited_ns: u64,
        start_ns: i64,
        duration_ns: u64,
    },
    Memory {
        bytes: u64,
    },
}

/// The times of the entry before.
#[derive(Default)]
pub struct Cursor {
    at: i64,
    start_ns: i64,
}

impl Entry {
    #[inline(always)]
    fn shift(mut self, cursor: &mut Cursor, step: impl Fn(&mut i64, i64) -> i64) -> Self {
        self.at = step(&mut cursor.at, self.at);
        if let What::Command { start_ns, .. } = &mut self.what {
            *start_ns = step(&mut cursor.start_ns, *start_ns);
        }
        self
    }
}

struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl Trace {
    #[inline(always)]
    pub fn push(&mut self, entry: Entry, cursor: &mut Cursor) {
        let relative =
            entry.shift(cursor, |last, time| time.wrapping_sub(std::mem::replace(last, time)));
        // Byte by byte, which for so few is faster than copying each number's.
        let _ = postcard::serialize_with_flavor(&relative, Appender(&mut self.entries));
    }

    pub fn read(&self) -> impl Iterator<Item = Entry> {
        let (mut rest, mut cursor) = (&self.entries[..], Cursor::default());
        std::iter::from_fn(move || {
            let entry: Entry;
            (entry, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(entry.shift(&mut cursor, |last, step| {
                *last = last.wrapping_add(step);
                *last
            }))
        })
    }

    pub fn scale(&self) -> TickScale {
        TickScale::from_parts(self.scale)
    }
}
