//! The slices of a Perfetto track must nest, so those that only overlap get further tracks.

use kernelscope_core::profile::trace::TrackKind;

use super::packets::{Descriptor, Process, Writer};

/// Only the latest lanes are searched, so that a flood of overlaps stays quick.
const SEARCHED_LANES: usize = 256;

pub struct Lanes<'a> {
    process: Process,
    kind: &'a TrackKind,
    /// Each one's track, and the ends of its open slices.
    lanes: Vec<(u64, Vec<u64>)>,
}

impl<'a> Lanes<'a> {
    pub fn new(process: Process, kind: &'a TrackKind) -> Self {
        Self { process, kind, lanes: Vec::new() }
    }

    fn add(&mut self, writer: &mut Writer) -> &mut (u64, Vec<u64>) {
        let (process, parent) = (self.process, Some(self.process.track));
        let track = match self.kind {
            TrackKind::Memory => {
                writer.describe(Descriptor::Bytes { process, name: "device memory" })
            }
            TrackKind::Thread(thread) if self.lanes.is_empty() => {
                writer.describe(Descriptor::Thread { process, thread: *thread })
            }
            TrackKind::Thread(thread) => writer.describe(Descriptor::Named {
                parent,
                name: &format!("thread {thread}, overlapping"),
            }),
            TrackKind::Queue { device, queue, .. } => writer
                .describe(Descriptor::Named { parent, name: &format!("{device}, queue {queue}") }),
        };
        self.lanes.push_mut((track, Vec::new()))
    }

    pub fn first(&mut self, writer: &mut Writer) -> u64 {
        self.lanes.first().map(|lane| lane.0).unwrap_or_else(|| self.add(writer).0)
    }

    /// The track for a slice. They must come in the order of their starts.
    pub fn place(&mut self, start_ns: u64, end_ns: u64, writer: &mut Writer) -> u64 {
        let nests = matches!(self.kind, TrackKind::Thread(_));
        let skipped = self.lanes.len().saturating_sub(SEARCHED_LANES);
        for (track, open) in &mut self.lanes[skipped..] {
            // A child of no length may lie at the very end of its parent.
            while let Some(ended) =
                open.pop_if(|end| *end <= start_ns && !(nests && *end == end_ns))
            {
                writer.end(*track, ended);
            }
            if open.last().is_none_or(|end| nests && end_ns <= *end) {
                open.push(end_ns);
                return *track;
            }
        }
        let (track, open) = self.add(writer);
        open.push(end_ns);
        *track
    }

    pub fn close_all(&mut self, writer: &mut Writer) {
        for (track, open) in &mut self.lanes {
            open.drain(..).rev().for_each(|end_ns| writer.end(*track, end_ns));
        }
    }
}
