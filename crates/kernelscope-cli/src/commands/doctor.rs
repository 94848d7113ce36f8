//! `kernelscope doctor`: tries what `run` would do, on every device, and says how to mend what
//! fails. It exits with 1 if no device can be profiled.

use std::process::Stdio;

use anyhow::Result;
use kernelscope_core::Report;
use kernelscope_core::text::{printable, units};
use kernelscope_wire::Clock;

use super::print;
use crate::session::Session;
use crate::workload::{CHECK_LAUNCHES, HOW_TO_GET_A_DRIVER, Inventory, Task};

/// What was found, or what is wrong and what to do about it.
type Verdict = Result<String, String>;

fn show(subject: &str, verdict: &Verdict) -> Result<()> {
    let subject = printable(subject);
    print(&match verdict {
        Ok(found) => format!("ok       {subject}: {}\n", printable(found)),
        Err(advice) => format!("PROBLEM  {subject}\n         {}\n", printable(advice)),
    })
}

pub fn run() -> Result<u8> {
    let clock = match Clock::best() {
        Clock::Counter => "the processor's counter",
        Clock::Monotonic => "the system's monotonic clock",
    };
    let probe = Session::new().map(|_| format!("ready; host calls are timed with {clock}"));
    let probe = probe.map_err(|error| format!("{error:#}"));
    show(concat!("kernelscope ", env!("CARGO_PKG_VERSION")), &probe)?;

    let inventory = match Inventory::from_child() {
        Ok(inventory) => inventory,
        Err(error) => return show("OpenCL", &Err(format!("{error:#}"))).map(|()| 1),
    };
    let no_loader = || format!("libOpenCL.so.1 was not found. {HOW_TO_GET_A_DRIVER}");
    show("OpenCL loader", &inventory.loader.clone().ok_or_else(no_loader))?;
    for driver in &inventory.drivers {
        let advice =
            |error| format!("{error}. Install that library, or correct or remove the file.");
        show(&format!("driver {}", driver.file), &driver.library.clone().map_err(advice))?;
    }
    if inventory.loader.is_some() && inventory.devices.is_empty() {
        show("devices", &Err(format!("No driver offers a device. {HOW_TO_GET_A_DRIVER}")))?;
    }

    let mut working = 0;
    for (index, device) in inventory.devices.iter().enumerate().filter(|_| probe.is_ok()) {
        let verdict = try_device(index)?;
        working += u64::from(verdict.is_ok());
        show(&format!("device {} ({})", device.name, device.platform), &verdict)?;
    }
    print(&format!("\n{} can be profiled.\n", units::counted(working, "device")))?;
    Ok((working == 0).into())
}

fn try_device(device: usize) -> Result<Verdict> {
    let complaints = tempfile::NamedTempFile::new()?;
    let mut check = Task::Check { device }.command()?;
    check.stdout(Stdio::null()).stderr(complaints.reopen()?);
    let profile = Session::new()?.profile(check, |_| {}).map_err(|error| error.0)?;
    let Report { run, kernels, .. } = Report::new(profile);
    anyhow::ensure!(run.signal != Some(libc::SIGINT), "interrupted");
    let timed = kernels.first().map_or(0, |kernel| kernel.timing.count);
    Ok(if run.exit_code != Some(0) {
        let said = std::fs::read(complaints.path())?;
        let said = String::from_utf8_lossy(&said);
        let cause = said.lines().last().unwrap_or("it crashed").trim_start_matches("kernelscope: ");
        Err(format!("A small test program fails on it ({cause}). Reinstall or update its driver."))
    } else if timed == CHECK_LAUNCHES {
        Ok(format!("{timed} of {CHECK_LAUNCHES} test launches were timed"))
    } else {
        let reasons = run.notices.join(" ");
        Err(format!("Only {timed} of {CHECK_LAUNCHES} test launches were timed. {reasons}"))
    })
}
