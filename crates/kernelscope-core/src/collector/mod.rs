//! Folds events into totals. Memory follows the number of distinct kernels and live buffers,
//! never the length of the run.
//!
//! Each live process has totals of its own, indexed by its ids. They join the profile when the
//! process ends or a snapshot is taken. Only what cannot be merged afterwards, the unions of
//! intervals, is shared between processes.

mod builds;
mod calls;
mod devices;
mod intervals;
mod memory;
mod process;
mod samples;
mod site;
mod tracer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashSet;
use kernelscope_wire::totals::{Header, Totals};
use kernelscope_wire::{Event, Role, TickScale};

use crate::Merge;
use crate::profile::trace::Trace;
use crate::profile::{FunctionNames, MAX_NAMES, Profile, Run};
use calls::HostTime;
use devices::Devices;
use process::ProcessTotals;
use tracer::Tracer;

/// The most processes that a run lists by pid. All of them are counted.
pub const MAX_LISTED_PROCESSES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessId(usize);

pub struct Collector {
    run: Run,
    processes: Vec<Option<ProcessTotals>>,
    /// The totals of the processes that have ended.
    ended: Profile,
    shared: Shared,
    recorded_tags: BTreeMap<String, String>,
}

/// What the processes of a run have in common.
struct Shared {
    /// With no window and no timeline.
    is_plain: bool,
    /// What is recorded, in the host's ticks.
    window: Range<u64>,
    tracer: Option<Tracer>,
    scale: TickScale,
    devices: Devices,
    host: HostTime,
    kernel_names: Limited<String>,
    programs: Limited<u64>,
}

impl Shared {
    fn is_closed(&self) -> bool {
        self.window.end < u64::MAX
    }

    /// Notes a wait or a build, between two readings of the host's clock.
    #[inline]
    fn add_host_time(&mut self, role: Role, start: u64, end: u64) {
        let [start_ns, end_ns] =
            [start, end.min(self.window.end)].map(|at| self.scale.instant_ns(at));
        self.host.add(role, start_ns, end_ns);
    }
}

/// Admits up to [`MAX_NAMES`] distinct keys.
#[derive(Default)]
struct Limited<K> {
    admitted: HashSet<K>,
    refused: u64,
}

impl<K: std::hash::Hash + Eq> Limited<K> {
    fn admit(&mut self, key: K) -> bool {
        let has_room = self.admitted.len() < MAX_NAMES || self.admitted.contains(&key);
        if has_room {
            self.admitted.insert(key);
        } else {
            self.refused += 1;
        }
        has_room
    }
}

impl Collector {
    pub fn new(run: Run) -> Self {
        let shared = Shared {
            is_plain: true,
            window: 0..u64::MAX,
            tracer: None,
            scale: TickScale::NANOSECONDS,
            devices: Devices::new(&run),
            host: HostTime::default(),
            kernel_names: Limited::default(),
            programs: Limited::default(),
        };
        Self {
            run,
            processes: Vec::new(),
            ended: Profile::default(),
            shared,
            recorded_tags: BTreeMap::new(),
        }
    }

    /// Sets how the host times of later events are read. At first they are nanoseconds.
    pub fn set_scale(&mut self, scale: TickScale) {
        self.shared.scale = scale;
    }

    /// Keeps a timeline of up to `limit_bytes` from now on.
    pub fn start_trace(&mut self, limit_bytes: u64) {
        (self.shared.is_plain, self.shared.tracer) = (false, Some(Tracer::new(limit_bytes)));
    }

    pub fn take_trace(&mut self) -> Option<Trace> {
        let Run { host, rank, started_at, .. } = self.run.clone();
        let trace = self.shared.tracer.take()?.trace;
        let functions = FunctionNames::of(trace.names.iter().map(String::as_str));
        let names = trace.names.iter().map(|name| functions.get(name)).collect();
        Some(Trace { host, rank, started_at, scale: self.shared.scale.parts(), names, ..trace })
    }

    /// Forgets all that happened in the first `delay_ns`, up to `ticks`. The scale must count from
    /// then too.
    pub fn open_window(&mut self, delay_ns: u64, ticks: u64) {
        (self.shared.is_plain, self.shared.window.start, self.run.delay_ns) =
            (false, ticks, delay_ns);
        self.run.started_at = self.run.time_at(delay_ns);
        self.run.processes.clear();
        self.run.process_count = self.processes.iter().flatten().count() as u64;
        self.ended =
            Profile { notices: std::mem::take(&mut self.ended.notices), ..Profile::default() };
        self.shared.host = HostTime::default();
        self.shared.devices.forget();
        self.processes.iter_mut().flatten().for_each(ProcessTotals::open_window);
    }

    /// From now on only the ends of earlier commands count.
    pub fn close_window(&mut self, ticks: u64) {
        (self.shared.is_plain, self.shared.window.end, self.run.went_on) = (false, ticks, true);
    }

    pub fn start_process(&mut self, pid: u32) -> ProcessId {
        let index = self.processes.iter().position(Option::is_none).unwrap_or_else(|| {
            self.processes.push(None);
            self.processes.len() - 1
        });
        self.processes[index].insert(ProcessTotals::new(pid)).is_late = self.shared.is_closed();
        self.run.process_count += u64::from(!self.shared.is_closed());
        ProcessId(index)
    }

    /// Where the events of one process go, each with the id of the thread that sent it.
    ///
    /// # Panics
    /// If the process has ended.
    pub fn sink(&mut self, process: ProcessId) -> impl FnMut(u32, Event) {
        let totals = self.processes[process.0].as_mut().expect("the process has not ended");
        let shared = &mut self.shared;
        #[inline(always)]
        move |thread, event| totals.handle(thread, event, shared)
    }

    /// A process's launches so far, if it has a device that runs kernels on the host's processor.
    pub fn launches_if_on_cpu(&self, process: ProcessId) -> Option<u64> {
        self.processes[process.0].as_ref()?.launches_if_on_cpu()
    }

    /// Sets how many of a process's events were dropped so far, and whether allocations, frees
    /// or builds may be among them.
    pub fn set_dropped(&mut self, process: ProcessId, events: u64, structural: bool) {
        let is_closed = self.shared.is_closed();
        if let Some(totals) = self.processes[process.0]
            .as_mut()
            .filter(|totals| events > 0 && (!is_closed || totals.has_commands_in_flight()))
        {
            totals.set_dropped(events, structural);
        }
    }

    /// Sets what a process's threads have recorded for themselves so far.
    pub fn set_recorded<'a>(
        &mut self,
        process: ProcessId,
        all: impl IntoIterator<Item = Totals<'a>>,
    ) {
        let (mut recorded, mut resets) = (Profile::default(), 0);
        for totals in all {
            resets ^= totals.header(Header::ResetAt).load(Relaxed);
            recorded.merge_from(&crate::recorded::read(totals, &self.run));
            self.recorded_tags.extend(totals.tags());
        }
        if let Some(totals) =
            self.processes[process.0].as_mut().filter(|_| !self.shared.is_closed())
        {
            if std::mem::replace(&mut totals.resets, resets) != resets {
                totals.recorded_before = Profile::default();
            }
            recorded.keep_what_followed(&totals.recorded_before);
            totals.recorded = recorded;
        }
    }

    /// Folds away a process that was found gone `now_ns` into the run.
    pub fn end_process(&mut self, process: ProcessId, now_ns: u64) {
        if let Some(totals) = self.processes[process.0].take() {
            add_process(&totals, now_ns, &mut self.shared, &mut self.run, &mut self.ended);
        }
    }

    /// Roughly how long a snapshot would take now.
    pub fn snapshot_cost(&self) -> Duration {
        let (live, ended) = (self.processes.iter().flatten(), self.ended.devices.values());
        let rows: usize =
            live.map(ProcessTotals::rows).chain(ended.map(|device| device.kernels.len())).sum();
        Duration::from_micros(5 * rows as u64)
    }

    /// The profile as it stands `now_ns` into the run.
    pub fn snapshot(&mut self, now_ns: u64) -> Profile {
        let mut profile = self.ended.clone();
        let mut run = Run { duration_ns: now_ns, ..self.run.clone() };
        // Those on the command line win.
        run.tags = self.recorded_tags.clone().into_iter().chain(run.tags).collect();
        for totals in self.processes.iter().flatten() {
            add_process(totals, now_ns, &mut self.shared, &mut run, &mut profile);
        }
        self.shared.host.add_to(&mut profile);
        self.shared.devices.add_to(&mut profile, now_ns);
        let refused = self.shared.kernel_names.refused + self.shared.programs.refused;
        profile.lost.names_over_limit.merge_from(&refused);
        profile.scopes = profile.scopes.pruned();
        profile.name_functions();
        profile.runs.push(run);
        profile
    }
}

fn add_process(
    totals: &ProcessTotals,
    now_ns: u64,
    shared: &mut Shared,
    run: &mut Run,
    profile: &mut Profile,
) {
    if totals.is_late {
        return;
    }
    run.processes_missed += u64::from(totals.is_cut_short);
    let process = totals.add_to(profile, run, now_ns, shared);
    if run.processes.len() < MAX_LISTED_PROCESSES {
        run.processes.push(process);
    }
}

/// Stores a definition. Ids count up, but a dropped definition leaves a gap.
fn define<T>(table: &mut Vec<Option<T>>, id: u32, value: T) -> Option<()> {
    const MAX_GAP: usize = 1 << 16;
    let id = id as usize;
    if id >= table.len() {
        (id - table.len() < MAX_GAP && id < 8 * MAX_NAMES).then_some(())?;
        table.resize_with(id + 1, || None);
    }
    table[id].is_none().then(|| table[id] = Some(value))
}

#[inline(always)]
fn defined<T>(table: &mut [Option<T>], id: u32) -> Option<&mut T> {
    table.get_mut(id as usize)?.as_mut()
}

/// For names of which a process has a few, unless it has scribbled on its events.
fn entry_if_room<K: Ord, V: Default>(map: &mut BTreeMap<K, V>, key: K) -> Option<&mut V> {
    (map.len() < 256 || map.contains_key(&key)).then(|| map.entry(key).or_default())
}
