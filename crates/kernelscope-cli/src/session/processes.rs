//! What `/proc` says of other processes.

use std::fs;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

pub struct Status {
    pub parent: u32,
    /// False for a thread, which has an entry too, and for a process without memory.
    pub is_user_process: bool,
    has_ended: bool,
}

impl Status {
    pub fn of(pid: u32) -> Option<Self> {
        let text = fs::read(format!("/proc/{pid}/status")).ok()?;
        let text = String::from_utf8_lossy(&text);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        Some(Self {
            parent: field("PPid:")?.parse().ok()?,
            is_user_process: field("Tgid:")?.parse() == Ok(pid) && field("VmSize:").is_some(),
            // A process whose main thread alone has ended looks like a zombie too.
            has_ended: field("State:")?.starts_with('Z') && field("Threads:")? == "1",
        })
    }
}

pub fn has_ended(pid: u32) -> bool {
    // The signal's answer holds also where `/proc` hides a process.
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
        || Status::of(pid).is_some_and(|status| status.has_ended)
}

/// In ascending order.
pub fn all() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Of any process or thread. Some sandboxes do not tell.
pub fn newest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg")
        .ok()?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
        .filter(|pid| *pid > 0)
}
