//! Other systems and processors have no sampler.

use kernelscope_wire::{Code, Sampling};

use crate::{Pace, Sample};

pub enum OwnThread {}

impl OwnThread {
    pub fn new() -> Result<Self, Sampling> {
        Err(Sampling::Unsupported)
    }

    pub fn with_timer() -> Result<Self, Sampling> {
        Self::new()
    }

    pub fn method(&self) -> Sampling {
        match *self {}
    }

    pub fn is_inherited(&self) -> bool {
        match *self {}
    }

    pub fn enter(&self, _: &Pace) {}

    pub fn leave(&self, _: &Pace) {}

    pub fn next(&self) -> Option<Sample> {
        None
    }
}

pub struct Outside(());

impl Outside {
    pub fn is_possible() -> bool {
        false
    }

    pub fn of(_pid: u32) -> Self {
        Self(())
    }

    pub fn find_threads(&mut self) -> Sampling {
        Sampling::Unsupported
    }

    pub fn pause(&mut self) {}

    pub fn drain(&mut self, _: impl FnMut(Sample, Code)) {}
}

#[derive(Default)]
pub struct DriverThreads(());

impl DriverThreads {
    pub fn find_threads(&mut self) {}

    pub fn check_signal(&mut self) {}

    pub fn drain(&mut self, _: impl FnMut(Sample, Code)) {}
}

pub struct Reader(());

impl Reader {
    pub fn of(_pid: u32) -> Self {
        Self(())
    }

    pub fn code_at(&mut self, _address: u64) -> Option<Code> {
        None
    }
}

pub fn give_driver_thread_a_stack() {}

pub fn taken() -> u64 {
    0
}
