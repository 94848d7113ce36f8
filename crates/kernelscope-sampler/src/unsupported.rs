//! Other systems and processors have no sampler.

use kernelscope_wire::{Clock, Code};

use crate::Sample;

pub enum Sampler {}

impl Sampler {
    pub fn new(_thread: i32, _: Clock) -> Option<Self> {
        None
    }

    pub fn resume(&self) {}

    pub fn pause(&self) {}

    pub fn next(&self) -> Option<Sample> {
        None
    }
}

#[derive(Default)]
pub struct Reader(());

impl Reader {
    pub fn code_at(&mut self, _address: u64) -> Code {
        Code::Unknown
    }
}

pub fn is_ours() -> bool {
    false
}

pub fn taken() -> u64 {
    0
}

pub fn this_thread() -> i32 {
    0
}
