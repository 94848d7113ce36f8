//! Finding the runs that are in progress, by the environment of their processes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::BufReader;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use kernelscope_core::Profile;
use kernelscope_core::text::{elide, printable};
use kernelscope_wire::transport::{SESSION_VARIABLE, socket_in};
use rustix::net::sockopt::socket_peercred;

use crate::session::live::SOCKET;
use crate::session::processes::Status;

/// A run that is stopped does not answer.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Watched {
    directory: PathBuf,
    pid: u32,
    collector: u32,
}

fn directory_of(process: &Path) -> Option<PathBuf> {
    let environment = fs::read(process.join("environ")).ok()?;
    let mut variables = environment.split(|byte| *byte == 0);
    let value = variables.find_map(|variable| {
        variable.strip_prefix(SESSION_VARIABLE.as_bytes())?.strip_prefix(b"=")
    })?;
    Some(OsStr::from_bytes(value).into())
}

fn command_of(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

fn connect(directory: &Path) -> Option<UnixStream> {
    socket_in(directory, SOCKET, |path| UnixStream::connect(path)).ok()
}

impl Watched {
    fn at(directory: PathBuf) -> Option<Self> {
        let collector = socket_peercred(connect(&directory)?).ok()?.pid.as_raw_pid() as u32;
        // The shell knows the run by its front, which has the same command line.
        let front = Status::of(collector).map(|status| status.parent);
        let front = front.filter(|front| command_of(*front) == command_of(collector));
        Some(Self { pid: front.unwrap_or(collector), collector, directory })
    }

    pub fn find(pid: Option<u32>) -> Result<Self> {
        let is_ours = |process: &PathBuf| {
            process.metadata().is_ok_and(|about| about.uid() == rustix::process::geteuid().as_raw())
        };
        let processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path()).filter(is_ours);
        let directories: BTreeSet<_> =
            processes.filter_map(|process| directory_of(&process)).collect();
        let mut runs: Vec<_> = directories.into_iter().filter_map(Self::at).collect();
        let list: String =
            runs.iter().map(|run| format!("\n  {}  {}", run.pid, run.command())).collect();
        let Some(pid) = pid else {
            return match runs.len() {
                0 => bail!(
                    "you have no run in progress; start one with `kernelscope run -- PROGRAM`"
                ),
                1 => Ok(runs.remove(0)),
                _ => bail!("you have several runs in progress; pass one's pid:{list}"),
            };
        };
        let under = || Self::at(directory_of(&Path::new("/proc").join(pid.to_string()))?);
        match runs.into_iter().find(|run| [run.pid, run.collector].contains(&pid)).or_else(under) {
            Some(run) => Ok(run),
            None if list.is_empty() => {
                bail!("process {pid} is in no run of yours; start it with `kernelscope run`")
            }
            None => bail!("process {pid} is in no run of yours; pass one of these:{list}"),
        }
    }

    fn command(&self) -> String {
        let words = command_of(self.pid);
        elide(&printable(String::from_utf8_lossy(&words).replace('\0', " ").trim_end()), 100)
    }

    pub fn is_running(&self) -> bool {
        connect(&self.directory).is_some()
    }

    pub fn fetch(&self) -> Option<Profile> {
        let stream = connect(&self.directory)?;
        stream.set_read_timeout(Some(LONGEST_WAIT)).ok()?;
        Profile::read(BufReader::new(stream)).ok()
    }
}
