//! One profiled run: the probe goes in, the program runs, and its events become a profile.
//!
//! Three threads keep out of each other's way. The main one waits for signals and for the program,
//! one collects, and one saves, so that a slow disk cannot make the collector fall behind.

mod child;
mod collecting;
mod descendants;
mod destination;
mod explanation;
mod front;
mod injection;
pub mod live;
pub mod processes;
pub mod rank;
mod sampling;
mod signals;
mod witness;

use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Release};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kernelscope_core::Profile;
use kernelscope_core::profile::{Recorder, Run};
use kernelscope_sampler::Outside;
use kernelscope_wire::transport::Listener;
use kernelscope_wire::{Calibration, Clock};

use collecting::Collecting;
pub use collecting::Plan;
use descendants::Descendants;
pub use destination::Destination;
pub use front::{Front, end_as};
use injection::Injection;
use live::Live;
pub use witness::Witness;

/// The exit status for a failure of kernelscope's own.
pub const CANNOT_START: u8 = 125;

pub struct Session {
    /// What is known of the run beforehand.
    pub run: Run,
    pub plan: Plan,
    pub metrics: Option<TcpListener>,
    injection: Injection,
    listener: Listener,
    clock: Clock,
}

/// The program could not be started.
pub struct StartError(pub io::Error);

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

impl Session {
    pub fn new() -> Result<Self> {
        let injection = Injection::unpack()?;
        let clock = Clock::best();
        let listener = Listener::bind(injection.directory(), clock).with_context(|| {
            let directory = injection.directory().display();
            format!("cannot listen in {directory}; mount /proc, or set TMPDIR to a local folder")
        })?;

        let run = Run {
            host: host(),
            rank: rank::global(),
            started_at: Timestamp::now(),
            ..Run::default()
        };
        Ok(Self { run, plan: Plan::default(), metrics: None, injection, listener, clock })
    }

    /// Runs `program` to its end. `save` gets the profile so far, from time to time.
    pub fn profile(
        self,
        mut program: Command,
        front: Option<Front>,
        save: impl FnMut(Arc<Profile>) + Send,
    ) -> Result<Profile, StartError> {
        let mut notices = self.injection.apply(&mut program);
        let recorder = front.map(|front| Recorder {
            front: front.0.as_raw_pid() as u32,
            collector: std::process::id(),
        });
        let run = Run { started_at: Timestamp::now(), recorder, ..self.run };
        let bell = self.listener.bell();
        self.plan.trace_bytes.inspect(|_| bell.ask_for_trace());
        if Outside::is_possible() {
            bell.promise_to_sample();
        }
        let calibration = Calibration::start(self.clock);
        let mut child =
            child::spawn(&mut program, self.injection.directory(), front).map_err(StartError)?;

        let live = Arc::new(Live::default());
        // `top` says so itself if it finds nothing to watch.
        let _ = Arc::clone(&live).serve_top(self.injection.directory());
        if let Some(Err(error)) =
            self.metrics.map(|listener| Arc::clone(&live).serve_metrics(listener))
        {
            notices.push(format!("The metrics could not be served: {error}."));
        }

        let descendants =
            Descendants::of(child.pid.as_raw_pid() as u32, self.injection.directory());
        let collecting = Collecting::new(run, self.plan, self.listener, calibration, descendants);
        let has_ended = AtomicBool::new(false);
        let (snapshots, to_save) = mpsc::sync_channel(1);
        let mut profile = thread::scope(|scope| {
            scope.spawn(|| to_save.into_iter().for_each(save));
            let collector = scope.spawn(|| collecting.until(&has_ended, &live, snapshots));
            let ending = child.wait();
            has_ended.store(true, Release);
            bell.ring();
            let mut profile =
                collector.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (profile.runs[0].ending, profile.runs[0].recorder) = (ending, None);
            profile
        });
        profile.notices.extend(explanation::if_empty(&profile, program.get_program()));
        profile.notices.extend(notices);
        // Before the witness would, so that the two do not get in each other's way.
        drop(self.injection);
        Ok(profile)
    }
}
