//! The collector's loop: it moves events from each process's shared memory into the totals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use kernelscope_core::profile::Run;
use kernelscope_core::text::units::{bytes, duration};
use kernelscope_core::{Collector, ProcessId, Profile};
use kernelscope_wire::Calibration;
use kernelscope_wire::transport::{Arrival, Listener, Receiver, SharedTotals};

use super::descendants::{BETWEEN_LOOKS, Descendants};
use super::live::Live;
use super::processes::has_ended;
use super::sampling::Sampling;

/// For the helpers that end with the program, such as a pool's workers.
const GRACE: Duration = Duration::from_millis(300);
const BETWEEN_ROLL_CALLS: Duration = Duration::from_millis(100);
/// A sample is of use only while its process lives, and still has the code.
const BETWEEN_SAMPLE_READS: Duration = Duration::from_millis(10);
const BETWEEN_SNAPSHOTS: Duration = Duration::from_secs(1);
const BETWEEN_IDLE_SNAPSHOTS: Duration = Duration::from_secs(30);
/// The gap is at least this many times what a snapshot takes, as none is collected meanwhile.
const GAP_PER_SNAPSHOT_COST: u32 = 50;

/// What part of a run is recorded, and in what detail.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub trace_bytes: Option<u64>,
}

pub struct Collecting {
    collector: Collector,
    listener: Listener,
    calibration: Calibration,
    processes: Vec<Process>,
    descendants: Descendants,
    plan: Plan,
    /// When the window opened: into the run, and by the host's clock.
    opened: Option<(u64, u64)>,
    /// Into the run.
    closed_ns: Option<u64>,
}

struct Process {
    pid: u32,
    id: ProcessId,
    events: Receiver,
    totals: Vec<SharedTotals>,
    sampling: Option<Sampling>,
    /// Its events' turnover at the last roll call.
    turnover: f64,
}

impl Process {
    fn read_totals(&self, collector: &mut Collector) {
        collector.set_recorded(self.id, self.totals.iter().map(SharedTotals::view));
    }
}

impl Collecting {
    pub fn new(
        run: Run,
        plan: Plan,
        listener: Listener,
        calibration: Calibration,
        descendants: Descendants,
    ) -> Self {
        Self {
            collector: Collector::new(run),
            listener,
            calibration,
            processes: Vec::new(),
            descendants,
            plan,
            opened: None,
            closed_ns: None,
        }
    }

    /// Collects until the run `is_over`, and returns the whole profile.
    pub fn until(
        mut self,
        is_over: &AtomicBool,
        live: &Live,
        snapshots: SyncSender<Arc<Profile>>,
    ) -> Profile {
        let bell = self.listener.bell();
        let (mut last_snapshot, mut last_roll_call) = (Instant::now(), Instant::now());
        // The first comes soon: until then, the file may be an earlier run's.
        let (mut gap, mut has_news) = (BETWEEN_ROLL_CALLS, true);
        loop {
            let rings = bell.rings();
            let until_next_step = self.follow_plan();
            if is_over.load(Acquire) {
                return self.finish();
            }
            let calls_roll = last_roll_call.elapsed() >= BETWEEN_ROLL_CALLS;
            let can_pause = calls_roll
                && self.can_pause(std::mem::replace(&mut last_roll_call, Instant::now()).elapsed());
            has_news |= self.drain(calls_roll) | live.was_asked_for();
            let due = if has_news { gap } else { gap.max(BETWEEN_IDLE_SNAPSHOTS) };
            if can_pause && last_snapshot.elapsed() >= due {
                last_snapshot = Instant::now();
                let snapshot = Arc::new(self.snapshot(self.now_ns()));
                live.set(Arc::clone(&snapshot));
                has_news = snapshots.try_send(snapshot).is_err();
                gap = BETWEEN_SNAPSHOTS.max(last_snapshot.elapsed() * GAP_PER_SNAPSHOT_COST);
            }
            self.descendants.look();
            // Busy processes ring the bell.
            let is_sampling = self.processes.iter().any(|process| process.sampling.is_some());
            bell.wait(
                rings,
                until_next_step.min(if is_sampling { BETWEEN_SAMPLE_READS } else { BETWEEN_LOOKS }),
            );
        }
    }

    /// Opens or closes the window if it is time. Returns how long it is until then.
    fn follow_plan(&mut self) -> Duration {
        let due = match (self.opened, self.plan.duration.filter(|_| self.closed_ns.is_none())) {
            (None, _) => self.plan.delay,
            (Some((opened_ns, _)), Some(duration)) => {
                Duration::from_nanos(opened_ns).saturating_add(duration)
            }
            (Some(_), None) => return Duration::MAX,
        };
        let left = due.saturating_sub(Duration::from_nanos(self.calibration.elapsed_ns()));
        match self.opened {
            _ if !left.is_zero() => {}
            None => self.open_window(),
            Some(_) => {
                self.catch_up();
                self.collector.close_window(self.calibration.now());
                self.closed_ns = Some(self.calibration.elapsed_ns());
            }
        }
        left
    }

    fn open_window(&mut self) {
        if self.plan.delay.is_zero() {
            self.opened = Some((0, self.calibration.scale().parts().0));
        } else {
            self.catch_up();
            let (opened_ns, ticks) =
                *self.opened.insert((self.calibration.elapsed_ns(), self.calibration.now()));
            self.collector.open_window(opened_ns, ticks);
        }
        self.plan.trace_bytes.inspect(|limit| self.collector.start_trace(*limit));
    }

    /// Whether every process, at the rate that it has had `lately`, has room for the time of a snapshot.
    fn can_pause(&mut self, lately: Duration) -> bool {
        let growth = |process: &mut Process| {
            let turnover = process.events.turnover();
            turnover - std::mem::replace(&mut process.turnover, turnover)
        };
        let fastest = self.processes.iter_mut().map(growth).fold(0.0, f64::max);
        fastest * self.collector.snapshot_cost().div_duration_f64(lately) < 0.25
    }

    fn catch_up(&mut self) {
        self.drain(true);
        self.processes.iter().for_each(|process| process.read_totals(&mut self.collector));
    }

    /// Into the window.
    fn now_ns(&self) -> u64 {
        self.closed_ns.unwrap_or_else(|| self.calibration.elapsed_ns())
            - self.opened.map_or(0, |(ns, _)| ns)
    }

    /// Returns whether there may be anything new.
    fn drain(&mut self, calls_roll: bool) -> bool {
        let now_ns = self.now_ns();
        let Self { collector, processes, calibration, listener, opened, descendants, .. } = self;
        // Asked first, so that nothing can have been sent after the last look.
        let gone: Vec<_> =
            processes.iter().map(|process| calls_roll && has_ended(process.pid)).collect();
        for (pid, arrival) in listener.accept() {
            match (arrival, processes.iter_mut().rfind(|process| process.pid == pid)) {
                (Arrival::Events(events), _) => {
                    descendants.note_hooked(pid);
                    processes.push(Process {
                        pid,
                        id: collector.start_process(pid),
                        events,
                        totals: vec![],
                        sampling: None,
                        turnover: 0.0,
                    });
                }
                (Arrival::Totals(totals), Some(process)) => process.totals.push(totals),
                (Arrival::Totals(_), None) => {}
            }
        }
        let scale = calibration.scale();
        collector.set_scale(opened.map_or(scale, |(_, ticks)| scale.starting_at(ticks)));
        let (mut found, samples) = (false, listener.bell().will_sample());
        let mut gone = gone.into_iter();
        processes.retain_mut(|process| {
            if let Some(sampling) = &mut process.sampling {
                sampling.drain(calibration, collector.sink(process.id));
            }
            found |= process.events.drain(collector.sink(process.id)) || !process.totals.is_empty();
            if let Some(launches) = collector.launches_if_on_cpu(process.id).filter(|_| samples) {
                process
                    .sampling
                    .get_or_insert_with(|| Sampling::of(process.pid))
                    .adjust(launches, collector.sink(process.id));
            }
            let losses = process.events.losses();
            collector.set_dropped(process.id, losses.events, losses.from_journal);
            let is_gone = gone.next() == Some(true);
            if is_gone {
                process.read_totals(collector);
                collector.end_process(process.id, now_ns);
            }
            !is_gone
        });
        found
    }

    fn snapshot(&mut self, now_ns: u64) -> Profile {
        self.processes.iter().for_each(|process| process.read_totals(&mut self.collector));
        let mut profile = self.collector.snapshot(now_ns);
        let shown = |time: Duration| duration(time.as_secs_f64() * 1e3);
        let (delay, length) =
            (shown(self.plan.delay), self.closed_ns.and(self.plan.duration).map(shown));
        if self.opened.is_none() {
            let runs =
                profile.runs.into_iter().map(|run| Run { processes: Vec::new(), ..run }).collect();
            profile.notices.insert(format!(
                "Nothing was recorded, because the delay of {delay} had not passed."
            ));
            return Profile { runs, notices: profile.notices, ..Profile::default() };
        }
        let part = match (self.plan.delay.is_zero(), length) {
            (true, None) => return profile,
            (true, Some(length)) => format!("in the first {length}"),
            (false, None) => format!("after the first {delay}"),
            (false, Some(length)) => format!("in the {length} after the first {delay}"),
        };
        profile
            .notices
            .insert(format!("Only the calls and commands that were issued {part} were recorded."));
        profile
    }

    fn finish(mut self) -> Profile {
        let (mut duration_ns, ended_at) = (self.now_ns(), Instant::now());
        // The first takes in the last arrivals, for the second to ask after.
        self.drain(false);
        let mut missed = self.descendants.left();
        self.drain(true);
        while !missed.is_empty() && ended_at.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(5));
            self.descendants.look();
            missed = self.descendants.left();
            if self.drain(true) {
                duration_ns = self.now_ns();
            }
        }
        missed.extend(self.processes.iter().map(|process| process.pid));
        missed.extend(&self.descendants.unhooked);
        let mut profile = self.snapshot(duration_ns);
        profile.runs[0].processes_missed +=
            missed.len() as u64 + u64::from(self.listener.bell().unattached());
        profile.traces.extend(self.collector.take_trace());
        if let Some(full) = profile.traces.iter().find(|trace| trace.left_out > 0) {
            let limit = bytes(full.limit_bytes);
            profile.notices.insert(format!("The timeline reached its limit of {limit}, and leaves out what came later. The statistics cover that too. See --trace-limit and --delay."));
        }
        profile
    }
}
