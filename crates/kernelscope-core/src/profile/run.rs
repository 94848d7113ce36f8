//! The circumstances of a run, and what it lost.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::merge::merge_fields;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<String>,
    pub host: String,
    pub rank: Option<u32>,
    pub tags: BTreeMap<String, String>,
    pub started_at: Timestamp,
    pub duration_ns: u64,
    /// How long the program had run by `started_at`.
    pub delay_ns: u64,
    /// The program went on after the part that was recorded.
    pub went_on: bool,
    /// `None` if the program was still running when the profile was written.
    pub ending: Option<Ending>,
    /// The first of the processes that were measured.
    pub processes: Vec<Process>,
    pub process_count: u64,
    /// Those that went on after the program ended, or could not be measured at all.
    pub processes_missed: u64,
    /// Set in the profiles that `kernelscope run` saves while the program runs.
    #[serde(default)]
    pub recorder: Option<Recorder>,
}

/// The pids of a `kernelscope run`: the process that the shell started, and the one that saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recorder {
    pub front: u32,
    pub collector: u32,
}

impl Run {
    /// The moment `ns` after the start.
    pub fn time_at(&self, ns: u64) -> Timestamp {
        let offset = std::time::Duration::from_nanos(ns);
        self.started_at.checked_add(offset).unwrap_or(Timestamp::MAX)
    }

    /// Whether both describe one run, perhaps at different moments of it.
    pub fn identity(&self) -> (String, Timestamp, Option<u32>) {
        (self.host.clone(), self.started_at, self.rank)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    /// Kernel launches, refused ones too.
    pub launches: u64,
}

/// What is missing from the figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lost {
    /// Commands whose end was never seen.
    pub unfinished: u64,
    /// Commands that finished without usable timestamps.
    pub invalid_timestamps: u64,
    /// Events that never reached the collector.
    pub dropped: u64,
    /// Names and programs beyond the limit, which were counted together.
    pub names_over_limit: u64,
}

merge_fields!(
    Lost: invalid_timestamps, dropped, names_over_limit;
    levels: unfinished
);
