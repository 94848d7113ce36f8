//! A file for each command. Each returns the process's exit status.

pub mod cache;
pub mod demo;
pub mod doctor;
pub mod report;
pub mod run;

use std::fmt::Display;
use std::io::{self, Write};

/// Tells the user something on stderr. If that is closed, there is nobody to tell.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "kernelscope: {message}");
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}
