//! Telling a signal that was sent to kernelscope alone from one that was sent to its whole group.
//!
//! The program already has the second kind, whether it came from the terminal, `kill %1` or a
//! service manager, and many programs take a repeat for an order to quit at once. The signal itself
//! does not say how it was sent. So a small process stands in the group and is asked if it got one.
//! It outlives the collector by a moment, and so it also cleans up.

use std::env;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use kernelscope_wire::transport::SESSION_VARIABLE;
use rustix::process::{Pid, getpgid};

use super::signals::{self, Signals};

/// A service manager signals the processes one after another.
const GRACE: Duration = Duration::from_millis(10);

pub struct Witness {
    pid: Pid,
    line: UnixStream,
}

impl Witness {
    /// It inherits the blocked signals, and ends when this is dropped.
    pub fn start(session: &Path) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(Duration::from_secs(1)))?;
        let mut witness = Command::new("/proc/self/exe");
        // Under another name, or `pkill kernelscope` would look like a signal to the group.
        witness.arg0("signal-witness").arg("witness").stderr(Stdio::null());
        // `top` finds runs by this, and a program may overwrite its own environment.
        witness.env(SESSION_VARIABLE, session);
        witness.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok(Self { pid: Pid::from_child(&witness.spawn()?), line: ours })
    }

    pub fn shows_that_it_reached(&mut self, program: Pid, signal: i32) -> bool {
        let mut answer = [0];
        let asked =
            self.line.write_all(&[signal as u8]).and_then(|()| self.line.read_exact(&mut answer));
        asked.is_ok()
            && answer == [signal as u8]
            && getpgid(Some(program)) == getpgid(Some(self.pid))
    }

    /// SIGSTOP to the group stops it too, and only the program may be told to go on.
    pub fn wake(&self) {
        signals::send(self.pid, libc::SIGCONT);
    }

    /// The witness's side.
    pub fn serve() -> anyhow::Result<u8> {
        super::front::close_inherited_above_stderr();
        for signal in io::stdin().lock().bytes() {
            let got =
                Signals::of([signal?.into()]).next(GRACE).map_or(0, |received| received.signal);
            io::stdout().write_all(&[got as u8])?;
            io::stdout().flush()?;
        }
        // If the collector was killed, nobody else is left to do this.
        env::var_os(SESSION_VARIABLE)
            .inspect(|directory| super::injection::remove(directory.as_ref()));
        Ok(0)
    }
}
