//! The work that `demo` and `doctor` do. It runs in a child process, like any profiled
//! program, so that a broken driver cannot take kernelscope down with it.

mod cpu;
mod cuda;
mod inventory;
mod kernels;

use std::io;
use std::process::Command;

use anyhow::Result;

pub use inventory::Inventory;

pub const CHECK_LAUNCHES: u64 = 10;
pub const HOW_TO_GET_A_DRIVER: &str = "Install your GPU vendor's driver, or PoCL, which runs on \
    the CPU: `sudo apt install pocl-opencl-icd` on Debian and Ubuntu, `sudo dnf install pocl` on Fedora.";

#[derive(clap::Subcommand)]
pub enum Task {
    Inventory,
    Check { device: usize },
    CheckCuda { device: usize },
    Demo { device: usize },
    CpuDemo,
}

impl Task {
    /// The command that has kernelscope do this task.
    pub fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("workload");
        match self {
            Self::Inventory => command.arg("inventory"),
            Self::CpuDemo => command.arg("cpu-demo"),
            Self::Check { device } => command.args(["check", &device.to_string()]),
            Self::CheckCuda { device } => command.args(["check-cuda", &device.to_string()]),
            Self::Demo { device } => command.args(["demo", &device.to_string()]),
        };
        Ok(command)
    }

    pub fn run(self) -> Result<u8> {
        match self {
            Self::Inventory => println!("\n{}", serde_json::to_string(&Inventory::take())?),
            Self::CpuDemo => cpu::demo(),
            Self::Check { device } => kernels::check(&inventory::device(device)?)?,
            Self::CheckCuda { device } => cuda::check(device)?,
            Self::Demo { device } => kernels::demo(&inventory::device(device)?)?,
        }
        Ok(0)
    }
}
