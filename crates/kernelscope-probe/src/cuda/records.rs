//! Turning a buffer of activity records into events.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

use kernelscope_cupti::Record;
use kernelscope_cupti::layout::{Command, Graph, Kernel};
use kernelscope_wire::recent::Found;
use kernelscope_wire::{Event, Issue, OBSERVED, Role, monotonic_ns};

use super::cupti::Lent;
use super::dump::Dump;
use super::issued::{Origin, Work};
use super::sites::{Cache, Shape, Source};
use super::{API, Session};
use crate::process::Process;
use crate::recorder::Recorder;

#[derive(Default)]
pub struct Decoder {
    pub has_dropped: bool,
    sites: Cache,
    /// By site: whether its resources have been sent.
    is_described: Vec<bool>,
    unknown_call: Option<u32>,
    dump: Option<Dump>,
}

/// The reading of one buffer.
struct Pass<'a, T> {
    decoder: &'a mut Decoder,
    session: &'a Session,
    recorder: &'a mut Recorder,
    ticks_of: T,
    /// A record without an end is then of a command that is still running.
    is_forced: bool,
    awaited: u64,
}

impl Decoder {
    pub fn new() -> Self {
        Self { dump: Dump::if_asked_for(), ..Self::default() }
    }

    pub fn decode(
        &mut self,
        records: &[u8],
        mut dropped: u64,
        session: &Session,
        recorder: &mut Recorder,
    ) {
        self.dump.take_if(|dump| dump.add(records, &session.cupti).is_err());
        let is_forced = session.flusher.is_forcing.load(Relaxed);
        let (ticks_at, lead) = (
            recorder.process.calibration.ticks_of(),
            session.cupti.now_ns().wrapping_sub(monotonic_ns()),
        );
        let ticks_of = |ns: u64| ticks_at(ns.wrapping_sub(lead));
        let mut pass = Pass { decoder: self, session, recorder, ticks_of, is_forced, awaited: 0 };
        let is_whole = session.cupti.walk(records, |bytes| match Record::decode(bytes) {
            Some(record) => pass.record(record),
            None => dropped += 1,
        });
        session.flusher.awaited.fetch_sub(pass.awaited, Relaxed);
        // How many follow a record that CUPTI itself cannot read is unknown.
        dropped += u64::from(!is_whole && !is_forced);
        if dropped > 0 {
            self.has_dropped = true;
            recorder.stream.send(Event::Dropped { count: dropped });
        }
    }

    fn issue(&mut self, found: &Found<Origin>, queue: u32, process: &Process) -> Issue {
        let unknown = || process.define_name(None, Role::Other, "(unknown call)");
        match *found {
            Found::Kept(Origin { call, at, at_ns, .. }) => {
                Issue { call, queue, at, queued_ns: at_ns }
            }
            _ => Issue {
                call: *self.unknown_call.get_or_insert_with(unknown),
                queue,
                ..Issue::default()
            },
        }
    }
}

impl<T: Fn(u64) -> u64> Pass<'_, T> {
    #[inline(always)]
    fn record(&mut self, record: Record) {
        let Recorder { process, stream, .. } = &mut *self.recorder;
        match record {
            Record::Kernel(kernel) => self.kernel(&kernel),
            Record::Graph(graph) => self.graph(&graph),
            Record::QueueFull { start_ns, end_ns } if (1..=end_ns).contains(&start_ns) => {
                let [start, end] = [start_ns, end_ns].map(&self.ticks_of);
                stream.send(Event::Waited { start, end });
            }
            Record::Transfer {
                kind,
                command: Command { bytes, start_ns, end_ns, device, stream: queue },
                correlation,
            } => {
                let issue =
                    self.decoder.issue(&self.session.issued.find(correlation), queue, process);
                stream.send(Event::TransferIssued { at: issue.at });
                if end_ns != 0 || !self.is_forced {
                    let device = self.session.devices.id(device, process);
                    stream.send(Event::Transferred {
                        device,
                        issue,
                        kind,
                        bytes: Some(bytes),
                        start_ns,
                        end_ns,
                    });
                }
            }
            Record::Pool { device, in_use_bytes, held_bytes } => {
                let name = &format!("CUDA pool, device {device}");
                stream.send(Event::Allocator {
                    name,
                    requested_bytes: None,
                    in_use_bytes,
                    held_bytes,
                    failures: None,
                });
            }
            Record::Jit { step, start_ns, end_ns } if (1..=end_ns).contains(&start_ns) => {
                let [start, end] = [start_ns, end_ns].map(&self.ticks_of);
                stream.send(Event::Build {
                    cache: OBSERVED,
                    api: API,
                    program: None,
                    step,
                    succeeded: true,
                    start,
                    end,
                });
            }
            Record::Jit { .. } => stream.send(Event::Dropped { count: 1 }),
            Record::QueueFull { .. } | Record::Other => {}
        }
    }

    /// A graph that is timed as a whole counts as one kernel.
    fn graph(
        &mut self,
        &Graph { correlation, start_ns, end_ns, device, id, stream: queue }: &Graph,
    ) {
        let (Recorder { process, stream, .. }, session) = (&mut *self.recorder, self.session);
        let name = CString::new(format!("(graph {id})")).unwrap_or_default();
        let shape = Shape { device, ..Shape::default() };
        let (site, found) = (
            session.sites.find(&name, shape, Source::Record, session, process).id,
            session.issued.find(correlation),
        );
        stream.send(launch_of_graph(site, &found, process));
        if end_ns != 0 || !self.is_forced {
            stream.send(Event::Completed {
                site,
                issue: self.decoder.issue(&found, queue, process),
                start_ns,
                end_ns,
            });
        }
    }

    #[inline(always)]
    fn kernel(&mut self, kernel: &Kernel) {
        let Kernel { start_ns, end_ns, device, .. } = *kernel;
        let (process, session) = (self.recorder.process, self.session);
        let found = session.issued.find(kernel.correlation);
        let site = match found {
            Found::Kept(Origin { work: Work::Launch { site }, .. }) => site,
            _ => {
                let (grid, block) = (
                    [kernel.grid_x, kernel.grid_y, kernel.grid_z],
                    [kernel.block_x, kernel.block_y, kernel.block_z],
                );
                let shape =
                    Shape { device, grid, block, shared_bytes: kernel.dynamic_shared_bytes };
                self.decoder
                    .sites
                    .site(Lent(kernel.name).text(), shape, Source::Record, session, process)
                    .id
            }
        };
        // A graph's kernels have no call of their own, so they are counted here.
        let uncounted = match found {
            Found::Kept(Origin { work: Work::Launch { .. }, .. }) => None,
            Found::Overwritten if kernel.graph == 0 => None,
            _ => Some(launch_of_graph(site, &found, process)),
        };
        let stream = &mut self.recorder.stream;
        match uncounted {
            Some(launch) => stream.send(launch),
            None => self.awaited += 1,
        }

        let is_described = &mut self.decoder.is_described;
        if is_described.get(site as usize) != Some(&true) {
            is_described.resize(is_described.len().max(site as usize + 1), false);
            is_described[site as usize] = true;
            stream.send(Event::Resources {
                site,
                registers: kernel.registers.into(),
                local_memory_bytes: u64::from(kernel.static_shared_bytes)
                    + u64::from(kernel.dynamic_shared_bytes),
            });
        }
        if end_ns != 0 || !self.is_forced {
            stream.send(Event::Completed {
                site,
                issue: self.decoder.issue(&found, kernel.stream, process),
                start_ns,
                end_ns,
            });
        }
    }
}

#[inline(always)]
fn launch_of_graph(site: u32, found: &Found<Origin>, process: &Process) -> Event<'static> {
    match *found {
        Found::Kept(Origin { work: Work::Other { process_bytes }, at, .. }) => {
            Event::BlindLaunch { site, at, process_bytes }
        }
        _ => Event::Launch { site, at: process.clock.now(), memory: None },
    }
}
