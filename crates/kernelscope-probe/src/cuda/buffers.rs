//! Lending CUPTI its buffers, and getting them back in time.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use foldhash::HashMap;
use kernelscope_cupti::layout::*;

use super::Session;
use crate::lock;
use crate::process::{Process, at_exit, spawn_deaf};
use crate::recorder::Thread;

/// About a thousand kernels. It is small because CUPTI keeps a buffer while any record in it is
/// incomplete, which on a busy GPU is until it is full.
const BUFFER_WORDS: usize = 1 << 15;
const MAX_SPARE_BUFFERS: usize = 8;
/// CUPTI hands over only full buffers by itself, and a kill loses the times that it still has.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Flusher {
    /// Held during a flush, and true once there may be no more.
    is_over: Mutex<bool>,
    /// Records may be of commands that have not ended.
    is_forcing: AtomicBool,
    has_told_of_rival: AtomicBool,
    /// Launches that were counted as they were made, and that have no record yet.
    pub awaited: AtomicU64,
    buffers: Mutex<Buffers>,
}

#[derive(Default)]
struct Buffers {
    spare: Vec<Box<[u64]>>,
    lent: HashMap<usize, Box<[u64]>>,
}

/// It always gives one, also in a forked child: CUPTI before 12.9 can crash without.
pub extern "C" fn on_request(address: &mut usize, bytes: &mut usize, most_records: &mut usize) {
    let buffers = Session::current().map(|(session, _)| &session.flusher.buffers);
    let spare = buffers.and_then(|buffers| lock(buffers).spare.pop());
    let mut buffer = spare.unwrap_or_else(|| vec![0; BUFFER_WORDS].into());
    (*address, *bytes, *most_records) = (buffer.as_mut_ptr() as usize, 8 * BUFFER_WORDS, 0);
    match buffers {
        Some(buffers) => _ = lock(buffers).lent.insert(*address, buffer),
        None => std::mem::forget(buffer),
    }
}

pub extern "C" fn on_complete(
    context: usize,
    stream: u32,
    address: usize,
    _bytes: usize,
    valid: usize,
) {
    let Some((session, _)) = Session::current() else { return };
    // One that we never lent is another profiler's.
    let Some(buffer) = lock(&session.flusher.buffers).lent.remove(&address) else { return };
    Thread::current().and_then(|thread| {
        thread.note(|recorder| {
            let records = bytemuck::cast_slice(&buffer).get(..valid).unwrap_or_default();
            let (dropped, is_forced) =
                (session.cupti.dropped(context, stream), session.flusher.is_forcing.load(Relaxed));
            lock(&session.decoder).decode(records, dropped, is_forced, session, recorder);
        })
    });
    let spare = &mut lock(&session.flusher.buffers).spare;
    if spare.len() < MAX_SPARE_BUFFERS {
        spare.push(buffer);
    }
}

pub fn keep_flushing(session: &'static Session, process: &'static Process) {
    at_exit(finish);
    // Without the thread, records still come when a buffer is full, and at exit.
    let _ = spawn_deaf(move || {
        while session.flush(process) {
            std::thread::sleep(BETWEEN_FLUSHES);
        }
    });
}

impl Session {
    /// Fetches the records of the commands that have ended. Returns whether there can be more.
    pub(super) fn flush(&self, process: &Process) -> bool {
        let mut is_over = lock(&self.flusher.is_over);
        if !*is_over && !self.cupti.is_subscribed() {
            *is_over = true;
            process.notice(
                "CUPTI was shut down while the program ran, as some profilers do when they stop. \
                 Later CUDA work is missing here.",
            );
        }
        if !*is_over && !lock(&self.flusher.buffers).lent.is_empty() {
            self.cupti.flush(0);
        }
        !*is_over
    }

    /// Says so if the program has asked for CUPTI on this thread, and was refused.
    pub(super) fn look_for_rival(&self, process: &Process) {
        if self.cupti.last_error() == Some(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
            && !self.flusher.has_told_of_rival.swap(true, Relaxed)
        {
            process.notice(
                "The program asked for CUPTI itself, as torch.profiler and JAX do, and was refused \
                 because kernelscope had it. Its own profile may lack the GPU's work: run it \
                 without kernelscope for that.",
            );
        }
    }
}

extern "C" fn finish() {
    let Some((session, process)) = Session::current() else { return };
    process.shield(|| {
        session.look_for_rival(process);
        let has_more = session.flush(process);
        *lock(&session.flusher.is_over) = true;
        if has_more {
            session.flusher.is_forcing.store(true, Relaxed);
            session.cupti.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
            let awaited = session.flusher.awaited.load(Relaxed) as i64;
            if awaited > 0 && !lock(&session.decoder).has_dropped {
                process.notice(&format!(
                    "CUPTI gave no record for {awaited} of the launches, so they count as unfinished. \
                     That happens when the program's own profiler, such as torch.profiler, takes \
                     the records; copies and graphs from then on are missing too."
                ));
            }
        }
    });
}
