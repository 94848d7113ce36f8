//! Unpacking the probe, and pointing a program's OpenCL loader, CUDA, NVTX and library at it.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, path};

use anyhow::{Context, Result, ensure};
use kernelscope_wire::totals::PROBE_VARIABLE;
use kernelscope_wire::transport::SESSION_VARIABLE;
use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

const PROBE: &[u8] = include_bytes!(env!("PROBE_LIBRARY"));
/// Each holds one tool's path, and comes with what that tool gets.
const SINGLE_PLACES: [(&str, &str); 2] =
    [("CUDA_INJECTION64_PATH", "CUDA's work"), ("NVTX_INJECTION64_PATH", "NVTX's ranges")];
const PREFIX: &str = "kernelscope-";
pub const PROBE_NAME: &str = "libkernelscope_probe.so";

/// A private directory with the probe in it. It is removed when this is dropped.
pub struct Injection(TempDir);

impl Injection {
    pub fn unpack() -> Result<Self> {
        let parent = Some(env::temp_dir()).filter(|folder| !folder.as_os_str().is_empty());
        let parent = parent.unwrap_or_else(|| "/tmp".into());
        Self::unpack_in(&parent).with_context(|| {
            format!("set TMPDIR to another folder: cannot put the probe in {}", parent.display())
        })
    }

    fn unpack_in(parent: &Path) -> Result<Self> {
        let parent = path::absolute(parent)?;
        ensure!(!parent.as_os_str().as_bytes().contains(&b':'), "loaders split paths at a colon");
        let flags = statvfs(&parent)?.f_flag;
        ensure!(!flags.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
        let private = Permissions::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        fs::write(directory.path().join(PROBE_NAME), PROBE)?;
        Ok(Self(directory))
    }

    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    /// Returns what to tell the user, if other tools are in the way.
    pub fn apply(&self, program: &mut Command) -> Vec<String> {
        let probe = self.directory().join(PROBE_NAME);
        // Loaders with layers read the first list, and those without them the second.
        for variable in ["OPENCL_LAYERS", "OCL_ICD_FILENAMES"] {
            let existing = env::var_os(variable).unwrap_or_default();
            let entries = existing.as_bytes().split(|byte| *byte == b':');
            // Under another `kernelscope run`, two probes would each count every call.
            let theirs = entries
                .filter(|entry| !entry.is_empty() && !entry.ends_with(PROBE_NAME.as_bytes()));
            // Last, the probe is the layer nearest to the program.
            let entries: Vec<_> = theirs.chain([probe.as_os_str().as_bytes()]).collect();
            let list = OsString::from_vec(entries.join(&b':'));
            program.env(variable, &list).env(format!("KERNELSCOPE_{variable}"), list);
        }
        program.env(SESSION_VARIABLE, self.directory()).env(PROBE_VARIABLE, &probe);

        let mut notices = Vec::new();
        for (variable, what) in SINGLE_PLACES {
            match env::var_os(variable)
                .filter(|tool| !tool.is_empty() && !Path::new(tool).ends_with(PROBE_NAME))
            {
                Some(_) => notices
                    .push(format!("Another tool gets {what}. Unset {variable} to see that here.")),
                None => _ = program.env(variable, &probe),
            }
        }
        notices
    }
}

/// Removes a folder if it is a run's.
pub fn remove(directory: &Path) {
    let has_our_name =
        directory.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()));
    if has_our_name && directory.join(PROBE_NAME).exists() {
        let _ = fs::remove_dir_all(directory);
    }
}
