//! Sampling the kernels of another process, which runs nothing for it.

use std::collections::BTreeMap;

use kernelscope_wire::{Code, Sampling};

use crate::driver_threads::threads_of;
use crate::kernel_code::KernelCode;
use crate::perf::{self, Ring};
use crate::{Sample, is_switched_off};

const MAX_THREADS: usize = 1024;

pub struct Outside {
    pid: u32,
    /// `None` for a thread that was refused.
    rings: BTreeMap<i32, Option<Ring>>,
    code: KernelCode,
}

impl Outside {
    pub fn is_possible() -> bool {
        !is_switched_off() && perf::is_allowed()
    }

    pub fn of(pid: u32) -> Self {
        Self { pid, rings: BTreeMap::new(), code: KernelCode::of(pid) }
    }

    /// Follows the process's threads as they come and go.
    pub fn find_threads(&mut self) -> Sampling {
        let alive = threads_of(self.pid);
        self.rings.retain(|thread, _| alive.contains(thread));
        // The newest first, in case there are more than can be sampled.
        for thread in alive.into_iter().rev().take(MAX_THREADS) {
            self.rings.entry(thread).or_insert_with(|| Ring::open(thread, 2));
        }
        if self.rings.values().any(Option::is_some) {
            Sampling::PerfEvents
        } else {
            Sampling::Refused
        }
    }

    /// Until the next [`Self::find_threads`].
    pub fn pause(&mut self) {
        self.rings.clear();
    }

    /// Hands `take` the new samples that lie in a kernel.
    pub fn drain(&mut self, take: impl FnMut(Sample, Code)) {
        let samples =
            self.rings.values().flatten().flat_map(|ring| std::iter::from_fn(|| ring.next()));
        self.code.judge(samples, take);
    }
}
