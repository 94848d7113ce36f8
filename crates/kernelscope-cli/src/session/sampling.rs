//! Sampling from outside the processes that run kernels on the CPU.
//!
//! A sampled thread sets a timer whenever it wakes, which costs microseconds in a virtual machine.
//! So a process that launches very often is sampled only for a part of its time.

use std::time::{Duration, Instant};

use kernelscope_sampler::Outside;
use kernelscope_wire::{Calibration, Event};

use super::processes::newest_pid;

const SLICE: Duration = Duration::from_millis(20);
const MOST_LAUNCHES_PER_SECOND: f64 = 1000.0;
/// Of the slices with more launches, this many are all sampled, which gives a short run its figures.
const FIRST_SLICES: u64 = 10;
/// Later, one is sampled in so many: the first if kernels are being found, and else the second.
const SLICES_PER_SAMPLED: [u64; 2] = [4, 30];

pub struct Sampling {
    sampler: Outside,
    /// When its threads were last listed. While it stays, there can be no new one.
    newest_pid: Option<u32>,
    /// When the present slice began, and the launches until then.
    slice: (Instant, u64),
    busy_slices: u64,
    is_paused: bool,
    /// In the latest slice that was sampled.
    has_found_kernel: bool,
}

impl Sampling {
    pub fn of(pid: u32) -> Self {
        Self {
            sampler: Outside::of(pid),
            newest_pid: None,
            slice: (Instant::now(), 0),
            busy_slices: 0,
            is_paused: false,
            has_found_kernel: false,
        }
    }

    /// Call it before the process's own events are read: a sample must come before its kernel's end.
    pub fn drain(&mut self, calibration: &Calibration, mut sink: impl FnMut(u32, Event)) {
        let ticks_of = calibration.ticks_of();
        self.sampler.drain(|sample, code| {
            self.has_found_kernel = true;
            sink(
                0,
                Event::Sample {
                    at: ticks_of(sample.at_ns),
                    cpu_ms: sample.cpu_ms,
                    code: code.into(),
                },
            )
        });
    }

    /// Follows the process's threads, and the rate of its `launches`.
    pub fn adjust(&mut self, launches: u64, mut sink: impl FnMut(u32, Event)) {
        let (began, before) = self.slice;
        if began.elapsed() >= SLICE {
            self.slice = (Instant::now(), launches);
            let is_busy = (launches - before) as f64
                > MOST_LAUNCHES_PER_SECOND * began.elapsed().as_secs_f64();
            self.busy_slices += u64::from(is_busy);
            let is_due = self
                .busy_slices
                .is_multiple_of(SLICES_PER_SAMPLED[usize::from(!self.has_found_kernel)]);
            self.is_paused = is_busy && self.busy_slices > FIRST_SLICES && !is_due;
            self.has_found_kernel &= self.is_paused;
        }
        if self.is_paused {
            self.newest_pid = None;
            return self.sampler.pause();
        }
        let newest = newest_pid();
        if std::mem::replace(&mut self.newest_pid, newest) != newest || newest.is_none() {
            sink(0, Event::Sampling { method: self.sampler.find_threads() });
        }
    }
}
