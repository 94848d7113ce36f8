//! `kernelscope demo`: profiles the built-in workload.

use std::path::Path;

use anyhow::Result;

use super::{run, say};
use crate::session::{Destination, Session};
use crate::workload::{Inventory, Task};

pub fn run() -> Result<u8> {
    let devices = Inventory::from_child()?.devices;
    let task = if devices.is_empty() {
        say(
            "there is no OpenCL device, so the demo runs Rust kernels on the CPU; `kernelscope doctor` says how to get one",
        );
        Task::CpuDemo
    } else {
        Task::Demo { device: devices.iter().position(|device| device.is_gpu).unwrap_or(0) }
    };
    let mut session = Session::new()?;
    session.run.command = vec!["kernelscope".into(), "demo".into()];
    let destination = Destination::named_after(Path::new("demo"), &session.run)?;
    run::profile(session, task.command()?, destination)
}
