//! The collector's loop: it moves events from each process's shared memory into the totals.

use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use kernelscope_core::profile::Run;
use kernelscope_core::{Collector, ProcessId, Profile};
use kernelscope_wire::Calibration;
use kernelscope_wire::transport::{Arrival, Listener, Receiver, SharedTotals};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// Busy processes ring the bell; quiet ones are looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
const BETWEEN_SNAPSHOTS: Duration = Duration::from_secs(1);
const BETWEEN_IDLE_SNAPSHOTS: Duration = Duration::from_secs(30);
/// The gap is at least this many times what a snapshot takes, as none is collected meanwhile.
const GAP_PER_SNAPSHOT_COST: u32 = 50;

pub struct Collecting {
    collector: Collector,
    listener: Listener,
    calibration: Calibration,
    processes: Vec<Process>,
}

struct Process {
    pid: u32,
    id: ProcessId,
    events: Receiver,
    totals: Vec<SharedTotals>,
}

impl Process {
    fn read_totals(&self, collector: &mut Collector) {
        collector.set_recorded(self.id, self.totals.iter().map(SharedTotals::view));
    }
}

impl Collecting {
    pub fn new(run: Run, listener: Listener, calibration: Calibration) -> Self {
        Self { collector: Collector::new(run), listener, calibration, processes: Vec::new() }
    }

    /// Collects until the run `is_over`, and returns the whole profile.
    pub fn until(mut self, is_over: &AtomicBool, snapshots: SyncSender<Profile>) -> Profile {
        let bell = self.listener.bell();
        let (mut last_snapshot, mut last_roll_call) = (Instant::now(), Instant::now());
        // The first comes soon: until then, the file may be an earlier run's.
        let (mut gap, mut has_news) = (LONGEST_SLEEP, true);
        loop {
            let rings = bell.rings();
            if is_over.load(Acquire) {
                return self.finish();
            }
            let calls_roll = last_roll_call.elapsed() >= LONGEST_SLEEP;
            if calls_roll {
                last_roll_call = Instant::now();
            }
            has_news |= self.drain(calls_roll);
            if last_snapshot.elapsed()
                >= if has_news { gap } else { gap.max(BETWEEN_IDLE_SNAPSHOTS) }
            {
                last_snapshot = Instant::now();
                let snapshot = self.snapshot(self.calibration.elapsed_ns());
                has_news = snapshots.try_send(snapshot).is_err();
                gap = BETWEEN_SNAPSHOTS.max(last_snapshot.elapsed() * GAP_PER_SNAPSHOT_COST);
            }
            bell.wait(rings, LONGEST_SLEEP);
        }
    }

    /// Returns whether there may be anything new.
    fn drain(&mut self, calls_roll: bool) -> bool {
        let Self { collector, processes, calibration, listener } = self;
        // Asked first, so that nothing can have been sent after the last look.
        let gone: Vec<_> =
            processes.iter().map(|process| calls_roll && has_ended(process.pid)).collect();
        for (pid, arrival) in listener.accept() {
            match (arrival, processes.iter_mut().rfind(|process| process.pid == pid)) {
                (Arrival::Events(events), _) => {
                    processes.push(Process {
                        pid,
                        id: collector.start_process(pid),
                        events,
                        totals: vec![],
                    });
                }
                (Arrival::Totals(totals), Some(process)) => process.totals.push(totals),
                (Arrival::Totals(_), None) => {}
            }
        }
        collector.set_scale(calibration.scale());
        let mut found = false;
        let mut gone = gone.into_iter();
        processes.retain_mut(|process| {
            found |= process.events.drain(collector.sink(process.id)) || !process.totals.is_empty();
            let losses = process.events.losses();
            collector.set_dropped(process.id, losses.events, losses.from_journal);
            let is_gone = gone.next() == Some(true);
            if is_gone {
                process.read_totals(collector);
                collector.end_process(process.id, calibration.elapsed_ns());
            }
            !is_gone
        });
        found
    }

    fn snapshot(&mut self, now_ns: u64) -> Profile {
        self.processes.iter().for_each(|process| process.read_totals(&mut self.collector));
        self.collector.snapshot(now_ns)
    }

    fn finish(mut self) -> Profile {
        let duration_ns = self.calibration.elapsed_ns();
        // The first takes in the last arrivals, for the second to ask after.
        self.drain(false);
        self.drain(true);
        let mut profile = self.snapshot(duration_ns);
        let unattached = self.listener.bell().unattached();
        profile.runs[0].processes_missed = self.processes.len() as u64 + u64::from(unattached);
        profile
    }
}

fn has_ended(pid: u32) -> bool {
    let is_gone =
        Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH));
    is_gone || {
        let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        // A process whose main thread alone has ended looks like a zombie too.
        let status = String::from_utf8_lossy(&status);
        status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")
    }
}
