//! `kernelscope doctor`: tries what `run` would do, on every device, and says how to mend what
//! fails. It exits with 1 if no device can be profiled.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use kernelscope_core::Report;
use kernelscope_core::text::{printable, units};
use kernelscope_cupti::{HOW_TO_GET_CUPTI, OVERRIDE_VARIABLE, candidates};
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
    let has_cuda = inventory.cuda_devices.is_ok();
    let found = cupti();
    let cupti =
        found.clone().map(|path| format!("{}, unless the program brings its own", path.display()));
    match &inventory.cuda_devices {
        Ok(_) => show("CUPTI", &cupti)?,
        Err(cause) => {
            let cupti = cupti.map_or_else(
                |advice| format!("no CUPTI either. {advice}"),
                |path| format!("CUPTI would be {path}"),
            );
            print(&format!(
                "none     CUDA: {}\n         {}\n",
                printable(cause),
                printable(&cupti)
            ))?;
        }
    }
    if inventory.loader.is_some() || !has_cuda {
        opencl(&inventory)?;
    }

    let opencl = inventory.devices.iter().enumerate();
    let opencl = opencl.map(|(device, entry)| {
        (format!("{} ({})", entry.name, entry.platform), Task::Check { device })
    });
    let cuda = inventory.cuda_devices.iter().flatten().enumerate();
    let cuda = cuda.map(|(device, name)| (format!("{name} (CUDA)"), Task::CheckCuda { device }));
    let mut working = 0;
    for (name, task) in cuda.chain(opencl).filter(|_| probe.is_ok()) {
        let mut check = task.command()?;
        check.envs(found.iter().map(|path| (OVERRIDE_VARIABLE, path)));
        let verdict = try_device(check)?;
        working += u64::from(verdict.is_ok());
        show(&format!("device {name}"), &verdict)?;
    }
    print(&format!("\n{} can be profiled.\n", units::counted(working, "device")))?;
    Ok((working == 0).into())
}

fn opencl(inventory: &Inventory) -> Result<()> {
    let no_loader = || format!("libOpenCL.so.1 was not found. {HOW_TO_GET_A_DRIVER}");
    show("OpenCL loader", &inventory.loader.clone().ok_or_else(no_loader))?;
    for driver in &inventory.drivers {
        let advice =
            |error| format!("{error}. Install that library, or correct or remove the file.");
        show(&format!("driver {}", driver.file), &driver.library.clone().map_err(advice))?;
    }
    if inventory.loader.is_some() && inventory.devices.is_empty() {
        show("OpenCL devices", &Err(format!("No driver offers a device. {HOW_TO_GET_A_DRIVER}")))?;
    }
    Ok(())
}

/// The one that a program of this `python3` would get.
fn cupti() -> Result<PathBuf, String> {
    let python =
        Command::new("python3").args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let folders = python
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    let folders: Vec<_> =
        folders.lines().map(PathBuf::from).filter(|folder| folder.is_absolute()).collect();
    match candidates(&folders, |name| std::env::var_os(name)).first() {
        Some(path) if path.exists() => Ok(path.clone()),
        Some(path) => {
            Err(format!("{OVERRIDE_VARIABLE} is {}, which does not exist.", path.display()))
        }
        None => Err(HOW_TO_GET_CUPTI.into()),
    }
}

fn try_device(mut check: Command) -> Result<Verdict> {
    let complaints = tempfile::NamedTempFile::new()?;
    check.stdout(Stdio::null()).stderr(complaints.reopen()?);
    let profile = Session::new()?.profile(check, None, |_| {}).map_err(|error| error.0)?;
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
