//! A file for each command. Each returns the process's exit status.

pub mod cache;
pub mod check;
pub mod completions;
pub mod demo;
pub mod diff;
pub mod doctor;
mod output;
pub mod report;
pub mod run;
pub mod top;

use std::fmt::Display;
use std::io::{self, Write};

use kernelscope_core::report::RunSummary;
use kernelscope_core::text::Page;

use output::Output;

/// Tells the user something on stderr. If that is closed, there is nobody to tell.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "kernelscope: {message}");
}

fn print(text: &str) -> anyhow::Result<()> {
    Output::Standard.write(text.as_bytes())
}

/// The first few of the names that the user could have meant.
fn choices(mut names: impl Iterator<Item = String>) -> String {
    let shown: Vec<_> = names.by_ref().take(10).collect();
    shown.join(", ") + if names.next().is_some() { ", …" } else { "" }
}

/// What whoever acts on a verdict must know of a run.
fn doubts_about(run: &RunSummary) -> Vec<String> {
    let has_failed = run.signal.is_some() || run.exit_code.is_some_and(|code| code != 0);
    let failure = has_failed.then_some("The program failed, or was killed.");
    failure.into_iter().chain(Page::warnings(run).sentences()).map(String::from).collect()
}
