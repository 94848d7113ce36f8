//! The processes that the program starts, and which of them go unmeasured.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use kernelscope_wire::transport::SESSION_VARIABLE;

use super::injection::PROBE_NAME;
use super::processes::{self, Status};

/// Starting a driver takes longer than this.
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(25);
/// A process is looked at less often as it ages: after this share of its age.
const AGE_PER_GAP: u32 = 10;
/// What a process maps only once it has started a driver.
const DRIVERS: [&str; 8] = [
    "/dev/nvidia-uvm",
    "/libpocl",
    "/libintelocl",
    "/libigdrcl",
    "/libamdocl",
    "/libnvidia-opencl",
    "/libRusticlOpenCL",
    "/libMesaOpenCL",
];

pub struct Descendants {
    /// The variable in the environment of each process of this run, unless it was cleared.
    marker: Vec<u8>,
    /// At the last two looks. A pid is given out a moment before its process can be seen.
    newest_pids: [u32; 2],
    looked_at: Instant,
    /// Each with when it was found, and when it is next looked at.
    living: BTreeMap<u32, (Instant, Instant)>,
    hooked: BTreeSet<u32>,
    /// Those that started a driver without the probe.
    pub unhooked: BTreeSet<u32>,
}

impl Descendants {
    pub fn of(program: u32, session: &Path) -> Self {
        let (now, name) = (Instant::now(), SESSION_VARIABLE.as_bytes());
        Self {
            marker: [name, b"=", session.as_os_str().as_bytes()].concat(),
            newest_pids: [program; 2],
            looked_at: now,
            living: [(program, (now, now))].into(),
            hooked: BTreeSet::new(),
            unhooked: BTreeSet::new(),
        }
    }

    fn has_marker(&self, pid: u32) -> bool {
        let read = || fs::read(format!("/proc/{pid}/environ"));
        let mut environment = read();
        // It is empty for a moment during `exec`.
        for _ in 0..10 {
            if environment.as_ref().is_ok_and(Vec::is_empty) {
                std::thread::sleep(Duration::from_micros(200));
                environment = read();
            }
        }
        environment
            .is_ok_and(|all| all.split(|byte| *byte == 0).any(|variable| variable == self.marker))
    }

    /// Adds the processes that have begun since the last call. While the machine starts none, this
    /// costs one read.
    fn find_new(&mut self) {
        let (newest, [after, previous]) = (processes::newest_pid().unwrap_or(0), self.newest_pids);
        self.newest_pids = [previous, newest];
        // Pids wrap around, and a very busy machine is listed more quickly than it is counted through.
        let new = match newest.checked_sub(after) {
            Some(..1000) if newest > 0 => (after + 1..=newest).collect(),
            _ => processes::all(),
        };
        let now = Instant::now();
        for (pid, status) in new.into_iter().filter_map(|pid| Some((pid, Status::of(pid)?))) {
            let is_orphan_of_ours = || status.parent != std::process::id() && self.has_marker(pid);
            if status.is_user_process
                && (self.living.contains_key(&status.parent) || is_orphan_of_ours())
            {
                self.living.entry(pid).or_insert((now, now));
            }
        }
    }

    pub fn look(&mut self) {
        if self.looked_at.elapsed() < BETWEEN_LOOKS {
            return;
        }
        self.find_new();
        let now = Instant::now();
        self.looked_at = now;
        let due: Vec<_> = self
            .living
            .iter()
            .filter(|(_, (_, due))| *due <= now)
            .map(|(pid, (found, _))| (*pid, *found))
            .collect();
        for (pid, found) in due {
            self.living.insert(pid, (found, now + (now - found) / AGE_PER_GAP));
            if processes::has_ended(pid) {
                self.living.remove(&pid);
                self.hooked.remove(&pid);
            } else if !self.hooked.contains(&pid) && has_driver_without_probe(pid) {
                self.unhooked.insert(pid);
            }
        }
    }

    /// For a process that the probe has reported from. Its memory is not looked at again.
    pub fn note_hooked(&mut self, pid: u32) {
        self.unhooked.remove(&pid);
        self.hooked.extend(self.living.contains_key(&pid).then_some(pid));
    }

    /// Those that are still running.
    pub fn left(&mut self) -> BTreeSet<u32> {
        self.find_new();
        self.living.retain(|pid, _| !processes::has_ended(*pid));
        self.living.keys().copied().collect()
    }
}

fn has_driver_without_probe(pid: u32) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    DRIVERS.iter().any(|driver| maps.contains(driver)) && !maps.contains(PROBE_NAME)
}
