//! Finds out what instructions threads are running, with no privilege and no `perf_event_open`.
//!
//! A timer on a thread's own CPU time raises SIGURG in it, and the handler notes the address.
//! Later, outside the handler, the loop around that address is decoded.

cfg_select! {
    all(target_os = "linux", target_arch = "x86_64") => {
        mod decode;
        mod station;
        mod timer;

        pub use decode::Reader;
        pub use station::taken;
        pub use timer::{Sampler, is_ours, this_thread};
    }
    _ => {
        mod unsupported;

        pub use unsupported::*;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub address: u64,
    /// In the ticks of the sampler's clock.
    pub at: u64,
    /// The CPU time that it stands for.
    pub cpu_ms: u32,
}
