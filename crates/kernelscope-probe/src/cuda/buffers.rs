//! The buffers that CUPTI fills with activity records.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::Session;
use crate::lock;
use crate::recorder::Thread;

/// About a thousand kernels. It is small because CUPTI keeps a buffer while any record in it is
/// incomplete, which on a busy GPU is until it is full.
const BUFFER_WORDS: usize = 1 << 15;
const MAX_SPARE_BUFFERS: usize = 8;

#[derive(Default)]
pub struct Buffers {
    spare: Mutex<Vec<Box<[u64]>>>,
    /// By address.
    with_cupti: Mutex<HashMap<usize, Box<[u64]>>>,
    /// How many CUPTI has handed back.
    pub completed: AtomicU64,
}

impl Buffers {
    pub fn any_with_cupti(&self) -> bool {
        !lock(&self.with_cupti).is_empty()
    }
}

/// It always gives one, also in a forked child: CUPTI before 12.9 can crash without.
pub extern "C" fn on_request(address: &mut usize, bytes: &mut usize, most_records: &mut usize) {
    let buffers = Session::current().map(|(session, _)| &session.buffers);
    let spare = buffers.and_then(|buffers| lock(&buffers.spare).pop());
    let mut buffer = spare.unwrap_or_else(|| vec![0; BUFFER_WORDS].into());
    (*address, *bytes, *most_records) = (buffer.as_mut_ptr() as usize, 8 * BUFFER_WORDS, 0);
    match buffers {
        Some(buffers) => _ = lock(&buffers.with_cupti).insert(*address, buffer),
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
    let buffers = &session.buffers;
    // A buffer that is not listed is another profiler's.
    let Some(buffer) = lock(&buffers.with_cupti).remove(&address) else { return };
    Thread::current().and_then(|thread| {
        thread.note(|recorder| {
            let records = bytemuck::cast_slice(&buffer).get(..valid).unwrap_or_default();
            let dropped = session.cupti.dropped(context, stream);
            lock(&session.decoder).decode(records, dropped, session, recorder);
        })
    });
    buffers.completed.fetch_add(1, Relaxed);
    let mut spare = lock(&buffers.spare);
    if spare.len() < MAX_SPARE_BUFFERS {
        spare.push(buffer);
    }
}
