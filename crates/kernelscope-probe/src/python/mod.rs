//! What Python's frameworks know and CUDA does not: their compile caches and their allocators.
//!
//! When CUDA starts in a Python program, the probe has the interpreter run `frameworks.py` at its
//! next safe point. Nothing in the program's environment or on its path is changed for that.

mod allocator;
mod interpreter;
mod reports;

use std::os::unix::ffi::OsStrExt;

use interpreter::{Interpreter, Job, Locked, Raised};

use crate::libraries;

struct InstallHooks;

impl Job for InstallHooks {
    fn run(python: Locked) -> Result<(), Raised> {
        const SOURCE: &str = concat!(include_str!("frameworks.py"), "\0");
        let probe = libraries::own_file().unwrap_or_default();
        python.execute(SOURCE, c"PROBE", probe.as_os_str().as_bytes())
    }
}

/// Does nothing unless the process runs Python 3.9 or later.
pub fn enter() {
    if let Some(interpreter) = Interpreter::running() {
        interpreter.schedule::<InstallHooks>();
    }
}
