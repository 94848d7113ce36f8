//! The key of an OpenCL program, for the probe and the library alike.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::key::{Variable, variables};
use crate::{CacheKey, KeyBuilder};

const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_TYPE_CPU: u8 = 2;
/// Name, vendor, type, address bits, compute units, largest work-group, local memory, extensions.
const DEVICE_FACTS: [u32; 8] =
    [0x102b, 0x102c, DEVICE_TYPE, 0x100d, 0x1002, 0x1004, 0x1023, 0x1030];
/// The versions of the driver, of the device and of its OpenCL C.
const VERSIONS: [u32; 3] = [0x102d, 0x102f, 0x103d];

/// The beginnings of the variables that drivers and their compilers read.
const SETTINGS: &[&str] = &[
    "POCL_",
    "CL_",
    "OCL_",
    "VOLCANO_",
    "IGC_",
    "NEO",
    "INTEL_",
    "Override",
    "AMD_",
    "GPU_",
    "HSA_",
    "ROC",
    "RUSTICL_",
    "CLOVER_",
    "MESA_",
    "LP_",
    "GALLIUM_",
    "RADV_",
    "CUDA_",
    "NV_",
    "__NV",
    "CLVK_",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CCC_OVERRIDE_OPTIONS",
    "LLVM_",
];
/// Of those, the ones that choose drivers, devices, logs or the driver's own cache.
const HARMLESS: &[&str] = &[
    "OCL_ICD_",
    "POCL_CACHE_DIR",
    "POCL_KERNEL_CACHE",
    "POCL_DEBUG",
    "POCL_TRACING",
    "CUDA_CACHE_",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_INJECTION",
    "ROCR_VISIBLE_DEVICES",
    "MESA_SHADER_CACHE",
];
/// Drivers add these to the options, so they can name include folders too.
const EXTRA_OPTIONS: [&str; 5] = [
    "POCL_EXTRA_BUILD_FLAGS",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "CLOVER_EXTRA_BUILD_OPTIONS",
    "CLOVER_EXTRA_COMPILE_OPTIONS",
];

pub fn is_driver_setting(name: &str) -> bool {
    let begins_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    begins_with_any(SETTINGS) && !begins_with_any(HARMLESS)
}

/// `device_info` answers `clGetDeviceInfo`, and `platform_version` is that of the devices.
pub fn key<D: Copy>(
    source: &[u8],
    options: &str,
    devices: &[D],
    platform_version: &str,
    device_info: impl Fn(D, u32) -> Option<Vec<u8>>,
) -> KeyBuilder {
    let mut key = CacheKey::builder("opencl", source).options(options).compiler(platform_version);
    key = EXTRA_OPTIONS.iter().flat_map(std::env::var).fold(key, |key, extra| key.options(&extra));
    for &device in devices {
        for name in DEVICE_FACTS.into_iter().chain(VERSIONS) {
            key = match device_info(device, name) {
                None => key.uncacheable("the driver does not describe its device"),
                Some(version) if VERSIONS.contains(&name) => key.compiler(version),
                Some(kind)
                    if name == DEVICE_TYPE
                        && kind.iter().any(|byte| byte & DEVICE_TYPE_CPU != 0) =>
                {
                    key.device(processor())
                }
                Some(fact) => key.device(fact),
            };
        }
    }
    static FILES: OnceLock<Vec<PathBuf>> = OnceLock::new();
    let files = contents(FILES.get_or_init(settings_files));
    key.environment(is_driver_setting).variables(&files).variables(first_settings())
}

/// Those that the drivers in this process read.
fn settings_files() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let libraries: BTreeSet<_> =
        maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..]))).collect();
    let of_library = |library: &Path| match library.file_name().and_then(OsStr::to_str) {
        Some(name) if name.starts_with("libintelocl") => vec![library.with_file_name("cl.cfg")],
        // Intel's GPU driver looks in the current folder.
        Some(name) if name.starts_with("libigdrcl") => {
            vec!["igdrcl.config".into(), "neo.config".into()]
        }
        _ => Vec::new(),
    };
    libraries.into_iter().flat_map(of_library).collect()
}

/// By name and not by path, so that a driver can be moved.
fn contents(files: &[PathBuf]) -> Vec<Variable> {
    let read = |file: &PathBuf| {
        Some((file.file_name()?.into(), OsString::from_vec(std::fs::read(file).ok()?)))
    };
    files.iter().filter_map(read).collect()
}

/// The settings as of the first call. A driver may have read them when it started, and not since.
pub fn first_settings() -> &'static [Variable] {
    static SETTINGS: OnceLock<Vec<Variable>> = OnceLock::new();
    SETTINGS.get_or_init(|| [variables(is_driver_setting), contents(&settings_files())].concat())
}

/// One name covers processors with different instructions, and hosts may share a home folder.
fn processor() -> &'static str {
    static DESCRIPTION: OnceLock<String> = OnceLock::new();
    DESCRIPTION.get_or_init(|| {
        let mut first = Vec::new();
        let _ = std::fs::File::open("/proc/cpuinfo")
            .map(|file| file.take(4096).read_to_end(&mut first));
        let is_lasting = |line: &&str| {
            ["model", "flags", "Features", "CPU part"].iter().any(|s| line.starts_with(s))
        };
        String::from_utf8_lossy(&first)
            .lines()
            .take_while(|line| !line.is_empty())
            .filter(is_lasting)
            .collect()
    })
}
