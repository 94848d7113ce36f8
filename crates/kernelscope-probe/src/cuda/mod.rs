//! CUDA as a source of events, through CUPTI.
//!
//! Callbacks on the program's threads report calls, launches and allocations as they happen. The
//! times come later, in buffers of activity records, and are joined to them by correlation id.

mod allocations;
mod arguments;
mod buffers;
mod calls;
mod cupti;
mod devices;
mod driver;
mod issued;
mod launches;
mod memory;
mod records;
mod sites;
mod start;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use crate::process::Process;

pub const API: &str = "cuda";

/// One process's use of CUPTI.
pub struct Session {
    cupti: cupti::Cupti,
    driver: driver::Driver,
    entries: calls::Entries,
    devices: devices::Devices,
    allocations: allocations::Allocations,
    sites: sites::Sites,
    issued: issued::Issued,
    decoder: Mutex<records::Decoder>,
    flusher: buffers::Flusher,
    /// Whether a framework hands out parts of its allocations, decided at the first launch.
    has_own_allocator: OnceLock<bool>,
    /// Rises whenever a function's handle may come to mean another.
    unloads: AtomicU64,
    has_captured: AtomicBool,
}

impl Session {
    fn current() -> Option<(&'static Self, &'static Process)> {
        let process = Process::if_attached()?;
        Some((process.cuda.get()?, process))
    }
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
    latest_kernel: Option<&'static std::ffi::CStr>,
}
