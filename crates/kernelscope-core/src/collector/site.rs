//! The launches of one variant of a kernel, in one process.

use super::devices::DeviceIndex;
use super::memory::KernelIndex;
use super::samples::DeviceClock;
use crate::Distribution;
use crate::profile::{
    FirstExecution, KernelTotals, Run, UsageBasis, VariantKey, VariantTotals, Variants, Window,
};

pub struct Site {
    pub device: DeviceIndex,
    pub kernel: KernelIndex,
    /// Only on a CPU device, whose kernels are sampled.
    pub clock: Option<Box<DeviceClock>>,
    pub library: Option<String>,
    pub values_differ: bool,
    key: VariantKey,
    accepted: Occurrences,
    refused: Occurrences,
    sampled: Occurrences,
    failed: u64,
    untimed: u64,
    /// Kept out of `steady`, because it often holds a compile.
    first: Option<Execution>,
    steady: Distribution,
    queue_wait: Distribution,
    memory: Distribution,
    process_memory: Distribution,
}

#[derive(Clone, Copy)]
struct Execution {
    start_ns: u64,
    duration_ns: Option<u64>,
    queue_wait_ns: Option<u64>,
}

#[derive(Clone, Copy)]
struct Occurrences {
    count: u64,
    first_ns: u64,
    last_ns: u64,
}

impl Occurrences {
    const NONE: Self = Self { count: 0, first_ns: u64::MAX, last_ns: 0 };

    #[inline]
    fn note(&mut self, at_ns: u64) {
        self.count += 1;
        self.first_ns = self.first_ns.min(at_ns);
        self.last_ns = self.last_ns.max(at_ns);
    }

    fn window(&self, run: &Run) -> Option<Window> {
        let window =
            || Window { first: run.time_at(self.first_ns), last: run.time_at(self.last_ns) };
        (self.count > 0).then(window)
    }
}

impl Site {
    pub fn new(device: DeviceIndex, is_cpu: bool, kernel: KernelIndex, key: VariantKey) -> Self {
        Self {
            device,
            kernel,
            clock: is_cpu.then(Box::default),
            library: None,
            values_differ: false,
            key,
            accepted: Occurrences::NONE,
            refused: Occurrences::NONE,
            sampled: Occurrences::NONE,
            failed: 0,
            untimed: 0,

            first: None,
            steady: Distribution::default(),
            queue_wait: Distribution::default(),
            memory: Distribution::default(),
            process_memory: Distribution::default(),
        }
    }

    #[inline]
    pub fn launch(&mut self, at_ns: u64, bytes: Option<u64>) {
        self.accepted.note(at_ns);
        if let Some(clock) = &mut self.clock {
            clock.launch(at_ns);
        }
        if let Some(bytes) = bytes {
            self.sampled.note(at_ns);
            self.memory.record(bytes);
        }
    }

    #[inline]
    pub fn launch_blind(&mut self, at_ns: u64, process_bytes: u64) {
        self.launch(at_ns, None);
        self.sampled.note(at_ns);
        self.process_memory.record(process_bytes);
    }

    /// A site without a size gathers launches that differ in what they use.
    pub fn key_if_sized(&mut self) -> Option<&mut VariantKey> {
        (!self.key.global.is_empty()).then_some(&mut self.key)
    }

    pub fn refuse(&mut self, at_ns: u64) {
        self.refused.note(at_ns);
    }

    /// Those that were accepted and have not ended.
    pub fn unfinished(&self) -> u64 {
        let first = self.first.and_then(|first| first.duration_ns).map_or(0, |_| 1);
        self.accepted.count.saturating_sub(first + self.steady.count() + self.untimed + self.failed)
    }

    pub fn forget(&mut self) {
        let fresh = Self::new(self.device, self.clock.is_some(), self.kernel, self.key.clone());
        *self = Self { library: self.library.take(), values_differ: self.values_differ, ..fresh };
    }

    pub fn fail(&mut self) {
        self.failed += 1;
        self.clock.iter_mut().for_each(|clock| clock.end(0));
    }

    #[inline]
    pub fn complete(&mut self, queued_ns: u64, start_ns: u64, duration_ns: Option<u64>) {
        self.clock.iter_mut().for_each(|clock| clock.end(queued_ns));
        let timed = duration_ns.is_some();
        self.untimed += u64::from(!timed);
        let queue_wait_ns = start_ns.checked_sub(queued_ns).filter(|_| timed && queued_ns > 0);
        if let Some(wait_ns) = queue_wait_ns {
            self.queue_wait.record(wait_ns);
        }
        let mut later = Execution { start_ns, duration_ns, queue_wait_ns };
        let Some(first) = &mut self.first else { return self.first = Some(later) };
        // Queues report their commands at different times.
        if timed && start_ns < first.start_ns && first.duration_ns.is_some() {
            std::mem::swap(first, &mut later);
        }
        if let Some(duration_ns) = later.duration_ns {
            self.steady.record(duration_ns);
        }
    }

    pub fn launches(&self) -> u64 {
        self.accepted.count + self.refused.count
    }

    pub fn totals(&self, run: &Run, memory_is_known: bool) -> KernelTotals {
        let warm_ups = self.first.and_then(|first| first.duration_ns).into_iter().collect();
        let work_may_differ = self.values_differ || self.process_memory.count() > 0;
        let variant = VariantTotals { warm_ups, steady: self.steady.clone(), work_may_differ };
        let accepted = self.accepted.window(run);
        let mut launched = self.refused.window(run);
        crate::Merge::merge_from(&mut launched, &accepted);
        KernelTotals {
            failed: self.failed + self.refused.count,
            unfinished: self.unfinished(),
            untimed: self.untimed,
            launched,
            first: self.first.zip(accepted).map(|(first, accepted)| FirstExecution {
                launched_at: accepted.first,
                duration_ns: first.duration_ns,
                queue_wait_ns: first.queue_wait_ns,
            }),
            queue_wait: self.queue_wait.clone(),
            memory: if memory_is_known { self.memory.clone() } else { Distribution::default() },
            process_memory: self.process_memory.clone(),
            memory_sampled: self.sampled.window(run).filter(|_| memory_is_known),
            memory_basis: UsageBasis::Arguments,
            variants: Variants(accepted.map(|_| (self.key.clone(), variant)).into_iter().collect()),
            library: self.library.clone(),
            ..KernelTotals::default()
        }
    }
}
