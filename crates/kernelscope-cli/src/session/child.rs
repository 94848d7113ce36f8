//! Starting the program as a shell would, passing signals on to it, and waiting for its end.
//!
//! Signals are blocked and fetched, not handled: that keeps what the program inherits as it was,
//! works for a container's first process, and leaves a second Ctrl-C unable to lose the profile.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::{io, mem, ptr};

use kernelscope_core::profile::Ending;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGWINCH, sighandler_t, sigset_t};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, getpgid, getpgrp, wait};

use super::Witness;

const PASSED_ON: [i32; 9] = [
    SIGHUP,
    SIGINT,
    SIGQUIT,
    SIGWINCH,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGABRT,
];

/// The signal settings that kernelscope was started with.
struct Inherited {
    mask: sigset_t,
    pipe: sighandler_t,
    child: sighandler_t,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Runs before Rust's runtime, which ignores SIGPIPE and forgets what it was.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_AT_START: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: the calls only read and set this process's signal settings, into memory that
        // is ours; all zeroes is a valid `sigset_t`.
        let inherited = unsafe {
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            let pipe = libc::signal(SIGPIPE, libc::SIG_IGN);
            // While it is ignored, the kernel throws exit statuses away.
            Inherited { mask, pipe, child: libc::signal(SIGCHLD, libc::SIG_DFL) }
        };
        let _ = INHERITED.set(inherited);
    }
    remember
};

pub struct Child {
    pid: Pid,
    watched: sigset_t,
    witness: Option<Witness>,
}

/// Call it before starting any thread, so that all of them block the same signals.
pub fn spawn(program: &mut Command, session: &Path) -> io::Result<Child> {
    let inherited = INHERITED.get().ok_or(io::ErrorKind::Unsupported)?;
    // SAFETY: the set is ours and is initialised before use, and between fork and exec the
    // closure makes only async-signal-safe calls.
    let watched = unsafe {
        let mut watched = mem::zeroed();
        libc::sigemptyset(&mut watched);
        for signal in
            PASSED_ON.into_iter().chain([SIGCHLD]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
        {
            libc::sigaddset(&mut watched, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &watched, ptr::null_mut());
        program.pre_exec(|| {
            libc::signal(SIGPIPE, inherited.pipe);
            libc::signal(SIGCHLD, inherited.child);
            libc::pthread_sigmask(libc::SIG_SETMASK, &inherited.mask, ptr::null_mut());
            Ok(())
        });
        watched
    };
    // First, so that it is there for any signal that the program gets.
    let witness = Witness::start(session).ok();
    Ok(Child { pid: Pid::from_child(&program.spawn()?), watched, witness })
}

impl Child {
    /// `None` only if the system has lost track of it.
    pub fn wait(&mut self) -> Option<Ending> {
        loop {
            // Any child: as a container's first process, kernelscope inherits the orphans.
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    let signal = status.terminating_signal().map(Ending::Signal);
                    return status.exit_status().map(Ending::Exit).or(signal);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => self.pass_on_next_signal(),
                Err(_) => return None,
            }
        }
    }

    fn pass_on_next_signal(&mut self) {
        let pid = self.pid.as_raw_nonzero().get();
        // SAFETY: `info` is ours and valid as zeroes, and `si_pid` is set for a signal from `kill`.
        let (signal, is_its_own) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigwaitinfo(&self.watched, &mut info);
            (signal, info.si_code == libc::SI_USER && info.si_pid() == pid)
        };
        if signal <= 0 || signal == SIGCHLD {
            return;
        }
        let went_to_group = self.witness.as_mut().is_some_and(|witness| witness.also_got(signal));
        if !(is_its_own || (went_to_group && getpgid(Some(self.pid)) == Ok(getpgrp()))) {
            // SAFETY: the child has not been reaped, so the pid is still its own.
            unsafe { libc::kill(pid, signal) };
        }
    }
}
