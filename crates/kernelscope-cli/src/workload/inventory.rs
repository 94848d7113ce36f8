//! The loader, drivers and devices that a program would find.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::platform::{Platform, get_platforms};
use serde::{Deserialize, Serialize};

use super::Task;

#[derive(Serialize, Deserialize)]
pub struct Inventory {
    pub loader: Option<String>,
    pub drivers: Vec<DriverFile>,
    pub devices: Vec<DeviceEntry>,
    pub cuda_devices: Result<Vec<String>, String>,
}

#[derive(Serialize, Deserialize)]
pub struct DriverFile {
    pub file: String,
    /// The library that it names, or why that does not load.
    pub library: Result<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct DeviceEntry {
    pub name: String,
    pub platform: String,
    pub is_gpu: bool,
}

impl Inventory {
    pub fn from_child() -> Result<Self> {
        let output = Task::Inventory.command()?.output()?;
        // Drivers print things too.
        let printed = String::from_utf8_lossy(&output.stdout);
        printed.lines().find_map(|line| serde_json::from_str(line).ok()).with_context(|| {
            format!(
                "listing the OpenCL devices failed ({}), so a driver is broken; set \
                 OCL_ICD_VENDORS to a folder with one .icd file at a time to find it",
                output.status
            )
        })
    }

    pub(super) fn take() -> Self {
        let entry = |(platform, device): (Platform, Device)| DeviceEntry {
            name: device.name().unwrap_or_default().trim().into(),
            platform: platform.name().unwrap_or_default(),
            is_gpu: device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_GPU != 0),
        };
        let devices = devices().map(entry).collect();
        let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        let loader = paths.find(|path| path.contains("/libOpenCL.so")).map(String::from);
        Self {
            loader,
            drivers: driver_files().iter().map(|file| DriverFile::of(file)).collect(),
            devices,
            cuda_devices: super::cuda::devices().map_err(|error| error.to_string()),
        }
    }
}

fn devices() -> impl Iterator<Item = (Platform, Device)> {
    get_platforms().unwrap_or_default().into_iter().flat_map(|platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        ids.into_iter().map(move |id| (platform, Device::new(id)))
    })
}

pub fn device(index: usize) -> Result<Device> {
    devices().nth(index).map(|(_, device)| device).context("the OpenCL device has gone")
}

fn driver_files() -> Vec<PathBuf> {
    let folder = env::var_os("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "icd"));
    files.sort();
    files
}

impl DriverFile {
    fn of(file: &Path) -> Self {
        let library = || -> Result<String> {
            let text = fs::read_to_string(file)?;
            let name = text.strip_suffix('\n').unwrap_or(&text);
            anyhow::ensure!(!name.is_empty(), "it is empty");
            // Never closed: drivers are not written to be unloaded.
            std::mem::forget(dlopen2::raw::Library::open(name)?);
            Ok(name.into())
        };
        Self { file: file.display().to_string(), library: library().map_err(|e| e.to_string()) }
    }
}
