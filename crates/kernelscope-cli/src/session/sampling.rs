//! Sampling from outside the processes that run kernels on the CPU.

use kernelscope_sampler::Outside;
use kernelscope_wire::{Calibration, Event};

use super::processes::newest_pid;

pub struct Sampling {
    sampler: Outside,
    /// When its threads were last listed. While it stays, there can be no new one.
    newest_pid: Option<u32>,
}

impl Sampling {
    pub fn of(pid: u32) -> Self {
        Self { sampler: Outside::of(pid), newest_pid: None }
    }

    /// Call it before the process's own events are read: a sample must come before its kernel's end.
    pub fn drain(&mut self, calibration: &Calibration, mut sink: impl FnMut(u32, Event)) {
        let ticks_of = calibration.ticks_of();
        self.sampler.drain(|sample, code| {
            sink(
                0,
                Event::Sample {
                    at: ticks_of(sample.at_ns),
                    cpu_ms: sample.cpu_ms,
                    code: code.into(),
                },
            )
        });
        let newest = newest_pid();
        if std::mem::replace(&mut self.newest_pid, newest) != newest || newest.is_none() {
            sink(0, Event::Sampling { method: self.sampler.find_threads() });
        }
    }
}
