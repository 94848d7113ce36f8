//! Perfetto's protobuf, as in its `protos/perfetto/trace`: only the fields that are written.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use foldhash::HashSet;
use kernelscope_core::text::{elide, printable};
use prost::Message;

/// Perfetto takes compressed runs of packets of up to 512 KiB.
const BATCH_BYTES: usize = 1 << 17;
/// The most that ending a slice takes, and that one more entry with its definitions does.
const END_BYTES: usize = 32;
const ENTRY_BYTES: usize = 10_000;
const LONGEST_NAME: usize = 2000;

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, optional, tag = "10")]
    sequence: Option<u32>,
    #[prost(message, optional, tag = "11")]
    event: Option<Event>,
    #[prost(message, optional, tag = "12")]
    interned: Option<Interned>,
    #[prost(uint32, optional, tag = "13")]
    sequence_flags: Option<u32>,
    #[prost(bytes, optional, tag = "50")]
    compressed: Option<Vec<u8>>,
    #[prost(message, optional, boxed, tag = "60")]
    track: Option<Box<Track>>,
}

#[derive(Message)]
struct Event {
    #[prost(uint32, tag = "9")]
    kind: u32,
    #[prost(uint64, optional, tag = "10")]
    name_id: Option<u64>,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(string, optional, tag = "23")]
    name: Option<String>,
    #[prost(int64, optional, tag = "30")]
    value: Option<i64>,
    #[prost(fixed64, optional, tag = "47")]
    flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    ending_flow: Option<u64>,
}

const BEGIN: u32 = 1;
const END: u32 = 2;
const INSTANT: u32 = 3;
const COUNTER: u32 = 4;
const STATE_CLEARED: u32 = 1;
const UNIT_BYTES: u32 = 3;

#[derive(Message)]
struct Interned {
    #[prost(message, optional, tag = "2")]
    event_name: Option<Name>,
}

#[derive(Message)]
struct Name {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, required, tag = "2")]
    text: String,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
    #[prost(message, optional, tag = "3")]
    process: Option<Task>,
    #[prost(message, optional, tag = "4")]
    thread: Option<Task>,
    #[prost(uint64, optional, tag = "5")]
    parent: Option<u64>,
    #[prost(message, optional, tag = "8")]
    counter: Option<Unit>,
}

/// A process's descriptor, or a thread's.
#[derive(Message)]
struct Task {
    #[prost(uint32, tag = "1")]
    pid: u32,
    #[prost(uint32, optional, tag = "2")]
    thread: Option<u32>,
    #[prost(string, optional, tag = "6")]
    process_name: Option<String>,
}

#[derive(Message)]
struct Unit {
    #[prost(uint32, tag = "3")]
    unit: u32,
}

#[derive(Clone, Copy)]
pub struct Process {
    pub track: u64,
    pid: u32,
    /// What was added to its pid and to its threads' ids.
    shift: u32,
}

pub enum Descriptor<'a> {
    Named { parent: Option<u64>, name: &'a str },
    Thread { process: Process, thread: u32 },
    Bytes { process: Process, name: &'a str },
}

#[derive(Clone, Copy)]
pub enum Flow {
    None,
    From(u64),
    To(u64),
}

#[derive(Default)]
pub struct Writer {
    done: Vec<u8>,
    batch: Vec<u8>,
    has_begun: bool,
    last_id: u64,
    last_flow: u64,
    open_slices: usize,
    pids: HashSet<u32>,
}

fn shown(name: &str) -> String {
    elide(&printable(name), LONGEST_NAME)
}

impl Writer {
    fn packet(&mut self, packet: Packet) {
        let sequence_flags =
            (!std::mem::replace(&mut self.has_begun, true)).then_some(STATE_CLEARED);
        prost::encoding::message::encode(
            1,
            &Packet { sequence: Some(1), sequence_flags, ..packet },
            &mut self.batch,
        );
        if self.batch.len() >= BATCH_BYTES {
            self.compress();
        }
    }

    fn compress(&mut self) {
        let mut packed = ZlibEncoder::new(Vec::new(), Compression::new(2));
        let compressed =
            packed.write_all(&self.batch).and_then(|()| packed.finish()).expect("it is in memory");
        prost::encoding::message::encode(
            1,
            &Packet { compressed: Some(compressed), ..Packet::default() },
            &mut self.done,
        );
        self.batch.clear();
    }

    /// At most, so far.
    pub fn bytes(&self) -> usize {
        self.done.len() + self.batch.len()
    }

    /// Whether one more entry, and the ends of all slices, are sure to fit in `limit` bytes.
    pub fn has_room(&self, limit: u64) -> bool {
        (self.bytes() + self.open_slices * END_BYTES + ENTRY_BYTES) as u64 <= limit
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.compress();
        self.done
    }

    /// Sets `count` ids aside for arrows, and returns the one before them.
    pub fn take_ids(&mut self, count: u64) -> u64 {
        self.last_flow += count;
        self.last_flow - count
    }

    fn track(&mut self, track: Track) -> u64 {
        self.last_id += 1;
        self.packet(Packet {
            track: Some(Box::new(Track { id: self.last_id, ..track })),
            ..Packet::default()
        });
        self.last_id
    }

    /// Processes of different hosts may have one pid. The later ones get tens of millions added.
    pub fn process(&mut self, pid: u32, name: &str) -> Process {
        let mut shifts = (0..200).map(|count| count * 10_000_000);
        let shift = shifts.find(|shift| self.pids.insert(pid.wrapping_add(*shift))).unwrap_or(0);
        let process =
            Task { pid: pid.wrapping_add(shift), thread: None, process_name: Some(shown(name)) };
        Process {
            pid: process.pid,
            shift,
            track: self.track(Track { process: Some(process), ..Track::default() }),
        }
    }

    pub fn describe(&mut self, descriptor: Descriptor) -> u64 {
        self.track(match descriptor {
            Descriptor::Named { parent, name } => {
                Track { parent, name: Some(shown(name)), ..Track::default() }
            }
            Descriptor::Thread { process, thread } => {
                let thread = Task {
                    pid: process.pid,
                    thread: Some(thread.wrapping_add(process.shift)),
                    process_name: None,
                };
                Track { thread: Some(thread), ..Track::default() }
            }
            Descriptor::Bytes { process, name } => Track {
                parent: Some(process.track),
                name: Some(name.into()),
                counter: Some(Unit { unit: UNIT_BYTES }),
                ..Track::default()
            },
        })
    }

    pub fn intern(&mut self, name: &str) -> u64 {
        self.last_id += 1;
        let event_name = Some(Name { id: self.last_id, text: shown(name) });
        self.packet(Packet { interned: Some(Interned { event_name }), ..Packet::default() });
        self.last_id
    }

    fn event(&mut self, at_ns: u64, event: Event) {
        self.packet(Packet { timestamp: Some(at_ns), event: Some(event), ..Packet::default() });
    }

    pub fn begin(&mut self, track: u64, at_ns: u64, name: u64, flow: Flow) {
        let (flow, ending_flow) = match flow {
            Flow::None => (None, None),
            Flow::From(id) => (Some(id), None),
            Flow::To(id) => (None, Some(id)),
        };
        self.open_slices += 1;
        self.event(
            at_ns,
            Event {
                kind: BEGIN,
                track,
                name_id: Some(name),
                flow,
                ending_flow,
                ..Event::default()
            },
        );
    }

    pub fn end(&mut self, track: u64, at_ns: u64) {
        self.open_slices -= 1;
        self.event(at_ns, Event { kind: END, track, ..Event::default() });
    }

    pub fn instant(&mut self, track: u64, at_ns: u64, text: &str) {
        self.event(
            at_ns,
            Event { kind: INSTANT, track, name: Some(shown(text)), ..Event::default() },
        );
    }

    pub fn counter(&mut self, track: u64, at_ns: u64, value: u64) {
        self.event(
            at_ns,
            Event { kind: COUNTER, track, value: Some(value as i64), ..Event::default() },
        );
    }
}
