//! The two ways in: as a loader's layer, and as a stand-in driver for loaders that have no layers.
#![allow(unsafe_code)]

mod chosen_file;
mod layer;
mod stand_in;

use std::os::unix::ffi::OsStrExt;

use super::driver::{Driver, NEEDED};
use super::hooks;
use crate::libraries::{self, Library};
use crate::process::Process;

pub const TOO_MANY: &str =
    "The program uses more than 16 OpenCL loaders and drivers; calls to the others are not seen.";

fn notice(text: &str) {
    if let Some(process) = Process::current() {
        process.notice(text);
    }
}

/// The hooks to put in place of `table`'s entries, with their places. It is `None`, and the user
/// is told why, if the table cannot be used.
///
/// # Safety
/// `table` must be a dispatch table, or the start of one.
unsafe fn hooks_for(table: &[usize], patched: bool) -> Option<Vec<(usize, usize)>> {
    let entry = |index: usize| table.get(index).copied().filter(|real| *real != 0);
    if let Some(index) = NEEDED.into_iter().find(|index| entry(*index).is_none()) {
        notice(&format!("A driver is not profiled: {}", hooks::lacking(index)));
        return None;
    }
    // The probe calls through them at exit, after the program may have closed its loader.
    Library::pin(libraries::calling_files().next());
    Library::pin(libraries::file_of(entry(NEEDED[0])?));
    // SAFETY: the caller vouches for the entries, and their library is now pinned.
    let Some(slot) = (unsafe { Driver::register(table, patched) }) else {
        notice(TOO_MANY);
        return None;
    };
    // An entry that the library lacks stays missing, as it would be without the probe.
    let present = hooks::all().filter(|hook| entry(hook.entry.index).is_some());
    Some(present.map(|hook| (hook.entry.index, hook.shims[slot] as usize)).collect())
}

/// Whether calling through `table` would lead back into the probe.
fn is_hooked(table: &[usize]) -> bool {
    hooks::all().any(|hook| {
        table.get(hook.entry.index).is_some_and(|real| hook.shims.contains(&(*real as *const ())))
    })
}

/// Loaders split their lists in place, which cuts the probe, at the end, off from the program's
/// children. `kernelscope run` keeps a copy of each list to put back.
fn restore_list(variable: &str) {
    let saved = std::env::var_os(format!("KERNELSCOPE_{variable}"));
    if let Some((saved, current)) = saved.zip(std::env::var_os(variable))
        && saved
            .as_bytes()
            .strip_prefix(current.as_bytes())
            .is_some_and(|rest| rest.starts_with(b":"))
    {
        // SAFETY: for a variable that exists, the C library only swaps one pointer, and it frees
        // nothing that another thread could be reading.
        unsafe { std::env::set_var(variable, saved) };
    }
}

fn own_path() -> String {
    libraries::own_file().unwrap_or_default().display().to_string()
}
