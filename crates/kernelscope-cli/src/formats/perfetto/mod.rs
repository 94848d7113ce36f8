//! The timelines of a profile as a Perfetto trace.

mod clock;
mod lanes;
mod packets;

use std::cmp::Reverse;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use kernelscope_core::profile::trace::{Trace, Track, TrackKind, What};
use kernelscope_core::text::Page;
use kernelscope_core::text::units::{bytes, counted};
use kernelscope_core::{Profile, Report};

use clock::DeviceClock;
use lanes::Lanes;
use packets::{Descriptor, Flow, Writer};

pub const NOTES_TRACK: &str = "kernelscope: what is missing";

/// An entry on the run's own clock.
#[derive(Clone, Copy)]
struct Item {
    start_ns: u64,
    /// Or a counter's value.
    end_ns: u64,
    track: u32,
    name: u32,
    flow: Flow,
}

pub fn render(mut profile: Profile) -> Result<Vec<u8>> {
    let traces = std::mem::take(&mut profile.traces);
    let first = traces.iter().map(|trace| trace.started_at).min();
    let first = first.context(
        "the profile has no timeline; record it with `kernelscope run --trace`, to the run's end",
    )?;
    let mut writer = Writer::default();
    let notes = writer.describe(Descriptor::Named { parent: None, name: NOTES_TRACK });
    Page::warnings(&Report::new(profile).run)
        .sentences()
        .for_each(|text| writer.instant(notes, 0, text));
    for trace in &traces {
        write(trace, trace.started_at.duration_since(first).as_nanos() as u64, notes, &mut writer);
    }
    Ok(writer.finish())
}

fn items(trace: &Trace, flows_before: u64) -> Vec<Item> {
    let (scale, track_of) = (trace.scale(), |track: u32| trace.tracks.get(track as usize));
    let clock_of = |track| match track_of(track)? {
        Track { pid, kind: TrackKind::Queue { clock, .. }, .. } => Some((*pid, *clock)),
        _ => None,
    };
    // A command and the call that issued it have one process and one `at`.
    let (mut clocks, mut flows) = (HashMap::<_, DeviceClock>::default(), HashMap::default());
    for entry in trace.read().filter(|entry| entry.at != 0) {
        if let (What::Command { waited_ns, start_ns, .. }, Some(clock)) =
            (entry.what, clock_of(entry.track))
        {
            clocks
                .entry(clock)
                .or_default()
                .note(start_ns.wrapping_sub(waited_ns as i64), scale.instant_ns(entry.at as u64));
            let id = flows_before + flows.len() as u64 + 1;
            flows.entry((clock.0, entry.at)).or_insert(id);
        }
    }
    clocks.values_mut().for_each(DeviceClock::settle);

    let mut arrived = HashSet::default();
    let items = trace.read().filter_map(|entry| {
        let (at_ns, track) = (scale.instant_ns(entry.at as u64), entry.track);
        let flow = flows.get(&(track_of(track)?.pid, entry.at)).copied();
        Some(match entry.what {
            What::Call { name, ticks } => {
                let end_ns = scale.instant_ns((entry.at as u64).saturating_add(ticks));
                Item {
                    start_ns: at_ns,
                    end_ns,
                    track,
                    name,
                    flow: flow.map_or(Flow::None, Flow::From),
                }
            }
            What::Command { name, start_ns, duration_ns, .. } => {
                let clock = clocks.get(&clock_of(track)?)?;
                // An arrow must end after it begins.
                let [start_ns, end_ns] = [start_ns, start_ns.saturating_add_unsigned(duration_ns)]
                    .map(|ns| clock.on_host(ns).saturating_add(1));
                // Of a graph's commands, the first gets the arrow.
                Item {
                    start_ns,
                    end_ns,
                    track,
                    name,
                    flow: flow.filter(|id| arrived.insert(*id)).map_or(Flow::None, Flow::To),
                }
            }
            What::Memory { bytes } => {
                Item { start_ns: at_ns, end_ns: bytes, track, name: 0, flow: Flow::None }
            }
        })
    });
    // A parent is recorded after its children, and must come before them even at the same times.
    let mut items: Vec<_> = items.collect();
    items.reverse();
    items.sort_by_key(|item| (item.start_ns, Reverse(item.end_ns)));
    items
}

fn write(trace: &Trace, offset_ns: u64, notes: u64, writer: &mut Writer) {
    let room = (writer.bytes() as u64).saturating_add(trace.limit_bytes);
    let items = items(trace, writer.take_ids(trace.entries.len() as u64));
    let mut names = vec![None; trace.names.len()];
    let (mut processes, mut tracks) = (HashMap::default(), HashMap::<u32, Lanes>::default());
    let (mut unwritten, mut reached_ns) = (items.len() as u64, 0);
    for item in &items {
        if !writer.has_room(room) {
            break;
        }
        let track = &trace.tracks[item.track as usize];
        let lanes = tracks.entry(item.track).or_insert_with(|| {
            let rank = trace
                .rank
                .map(|rank| format!("rank {rank} on {}: ", trace.host))
                .unwrap_or_default();
            let process = processes
                .entry(track.pid)
                .or_insert_with(|| writer.process(track.pid, &format!("{rank}{}", track.process)));
            Lanes::new(*process, &track.kind)
        });
        let start_ns = item.start_ns.saturating_add(offset_ns);
        if track.kind == TrackKind::Memory {
            let lane = lanes.first(writer);
            writer.counter(lane, start_ns, item.end_ns);
        } else if let Some(name) = names.get_mut(item.name as usize) {
            let name = *name.get_or_insert_with(|| writer.intern(&trace.names[item.name as usize]));
            let lane =
                lanes.place(start_ns, item.end_ns.saturating_add(offset_ns).max(start_ns), writer);
            writer.begin(lane, start_ns, name, item.flow);
        }
        (unwritten, reached_ns) = (unwritten - 1, start_ns);
    }
    tracks.values_mut().for_each(|lanes| lanes.close_all(writer));

    if let left_out @ 1.. = trace.left_out.saturating_add(unwritten) {
        let (what, limit) = (counted(left_out, "entry"), bytes(trace.limit_bytes));
        writer.instant(notes, reached_ns, &format!("{what} left out of this timeline, whose limit is {limit}. The statistics cover them."));
    }
}
