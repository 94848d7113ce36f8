//! Finds out what instructions threads are running, without harm to their program.
//!
//! `perf_event_open` needs no signal, and is used where it is allowed. Elsewhere a timer on a
//! thread's CPU time raises SIGURG, but only on a driver's own threads, or during a call for which
//! the thread has been checked and given a stack for the signal. The loop around each sampled
//! address is decoded later.

mod pace;

cfg_select! {
    all(target_os = "linux", target_arch = "x86_64") => {
        mod decode;
        mod driver_threads;
        mod guarded;
        mod kernel_code;
        mod outside;
        mod own_thread;
        mod perf;
        mod station;
        mod timer;

        pub use decode::Reader;
        pub use driver_threads::{DriverThreads, give_driver_thread_a_stack};
        pub use outside::Outside;
        pub use own_thread::OwnThread;
        pub use station::taken;
    }
    _ => {
        mod unsupported;

        pub use unsupported::*;
    }
}

pub use pace::Pace;

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub address: u64,
    /// By [`kernelscope_wire::monotonic_ns`].
    pub at_ns: u64,
    /// The CPU time that it stands for.
    pub cpu_ms: u32,
}

pub fn is_switched_off() -> bool {
    std::env::var_os("KERNELSCOPE_SAMPLING").is_some_and(|value| value == "0")
}
