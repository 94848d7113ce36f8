//! One profiled run: the probe goes in, the program runs, and its events become a profile.
//!
//! Three threads keep out of each other's way. The main one waits for signals and for the program,
//! one collects, and one saves, so that a slow disk cannot make the collector fall behind.

mod child;
mod collecting;
mod destination;
mod explanation;
mod injection;
mod witness;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Release};
use std::sync::mpsc;
use std::{env, io, thread};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kernelscope_core::Profile;
use kernelscope_core::profile::Run;
use kernelscope_wire::transport::Listener;
use kernelscope_wire::{Calibration, Clock};

use collecting::Collecting;
pub use destination::Destination;
use injection::Injection;
pub use witness::Witness;

pub struct Session {
    /// What is known of the run beforehand.
    pub run: Run,
    injection: Injection,
    listener: Listener,
    clock: Clock,
}

/// The program could not be started.
pub struct StartError(pub io::Error);

impl Session {
    pub fn new() -> Result<Self> {
        let injection = Injection::unpack()?;
        let clock = Clock::best();
        let listener = Listener::bind(injection.directory(), clock).with_context(|| {
            let directory = injection.directory().display();
            format!("cannot listen in {directory}; mount /proc, or set TMPDIR to a local folder")
        })?;
        let host = rustix::system::uname().nodename().to_string_lossy().into();
        let run = Run { host, rank: rank(), started_at: Timestamp::now(), ..Run::default() };
        Ok(Self { run, injection, listener, clock })
    }

    /// Runs `program` to its end. `save` gets the profile so far, from time to time.
    pub fn profile(
        self,
        mut program: Command,
        save: impl FnMut(Profile) + Send,
    ) -> Result<Profile, StartError> {
        let notices = self.injection.apply(&mut program);
        let run = Run { started_at: Timestamp::now(), ..self.run };
        let calibration = Calibration::start(self.clock);
        let child = child::spawn(&mut program).map_err(StartError)?;

        let bell = self.listener.bell();
        let collecting = Collecting::new(run, self.listener, calibration);
        let has_ended = AtomicBool::new(false);
        let (snapshots, to_save) = mpsc::sync_channel(1);
        let mut profile = thread::scope(|scope| {
            scope.spawn(|| to_save.into_iter().for_each(save));
            let collector = scope.spawn(|| collecting.until(&has_ended, snapshots));
            let ending = child.wait();
            has_ended.store(true, Release);
            bell.ring();
            let mut profile =
                collector.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            profile.runs[0].ending = ending;
            profile
        });
        profile.notices.extend(explanation::if_empty(&profile, program.get_program()));
        profile.notices.extend(notices);
        Ok(profile)
    }
}

/// The rank that a cluster's launcher gave this process, if it started more than one.
fn rank() -> Option<u32> {
    let number = |name| env::var(name).ok()?.parse::<u32>().ok();
    let launchers = [
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ];
    launchers.into_iter().find_map(|(rank, size)| number(rank).filter(|_| number(size) > Some(1)))
}
