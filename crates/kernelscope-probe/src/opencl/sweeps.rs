//! Reporting commands before the program can act on their end, on whichever queues that takes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::callbacks;
use super::driver::Driver;
use super::ffi::Handle;
use super::pending::{Output, Reach};
use super::polling::Polling;
use super::queue::Queue;
use super::registry::Tracked;
use crate::process::{Process, spawn_deaf};
use crate::recorder::{Recorder, Thread};

/// The last poll can be stuck if the program exits from a signal handler, inside the driver.
const LONGEST_POLL_AT_EXIT: Duration = Duration::from_millis(500);
/// A sweep that only narrows what a kill could lose is left out beyond this many busy queues.
const FEW_QUEUES: usize = 64;

/// Runs `poll`, and then reports what the commands that it found had waited for.
#[inline(always)]
pub fn with_dependencies<R>(
    process: &Process,
    mut output: Output,
    poll: impl FnOnce(&mut Output) -> R,
) -> R {
    let result = poll(&mut output);
    while let Some((event, queue)) = output.dependencies.pop() {
        if let Some(queue) = process.opencl.queues.get(queue) {
            queue.pending.report(Reach::Dependency(event), &mut output);
            queue.report_unknown_dependencies(process, &mut output);
        }
    }
    result
}

impl Queue {
    /// A callback that rusticl runs late is told that its command succeeded, whatever happened.
    pub fn through(&self, event: Handle, status: Option<i32>) -> Reach {
        Reach::Through(event, status.filter(|_| self.device.polling == Polling::Status))
    }

    /// Reports what the program has just learnt to have ended, and all that this implies.
    #[inline]
    pub fn report_ended(&self, reach: Reach, process: &Process, output: Output) {
        with_dependencies(process, output, |output| {
            self.pending.report(reach, output);
            self.report_unknown_dependencies(process, output);
        });
        if let Some(cached) = &process.opencl.cached {
            cached.exit.after_wait(process);
        }
    }

    #[inline]
    fn report_unknown_dependencies(&self, process: &Process, output: &mut Output) {
        let busy = &process.opencl.queues.busy;
        if self.has_unknown_dependencies.load(Relaxed) && busy.len() <= FEW_QUEUES {
            busy.visit(|queue| queue.pending.report(Reach::All, output));
        }
    }
}

impl Recorder {
    pub fn poll<R>(&mut self, poll: impl FnOnce(&mut Output) -> R) -> R {
        with_dependencies(
            self.process,
            Output::new(&mut self.stream, self.opencl.is_in_callback),
            poll,
        )
    }

    /// Reports `event`, which has ended, and what came before it.
    pub fn event_ended(&mut self, driver: &'static Driver, event: Handle, status: Option<i32>) {
        let output = Output::new(&mut self.stream, self.opencl.is_in_callback);
        if let Some(queue) = self.opencl.queues.of_event(event, driver, self.process) {
            queue.report_ended(queue.through(event, status), self.process, output);
        }
    }

    /// Reports what has ended on every queue.
    pub fn sweep(&mut self, reach: Reach) {
        let busy = &self.process.opencl.queues.busy;
        self.poll(|output| busy.visit(|queue| queue.pending.report(reach, output)));
    }

    /// It keeps memory bounded in a program that never asks, or that makes queue after queue.
    pub fn sweep_in_passing(&mut self) {
        self.sweep(Reach::InPassing);
        self.process.opencl.queues.unwatched.prune(Tracked::is_released);
    }

    pub fn sweep_if_few(&mut self) {
        if self.process.opencl.queues.busy.len() <= FEW_QUEUES {
            self.sweep(Reach::Oldest);
        }
    }

    /// Reports a queue's commands as they end. Their events keep other objects alive, and the
    /// program may be waiting for one of those to go, without making any further call.
    pub fn watch(&mut self, queue: &Arc<Tracked<Queue>>) -> bool {
        self.poll(|output| {
            queue.pending.watch_all(output, |event| callbacks::report_when_ended(queue, event))
        })
    }

    /// On the drivers whose events keep buffers alive.
    pub fn watch_all_queues(&mut self) {
        let unwatched = &self.process.opencl.queues.unwatched;
        unwatched.visit(|queue| queue.device.polling != Polling::Status || self.watch(queue));
    }
}

/// Reports what has ended without the program having asked. It does not wait for the rest.
pub extern "C" fn report_at_exit() {
    let Some(process) = Process::if_attached() else { return };
    process.shield(|| {
        if process.opencl.queues.busy.try_is_empty() == Some(true) {
            return;
        }
        let (sender, swept) = std::sync::mpsc::channel();
        let sweep = move || {
            Thread::current().and_then(|thread| thread.note(|recorder| recorder.sweep(Reach::All)));
            let _ = sender.send(());
        };
        let Ok(sweeper) = spawn_deaf(sweep) else { return };
        match swept.recv_timeout(LONGEST_POLL_AT_EXIT) {
            // A leak checker would report a thread that is still ending.
            Ok(()) => _ = sweeper.join(),
            Err(_) => Driver::all().iter().for_each(Driver::mark_unloaded),
        }
    });
}
