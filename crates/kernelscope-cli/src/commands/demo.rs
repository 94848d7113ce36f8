//! `kernelscope demo`: profiles the built-in workload.

use std::path::Path;

use anyhow::{Result, bail};

use super::run;
use crate::session::{Destination, Session};
use crate::workload::{self, Inventory, Task};

pub fn run() -> Result<u8> {
    let inventory = Inventory::from_child()?;
    if inventory.devices.is_empty() {
        bail!(
            "the demo needs an OpenCL device, and there is none. {}",
            workload::HOW_TO_GET_A_DRIVER
        );
    }
    let device = inventory.devices.iter().position(|device| device.is_gpu).unwrap_or(0);
    let mut session = Session::new()?;
    session.run.command = vec!["kernelscope".into(), "demo".into()];
    let destination = Destination::named_after(Path::new("demo"), &session.run)?;
    run::profile(session, Task::Demo { device }.command()?, destination)
}
