//! Telling a signal that was sent to kernelscope alone from one that was sent to its whole group.
//!
//! The program already has the second kind, whether it came from the terminal, `kill %1` or a
//! service manager, and many programs take a repeat for an order to quit at once. The signal itself
//! does not say how it was sent. So a small process stands in the group and is asked if it got one.
//! It outlives kernelscope by a moment, and so it also cleans up.
#![allow(unsafe_code)]

use std::env;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use kernelscope_wire::transport::SESSION_VARIABLE;

/// A service manager signals the processes one after another.
const GRACE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };

pub struct Witness(UnixStream);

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
        witness.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).spawn()?;
        Ok(Self(ours))
    }

    pub fn also_got(&mut self, signal: i32) -> bool {
        let mut answer = [0];
        let asked = self.0.write_all(&[signal as u8]).and_then(|()| self.0.read_exact(&mut answer));
        asked.is_ok() && answer == [signal as u8]
    }

    /// The witness's side.
    pub fn serve() -> anyhow::Result<u8> {
        for signal in io::stdin().lock().bytes() {
            // SAFETY: the set is ours, and is initialised before use.
            let got = unsafe {
                let mut set = std::mem::zeroed();
                libc::sigemptyset(&mut set);
                libc::sigaddset(&mut set, signal?.into());
                libc::sigtimedwait(&set, std::ptr::null_mut(), &GRACE)
            };
            io::stdout().write_all(&[got.max(0) as u8])?;
            io::stdout().flush()?;
        }
        // If kernelscope was killed, nobody else is left to do this.
        env::var_os(SESSION_VARIABLE)
            .inspect(|directory| super::injection::remove(directory.as_ref()));
        Ok(0)
    }
}
