//! Starting the program as a shell would, passing signals on to it, and waiting for its end.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use kernelscope_core::profile::Ending;
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, WaitStatus, getpid, wait};

use super::signals::{self, Received, STOPS, Signals};
use super::{Front, Witness};

/// `pkill` and service managers signal the front and the collector within this time.
const LONGEST_BETWEEN_COPIES: Duration = Duration::from_millis(200);

pub struct Child {
    pub pid: Pid,
    watched: Signals,
    witness: Option<Witness>,
    front: Option<Front>,
    latest: Option<(Received, Instant)>,
    is_stopped: bool,
}

/// Call it before starting any thread.
pub fn spawn(program: &mut Command, session: &Path, front: Option<Front>) -> io::Result<Child> {
    signals::restore_in(program)?;
    let watched = Signals::watch();
    // First, so that it is there for any signal that the program gets.
    let witness = Witness::start(session).ok();
    let pid = Pid::from_child(&program.spawn()?);
    front.inspect(|front| front.leave());
    Ok(Child { pid, watched, witness, front, latest: None, is_stopped: false })
}

pub fn ending_of(status: WaitStatus) -> Option<Ending> {
    status.exit_status().map(Ending::Exit).or(status.terminating_signal().map(Ending::Signal))
}

impl Child {
    /// `None` only if the system has lost track of it.
    pub fn wait(&mut self) -> Option<Ending> {
        loop {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    self.show_to_shell(status);
                    if let Some(ending) = ending_of(status) {
                        return Some(ending);
                    }
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => {
                    _ = self
                        .watched
                        .next(Duration::from_secs(3600))
                        .map(|signal| self.pass_on(signal))
                }
                Err(_) => return None,
            }
        }
    }

    /// The shell takes the front for the program, so that stops with it, and else goes on.
    fn show_to_shell(&mut self, status: WaitStatus) {
        self.is_stopped = status.stopped();
        let signal = if self.is_stopped { libc::SIGSTOP } else { libc::SIGCONT };
        match self.front {
            Some(front) => _ = front.is_alive().then(|| signals::send(front.0, signal)),
            None => signals::send(getpid(), signal),
        }
        self.witness.as_ref().filter(|_| status.continued()).inspect(|witness| witness.wake());
    }

    fn pass_on(&mut self, received: Received) {
        // What the kernel itself sends here is about this process, or went to the whole group.
        if received.signal == libc::SIGCHLD || [0, getpid().as_raw_pid()].contains(&received.sender)
        {
            return;
        }
        let front = self.front.map(|front| front.0.as_raw_pid());
        let first_sender = received.first_sender.filter(|_| Some(received.sender) == front);
        let sender = first_sender.unwrap_or(received.sender);
        let received = Received { sender, first_sender, ..received };
        let is_copy = |(earlier, at): &(Received, Instant)| {
            (earlier.signal, earlier.sender) == (received.signal, sender)
                && earlier.first_sender != first_sender
                && at.elapsed() < LONGEST_BETWEEN_COPIES
        };
        if self.latest.take().as_ref().is_some_and(is_copy) {
            return;
        }
        self.latest = Some((received, Instant::now()));
        let is_terminals_stop = sender == 0 && STOPS.contains(&received.signal);
        let is_needed = self.is_stopped && received.signal == libc::SIGCONT;
        let has_it = is_terminals_stop
            || !is_needed
                && self.witness.as_mut().is_some_and(|witness| {
                    witness.shows_that_it_reached(self.pid, received.signal)
                });
        if !has_it && sender != self.pid.as_raw_pid() {
            signals::send(self.pid, received.signal);
        }
    }
}
