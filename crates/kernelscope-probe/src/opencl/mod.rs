//! OpenCL as a source of events.
//!
//! `entry` gets the probe between the program and its drivers, `door` turns C calls into Rust
//! ones, and `hooks` says what each entry point means. The other modules keep what must be known
//! about the program's objects.

mod builds;
mod cached;
mod call;
mod callbacks;
mod command;
mod device;
mod door;
mod driver;
mod enqueue;
mod entry;
mod ffi;
mod hooks;
mod in_flight;
mod kernel;
mod memory;
mod pending;
mod polling;
mod queue;
mod queue_set;
mod registry;
mod sampling;
mod sweeps;

use std::sync::Mutex;

use foldhash::HashMap;

use ffi::Handle;
use registry::{Cache, Registry};

pub const API: &str = "opencl";

/// What is known about the objects of one process.
#[derive(Default)]
pub struct Objects {
    call_names: call::Names,
    cached: Option<cached::Cached>,
    devices: device::Devices,
    contexts: Registry<()>,
    queues: queue::Queues,
    programs: Registry<builds::Program>,
    /// Those whose inputs could not be established.
    doubtful_builds: crate::process::Ids,
    kernels: Registry<kernel::Kernel>,
    families: kernel::Families,
    memory: memory::Memory,
    sampling: sampling::Sampling,
    /// The queues that each was recorded for.
    command_buffers: Mutex<HashMap<Handle, Vec<Handle>>>,
}

impl Objects {
    pub fn new() -> Self {
        Self { cached: cached::Cached::if_asked_for(), ..Self::default() }
    }

    /// For each thread, as the probe first meets it.
    pub fn meet_thread(&self) {
        if let Some(cached) = &self.cached {
            cached.exit.meet_thread();
            // Its figures go there. Setting it up takes a moment, which a build should not pay.
            kernelscope_scopes::Store::global();
        }
    }
}

/// One thread's shortcuts into [`Objects`], which let a launch take no shared lock.
#[derive(Default)]
pub struct Caches {
    queues: Cache<queue::Queue, pending::Lane>,
    kernels: Cache<kernel::Kernel, Option<kernel::LastSite>>,
    memory_keys: Vec<u64>,
    /// Since its last sweep of all queues.
    commands: usize,
    is_in_callback: bool,
    launcher: sampling::Launcher,
}
