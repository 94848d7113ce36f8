//! One small shared file for the whole run: it wakes the collector and names the clock.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use rustix::thread::futex;

use super::mapping::Mapping;
use crate::Clock;

const FILE_NAME: &str = "bell";
const WORDS: usize = 3;

const RINGS: usize = 0;
const USES_COUNTER: usize = 1;
const UNATTACHED: usize = 2;
const TRACES: usize = 3;
const SAMPLES: usize = 4;

pub struct Bell(Mapping);

impl Bell {
    pub(super) fn create(directory: &Path, clock: Clock) -> io::Result<Self> {
        // Written out, not sparse: touching a hole on a full disk would kill the program.
        fs::write(directory.join(FILE_NAME), [0; WORDS * 8])?;
        let bell = Self::open(directory)?;
        bell.cell(USES_COUNTER).store((clock == Clock::Counter).into(), Relaxed);
        Ok(bell)
    }

    pub(super) fn open(directory: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(directory.join(FILE_NAME))?;
        Mapping::new(file, WORDS).map(Self)
    }

    fn cell(&self, index: usize) -> &AtomicU32 {
        &self.0.half_words()[index]
    }

    pub(super) fn clock(&self) -> Clock {
        Clock::from(self.cell(USES_COUNTER).load(Relaxed) != 0)
    }

    /// Has the processes that start from now on send what a timeline needs.
    pub fn ask_for_trace(&self) {
        self.cell(TRACES).store(1, Relaxed);
    }

    pub(super) fn wants_trace(&self) -> bool {
        self.cell(TRACES).load(Relaxed) != 0
    }

    /// Tells the processes that they need not sample themselves.
    pub fn promise_to_sample(&self) {
        self.cell(SAMPLES).store(1, Relaxed);
    }

    pub fn will_sample(&self) -> bool {
        self.cell(SAMPLES).load(Relaxed) != 0
    }

    pub(super) fn count_unattached(&self) {
        self.cell(UNATTACHED).fetch_add(1, Relaxed);
    }

    /// How many processes found the collector but could not hand it a segment.
    pub fn unattached(&self) -> u32 {
        self.cell(UNATTACHED).load(Relaxed)
    }

    pub fn ring(&self) {
        self.cell(RINGS).fetch_add(1, Release);
        // The collector also wakes by itself, so a refusal only delays it.
        let _ = futex::wake(self.cell(RINGS), futex::Flags::empty(), 1);
    }

    pub fn rings(&self) -> u32 {
        self.cell(RINGS).load(Acquire)
    }

    /// Sleeps until the bell has rung again since `rings` was read, or for `limit`.
    pub fn wait(&self, rings: u32, limit: Duration) {
        let limit = futex::Timespec::try_from(limit).ok();
        // Every outcome means the same: look again.
        let _ = futex::wait(self.cell(RINGS), futex::Flags::empty(), rings, limit.as_ref());
    }
}
