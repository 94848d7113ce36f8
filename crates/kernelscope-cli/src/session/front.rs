//! The two processes of `kernelscope run`.
//!
//! The one that the shell started is the front. It stays in the shell's process group with the
//! program, relays its signals and ends as the program does. Its child is the collector, which is
//! the program's parent and leaves the group, so that killing the group loses nothing.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use kernelscope_core::profile::Ending;
use rustix::io::{FdFlags, fcntl_getfd};
use rustix::process::{Pid, WaitOptions, getpid, getppid, setsid, wait};

use super::child::ending_of;
use super::signals::{self, Signals};

/// The front, as the collector knows it.
#[derive(Clone, Copy)]
pub struct Front(pub Pid);

impl Front {
    /// Returns in the collector alone. Call it before starting any thread.
    pub fn split_off() -> io::Result<Self> {
        let (watched, front) = (Signals::watch(), getpid());
        // SAFETY: there is one thread, so the child may go on as the parent would have.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            child => Pid::from_raw(child)
                .map_or(Ok(Self(front)), |collector| stand_in(collector, &watched)),
        }
    }

    pub fn is_alive(self) -> bool {
        getppid() == Some(self.0)
    }

    /// For when the program has started, and has inherited what the collector now gives up.
    pub fn leave(self) {
        let _ = setsid();
        close_inherited();
    }
}

fn stand_in(collector: Pid, watched: &Signals) -> ! {
    close_inherited();
    loop {
        // Any child: a container's first process inherits the orphans.
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == collector => end_as(ending_of(status)),
            Ok(Some(_)) => {}
            Ok(None) => {
                // The collector's SIGCHLD and SIGCONT are for this process.
                let received = watched.next(Duration::from_secs(3600)).filter(|received| {
                    received.signal != libc::SIGCHLD && received.sender != collector.as_raw_pid()
                });
                received.inspect(|received| signals::relay(collector, *received));
            }
            Err(_) => end_as(None),
        }
    }
}

/// Ends this process as the program ended. A shell stops its loop only for a death by signal.
pub fn end_as(ending: Option<Ending>) -> ! {
    std::process::exit(match ending {
        Some(Ending::Exit(code)) => code,
        Some(Ending::Signal(signal)) => {
            signals::die_of(signal);
            128 + signal
        }
        None => super::CANNOT_START.into(),
    })
}

/// Closes all that came from the shell but stderr, so that a pipe ends when the program closes it.
fn close_inherited() {
    close_inherited_above_stderr();
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdin(&null).and(rustix::stdio::dup2_stdout(&null));
    }
}

pub(super) fn close_inherited_above_stderr() {
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for number in open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()) {
        // SAFETY: it was just listed, and there is no other thread to close it.
        let flags = fcntl_getfd(unsafe { BorrowedFd::borrow_raw(number) });
        if number > 2 && flags.is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC)) {
            // SAFETY: nothing here owns it, since all that this process opens is closed on exec.
            unsafe { libc::close(number) };
        }
    }
}
