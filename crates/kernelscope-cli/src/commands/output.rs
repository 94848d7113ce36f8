//! Where a command's result goes.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernelscope_core::profile::has_signature;
use kernelscope_core::text::Layout;

use crate::formats::recognition::{START_BYTES, is_report};
use crate::formats::{self, Format};

const ENDINGS: &str = ".html, .json, .csv, .md, .txt or .pftrace";

pub enum Output<'a> {
    Standard,
    File(&'a Path),
}

impl<'a> Output<'a> {
    pub fn checked(path: Option<&'a Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != "-") else { return Ok(Self::Standard) };
        let shown = path.display();
        let mut start = Vec::new();
        if path.is_file() {
            File::open(path)
                .and_then(|file| file.take(START_BYTES).read_to_end(&mut start))
                .with_context(|| format!("cannot tell whether {shown} may be replaced"))?;
        }
        ensure!(
            !has_signature(&start[..]),
            "cannot write {shown}: it is a profile; choose another name for the report"
        );
        ensure!(
            start.is_empty() || is_report(&start),
            "cannot write {shown}: it exists and is not a report; choose another name, or remove it"
        );
        ensure!(
            path.extension().is_none_or(|ending| ending != "kscope"),
            "cannot write {shown}: a report is no profile; end its name with {ENDINGS}"
        );
        Ok(Self::File(path))
    }

    /// The one that the file's name asks for.
    pub fn format(&self) -> Result<Format> {
        match self {
        Self::File(path) if path.extension().is_some() => Format::for_file(path).with_context(|| format!("cannot tell a format from the name {}; end it with {ENDINGS}, or add --format", path.display())),
        _ => Ok(Format::Text),
    }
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
