//! CUDA as a source of events, through CUPTI.
//!
//! Callbacks on the program's threads report calls, launches and allocations as they happen. The
//! times come later, in buffers of activity records, and are joined to them by correlation id.

mod allocations;
mod arguments;
mod buffers;
mod calls;
mod copies;
mod cupti;
mod devices;
mod driver;
mod dump;
mod flusher;
mod issued;
mod launcher;
mod launches;
mod memory;
mod queries;
mod records;
mod sites;
mod start;

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use crate::process::Process;

pub const API: &str = "cuda";

/// One process's use of CUPTI.
pub struct Session {
    cupti: cupti::Cupti,
    queries: queries::Queries,
    entries: calls::Entries,
    devices: devices::Devices,
    allocations: allocations::Allocations,
    sites: sites::Sites,
    issued: issued::Issued,
    decoder: Mutex<records::Decoder>,
    buffers: buffers::Buffers,
    flusher: flusher::Flusher,
    /// Whether a framework hands out parts of its allocations, decided at the first launch.
    has_own_allocator: OnceLock<bool>,
    /// Rises whenever a function's handle may come to mean another.
    unloads: AtomicU64,
}

impl Session {
    fn current() -> Option<(&'static Self, &'static Process)> {
        let process = Process::if_attached()?;
        Some((process.cuda.get()?, process))
    }
}

/// Ends the use of CUPTI, because the program is about to start `profiler`. Returns the path of
/// the copy that was used.
pub fn hand_over(profiler: &str) -> Option<&'static CStr> {
    let (session, process) = Session::current()?;
    process.shield(|| session.make_way_for(profiler));
    Some(&session.cupti.path)
}

/// One thread's state.
#[derive(Default)]
pub struct Caches {
    open: Vec<calls::Open>,
    /// During the runtime's present launch.
    driver_has_refused: bool,
    /// The context of its latest call, and that context's device.
    context: Option<(u32, u32)>,
    sites: sites::Cache,
    arguments: arguments::Reader,
    latest_kernel: Option<&'static CStr>,
}
