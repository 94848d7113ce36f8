//! The collector's loop: it moves events from each process's shared memory into the totals.

use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use kernelscope_core::profile::Run;
use kernelscope_core::{Collector, ProcessId, Profile};
use kernelscope_wire::transport::{Calibration, Listener, Receiver};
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
    processes: Vec<(ProcessId, Receiver)>,
}

impl Collecting {
    pub fn new(run: Run, listener: Listener, calibration: Calibration) -> Self {
        Self { collector: Collector::new(run), listener, calibration, processes: Vec::new() }
    }

    /// Collects until the program `has_ended`, and returns the whole profile.
    pub fn until(mut self, has_ended: &AtomicBool, snapshots: SyncSender<Profile>) -> Profile {
        let bell = self.listener.bell();
        let (mut last_snapshot, mut last_roll_call) = (Instant::now(), Instant::now());
        // The first comes soon: until then, the file may be an earlier run's.
        let (mut gap, mut has_news) = (LONGEST_SLEEP, true);
        loop {
            let rings = bell.rings();
            if has_ended.load(Acquire) {
                return self.finish();
            }
            let calls_roll = last_roll_call.elapsed() >= LONGEST_SLEEP;
            if calls_roll {
                last_roll_call = Instant::now();
            }
            has_news |= self.drain(|pid| calls_roll && is_gone(pid));
            if last_snapshot.elapsed()
                >= if has_news { gap } else { gap.max(BETWEEN_IDLE_SNAPSHOTS) }
            {
                last_snapshot = Instant::now();
                let snapshot = self.collector.snapshot(self.calibration.elapsed_ns());
                has_news = snapshots.try_send(snapshot).is_err();
                gap = BETWEEN_SNAPSHOTS.max(last_snapshot.elapsed() * GAP_PER_SNAPSHOT_COST);
            }
            bell.wait(rings, LONGEST_SLEEP);
        }
    }

    /// Returns whether there were any events.
    fn drain(&mut self, is_gone: impl Fn(u32) -> bool) -> bool {
        let Self { collector, processes, calibration, listener } = self;
        let arrivals = listener.accept().into_iter();
        processes
            .extend(arrivals.map(|receiver| (collector.start_process(receiver.pid()), receiver)));
        collector.set_scale(calibration.scale());
        let mut found = false;
        processes.retain_mut(|(process, receiver)| {
            // Asked first, so that nothing can have been written after the last drain.
            let gone = is_gone(receiver.pid());
            found |= receiver.drain(collector.sink(*process));
            let losses = receiver.losses();
            collector.set_dropped(*process, losses.events, losses.from_journal);
            if gone {
                collector.end_process(*process, calibration.elapsed_ns());
            }
            !gone
        });
        found
    }

    fn finish(mut self) -> Profile {
        let duration_ns = self.calibration.elapsed_ns();
        self.drain(|pid| is_gone(pid) || is_zombie(pid));
        let mut profile = self.collector.snapshot(duration_ns);
        let unattached = self.listener.bell().unattached();
        profile.runs[0].processes_missed = self.processes.len() as u64 + u64::from(unattached);
        profile
    }
}

fn is_gone(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

/// Only the end of a run asks this, since a process also looks so when its main thread alone
/// has ended.
fn is_zombie(pid: u32) -> bool {
    let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    String::from_utf8_lossy(&status).contains("\nState:\tZ")
}
