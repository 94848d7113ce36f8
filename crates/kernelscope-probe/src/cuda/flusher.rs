//! Getting CUPTI's records in time, and ending the subscription.
//!
//! Only the flusher's own thread flushes. The program's threads ask it to and wait for a limited
//! time, because they may hold CUPTI's locks, as when a signal handler calls `exit`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use kernelscope_cupti::Record;
use kernelscope_cupti::layout::*;

use super::Session;
use crate::lock;
use crate::process::{Process, at_exit, spawn_deaf};

/// CUPTI hands over only full buffers by itself, and a kill loses the times that it still has.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(100);
/// How long a thread of the program waits while no buffer comes back.
const LONGEST_STALL: Duration = Duration::from_secs(2);

pub enum Request {
    Flush,
    /// The process is ending.
    Finish,
    /// The program is about to start the profiler of this name.
    HandOver(String),
}

/// A request, and a channel that closes when it has been served.
pub type Message = (Request, Sender<()>);

pub struct Flusher {
    requests: Sender<Message>,
    /// Records may be of commands that have not ended.
    pub is_forcing: AtomicBool,
    has_told_of_refusal: AtomicBool,
    /// Launches that were counted as they were made, and that have no record yet.
    pub awaited: AtomicU64,
}

impl Flusher {
    pub fn new() -> (Self, Receiver<Message>) {
        let (requests, receiver) = mpsc::channel();
        let (is_forcing, has_told_of_refusal, awaited) = Default::default();
        (Self { requests, is_forcing, has_told_of_refusal, awaited }, receiver)
    }
}

pub fn start(
    session: &'static Session,
    process: &'static Process,
    requests: Receiver<Message>,
) -> std::io::Result<()> {
    at_exit(finish);
    spawn_deaf(move || _ = process.shield(|| session.serve(requests, process))).map(drop)
}

extern "C" fn finish() {
    let Some((session, process)) = Session::current() else { return };
    process.shield(|| {
        session.tell_of_refused_profiler(process);
        session.ask_flusher(Request::Finish);
    });
}

impl Session {
    /// Returns at once if the flusher has ended.
    pub(super) fn ask_flusher(&self, request: Request) {
        let (served, receiver) = mpsc::channel();
        let _ = self.flusher.requests.send((request, served));
        let mut completed = self.buffers.completed.load(Relaxed);
        while receiver.recv_timeout(LONGEST_STALL) == Err(RecvTimeoutError::Timeout)
            && std::mem::replace(&mut completed, self.buffers.completed.load(Relaxed)) != completed
        {
        }
    }

    fn serve(&self, requests: Receiver<Message>, process: &Process) {
        loop {
            let message = requests.recv_timeout(BETWEEN_FLUSHES).ok();
            if !self.cupti.is_subscribed() {
                return process.notice_of_loss(
                    "CUPTI was shut down while the program ran, as some profilers do when they \
                     stop. Later CUDA work is missing here.",
                );
            }
            if self.buffers.any_with_cupti() {
                self.cupti.flush(0);
            }
            match &message {
                None | Some((Request::Flush, _)) => {}
                Some((Request::Finish, _)) => return self.finish(process),
                Some((Request::HandOver(profiler), _)) => return self.hand_over(profiler, process),
            }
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
