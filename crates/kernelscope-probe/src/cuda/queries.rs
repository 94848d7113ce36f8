//! A thread that asks CUDA's driver on behalf of CUPTI's callbacks, in which NVIDIA supports no
//! CUDA call. A callback waits for the answer, so that the handles in the question stay valid.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use super::driver::Driver;
use crate::process::{Process, spawn_deaf};

/// The driver may hold a lock around the callback that the answer needs.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

type Query = Box<dyn FnOnce(&Driver) + Send>;

pub struct Queries {
    sender: Sender<Query>,
    has_timed_out: AtomicBool,
}

impl Queries {
    pub fn start(process: &'static Process) -> std::io::Result<Self> {
        let (driver, (sender, queries)) = (Driver::loaded(), mpsc::channel::<Query>());
        spawn_deaf(move || _ = process.shield(|| queries.iter().for_each(|query| query(&driver))))?;
        Ok(Self { sender, has_timed_out: false.into() })
    }

    /// After one answer has not come in time, nothing more is asked.
    pub fn ask<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Driver) -> T + Send + 'static,
    ) -> Option<T> {
        (!self.has_timed_out.load(Relaxed)).then_some(())?;
        let (sender, answer) = mpsc::channel();
        self.sender.send(Box::new(move |driver| _ = sender.send(query(driver)))).ok()?;
        answer
            .recv_timeout(LONGEST_WAIT)
            .inspect_err(|_| self.has_timed_out.store(true, Relaxed))
            .ok()
    }
}
