//! Getting CUPTI's records in time, and ending the subscription.
//!
//! Only the flusher's own thread flushes. The program's threads ask it to and wait for a limited
//! time, because they may hold CUPTI's locks, as when a signal handler calls `exit`. For the same
//! reason asking takes no lock and no memory, which a channel would.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use kernelscope_cupti::Record;
use kernelscope_cupti::layout::*;

use super::Session;
use crate::lock;
use crate::process::{Process, at_exit, spawn_deaf};

/// CUPTI hands over only full buffers by itself, and a kill loses the times that it still has.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(100);
/// How long a thread of the program waits while no buffer comes back.
const LONGEST_STALL: Duration = Duration::from_secs(2);

const BETWEEN_CHECKS: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct Flusher {
    thread: OnceLock<Thread>,
    /// How many flushes have been asked for, and how many of those are done.
    asked: AtomicU64,
    served: AtomicU64,
    is_exiting: AtomicBool,
    /// The profiler that the program is about to start.
    successor: OnceLock<String>,
    /// Records may be of commands that have not ended.
    pub is_forcing: AtomicBool,
    has_told_of_refusal: AtomicBool,
    /// Launches that were counted as they were made, and that have no record yet.
    pub awaited: AtomicU64,
}

pub fn start(session: &'static Session, process: &'static Process) -> std::io::Result<()> {
    let flusher = spawn_deaf(move || {
        process.shield(|| session.serve(process));
        session.flusher.served.store(u64::MAX, Release);
    })?;
    session.flusher.thread.get_or_init(|| flusher.thread().clone());
    at_exit(finish);
    Ok(())
}

extern "C" fn finish() {
    let Some((session, process)) = Session::current() else { return };
    process.shield(|| {
        session.tell_of_refused_profiler(process);
        session.flusher.is_exiting.store(true, Relaxed);
        session.flush();
    });
}

impl Session {
    /// Returns at once if the flusher has ended.
    pub(super) fn flush(&self) {
        let Some(flusher) = self.flusher.thread.get() else { return };
        let number = self.flusher.asked.fetch_add(1, Release) + 1;
        flusher.unpark();
        let progress = || (self.buffers.completed.load(Relaxed), Instant::now());
        let (mut completed, mut since) = progress();
        while self.flusher.served.load(Acquire) < number && since.elapsed() < LONGEST_STALL {
            thread::sleep(BETWEEN_CHECKS);
            if progress().0 != completed {
                (completed, since) = progress();
            }
        }
    }

    pub(super) fn make_way_for(&self, profiler: &str) {
        self.flusher.successor.get_or_init(|| profiler.into());
        self.flush();
    }

    fn serve(&self, process: &Process) {
        loop {
            thread::park_timeout(BETWEEN_FLUSHES);
            let asked = self.flusher.asked.load(Acquire);
            if !self.cupti.is_subscribed() {
                return process.notice_of_loss(
                    "CUPTI was shut down while the program ran, as some profilers do when they \
                     stop. Later CUDA work is missing here.",
                );
            }
            if self.buffers.any_with_cupti() {
                self.cupti.flush(0);
            }
            if let Some(profiler) = self.flusher.successor.get() {
                return self.hand_over(profiler, process);
            }
            if self.flusher.is_exiting.load(Relaxed) {
                return self.finish(process);
            }
            self.flusher.served.store(asked, Release);
        }
    }

    fn force_flush(&self) {
        self.flusher.is_forcing.store(true, Relaxed);
        self.cupti.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    }

    fn finish(&self, process: &Process) {
        self.force_flush();
        let awaited = self.flusher.awaited.load(Relaxed) as i64;
        if awaited > 0 && !lock(&self.decoder).has_dropped {
            process.notice(&format!(
                "CUPTI gave no record for {awaited} of the launches, so they count as unfinished. \
                 That happens when the program's own profiler takes the records; copies and graphs \
                 from then on are missing too."
            ));
        }
    }

    fn hand_over(&self, profiler: &str, process: &Process) {
        let kinds = Record::KINDS.into_iter().chain([CUPTI_ACTIVITY_KIND_GRAPH_TRACE]);
        kinds.for_each(|kind| self.cupti.disable_records(kind));
        self.force_flush();
        self.cupti.unsubscribe();
        process.notice_of_loss(&format!("The program started {profiler}, and CUPTI serves one profiler at a time, so kernelscope \
             made way for it. Later CUDA work is missing here."
        ));
    }

    /// Says so if the program has asked for CUPTI on this thread, and was refused.
    pub(super) fn tell_of_refused_profiler(&self, process: &Process) {
        if self.cupti.last_error() == Some(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
            && !self.flusher.has_told_of_refusal.swap(true, Relaxed)
        {
            process.notice(
                "The program asked for CUPTI itself, and was refused because kernelscope had it. \
                 Its own profile may lack the GPU's work: use `run --cuda off` for that.",
            );
        }
    }
}
