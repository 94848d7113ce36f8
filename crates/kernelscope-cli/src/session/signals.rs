//! The signal settings of `kernelscope run`, and the calls that the standard library lacks.
//!
//! Signals are blocked and fetched, not handled: that keeps what the program inherits as it was,
//! works for a container's first process, and leaves a second Ctrl-C unable to lose the profile.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{SIGCHLD, SIGPIPE, sighandler_t, sigset_t};
use rustix::process::Pid;

/// These are only ever about the process that gets them.
const NOT_PASSED_ON: [i32; 7] =
    [SIGPIPE, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
pub const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// What kernelscope was started with.
struct Inherited {
    mask: sigset_t,
    pipe: sighandler_t,
    child: sighandler_t,
    /// Of stdin, stdout and stderr.
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Runs before Rust's runtime, which ignores SIGPIPE and opens `/dev/null` for a closed stream.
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
            let child = libc::signal(SIGCHLD, libc::SIG_DFL);
            Inherited {
                mask,
                pipe,
                child,
                is_closed: [0, 1, 2].map(|stream| libc::fcntl(stream, libc::F_GETFD) < 0),
            }
        };
        let _ = INHERITED.set(inherited);
    }
    remember
};

/// Has `program` start with the settings that it would have had without kernelscope.
pub fn restore_in(program: &mut Command) -> io::Result<()> {
    let inherited = INHERITED.get().ok_or(io::ErrorKind::Unsupported)?;
    // SAFETY: between fork and exec the closure makes only async-signal-safe calls.
    unsafe {
        program.pre_exec(|| {
            libc::signal(SIGPIPE, inherited.pipe);
            libc::signal(SIGCHLD, inherited.child);
            libc::pthread_sigmask(libc::SIG_SETMASK, &inherited.mask, ptr::null_mut());
            (0..)
                .zip(inherited.is_closed)
                .filter(|(_, is_closed)| *is_closed)
                .for_each(|(stream, _)| _ = libc::close(stream));
            Ok(())
        });
    }
    Ok(())
}

pub struct Signals(sigset_t);

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: i32,
    /// 0 for the terminal.
    pub sender: i32,
    /// Who had sent it first, if it came from [`relay`].
    pub first_sender: Option<i32>,
}

impl Signals {
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        // SAFETY: the set is ours, and is initialised before use.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
            Self(set)
        }
    }

    /// Blocks SIGCHLD and those that are passed on. Call it before starting any thread, so that all
    /// of them block the same.
    pub fn watch() -> Self {
        let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
        let watched =
            Self::of((1..32).filter(|signal| !NOT_PASSED_ON.contains(signal)).chain(real_time));
        watched.set_mask(libc::SIG_BLOCK);
        watched
    }

    fn set_mask(&self, how: i32) {
        // SAFETY: the set is initialised, and only this thread's mask changes.
        unsafe { libc::pthread_sigmask(how, &self.0, ptr::null_mut()) };
    }

    /// Takes one that is pending or comes within `limit`.
    pub fn next(&self, limit: Duration) -> Option<Received> {
        let limit =
            libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: `info` is ours and valid as zeroes, and the fields that are read are integers.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigtimedwait(&self.0, &mut info, &limit);
            let first_sender =
                (info.si_code == libc::SI_QUEUE).then(|| info.si_value().sival_ptr as i32);
            (signal > 0).then(|| Received { signal, sender: info.si_pid(), first_sender })
        }
    }
}

/// `pid` must be this process, its parent, or a child that has not been reaped.
pub fn send(pid: Pid, signal: i32) {
    // SAFETY: the call touches no memory.
    unsafe { libc::kill(pid.as_raw_pid(), signal) };
}

/// Sends it on, and says who had sent it.
pub fn relay(pid: Pid, received: Received) {
    let value = libc::sigval { sival_ptr: ptr::without_provenance_mut(received.sender as usize) };
    // SAFETY: the call touches no memory, and the value is only ever read as a number.
    unsafe { libc::sigqueue(pid.as_raw_pid(), received.signal, value) };
}

/// Returns only in a container's first process, which its own signals cannot end.
pub fn die_of(signal: i32) {
    // SAFETY: the calls change only this process's own settings. Its core would be of no use, and
    // could replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
    }
    Signals::of([signal]).set_mask(libc::SIG_UNBLOCK);
    send(rustix::process::getpid(), signal);
}
