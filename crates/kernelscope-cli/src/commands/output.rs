//! Where a command's result goes.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernelscope_core::profile::has_signature;
use kernelscope_core::text::Layout;

use crate::formats;

pub enum Output<'a> {
    Standard,
    File(&'a Path),
}

impl<'a> Output<'a> {
    pub fn checked(path: Option<&'a Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::Standard) };
        let is_profile = path.is_file() && File::open(path).is_ok_and(has_signature);
        ensure!(
            !is_profile,
            "cannot write {}: it is a profile; choose another name for the report",
            path.display()
        );
        ensure!(
            path.extension().is_none_or(|ending| ending != "kscope"),
            "cannot write {}: a report is no profile; end its name with .html, .json, .csv, .md or .txt",
            path.display()
        );
        Ok(Self::File(path))
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Standard => formats::text::layout_of(&io::stdout()),
            Self::File(_) => Layout::default(),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(path) => {
                fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
            }
            Self::Standard => {
                match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
                    // A reader that has seen enough, such as `head`, is no error.
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                        bail!("cannot write to standard output: {error}")
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    pub fn write_binary(&self, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        let is_screen = matches!(self, Self::Standard) && io::stdout().is_terminal();
        ensure!(!is_screen, "a trace is not for a terminal; add -o app.pftrace");
        self.write(&make()?)
    }
}
