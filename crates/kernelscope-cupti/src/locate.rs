//! Finding the CUPTI that goes with a program.
//!
//! A program that links CUPTI must get its own copy, and the dynamic linker keeps the first of a
//! name. So what lies near the program's libraries comes before any toolkit.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const OVERRIDE_VARIABLE: &str = "KERNELSCOPE_CUPTI";
pub const HOW_TO_GET_CUPTI: &str = "Install the CUDA toolkit, or `pip install nvidia-cuda-cupti` \
    (nvidia-cuda-cupti-cu12 for CUDA 12), or set KERNELSCOPE_CUPTI to the path of a libcupti.so.";

const WHEEL_PLACES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
const TOOLKIT_PLACES: [&str; 5] =
    ["extras/CUPTI/lib64", "lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"];

fn is_named(file: &Path, start: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// Anyone could put a library under a folder such as `/tmp`.
fn is_private(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|about| about.is_dir() && about.mode() & 0o002 == 0)
}

/// The copies that exist, the best first. `loaded` are the files that the program has mapped, or
/// folders that it might load from, and `variable` reads its environment.
pub fn candidates(loaded: &[PathBuf], variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    if let Some(chosen) = variable(OVERRIDE_VARIABLE) {
        return vec![chosen.into()];
    }
    // With another beside it, the program's own calls would go to a CUPTI that cannot work.
    if let Some(mapped) = loaded.iter().find(|file| is_named(file, "libcupti.so")) {
        return vec![mapped.clone()];
    }
    let runtimes = || loaded.iter().filter(|file| is_named(file, "libcudart.so"));
    let mut names = ["libcupti.so.13", "libcupti.so.12"];
    if runtimes().any(|file| is_named(file, "libcudart.so.12")) {
        names.reverse();
    }

    let mut folders = HashSet::new();
    let packages = loaded.iter().flat_map(|file| file.ancestors());

    let packages = packages.filter(|folder| folders.insert(*folder) && is_private(folder));

    let environments =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from);
    let pythons =
        environments.filter_map(|root| root.join("lib").read_dir().ok()).flatten().flatten();
    let packages = packages
        .map(PathBuf::from)
        .chain(pythons.map(|python| python.path().join("site-packages")));
    let wheels = packages.flat_map(|root| WHEEL_PLACES.map(|place| root.join(place)));

    let toolkits = runtimes()
        .flat_map(|file| file.ancestors().skip(2).take(3))
        .filter(|folder| is_private(folder))
        .map(PathBuf::from);
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(variable)
        .map(PathBuf::from);
    let toolkits =
        toolkits.chain(named).chain(["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from));
    let toolkits = toolkits.flat_map(|root| TOOLKIT_PLACES.map(|place| root.join(place)));

    let searched = variable("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = std::env::split_paths(&searched).filter(|folder| folder.is_absolute());

    let mut seen = HashSet::new();
    let groups: [Vec<_>; 3] = [wheels.collect(), searched.collect(), toolkits.collect()];
    let files = groups.iter().flat_map(|group| {
        names.iter().flat_map(move |name| group.iter().map(move |folder| folder.join(name)))
    });
    files.filter(|file| seen.insert(file.clone()) && file.is_file()).collect()
}
