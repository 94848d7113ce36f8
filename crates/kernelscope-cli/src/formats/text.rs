//! Fitting text to where it goes.

use std::env;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use kernelscope_core::text::Layout;

pub fn layout_of(stream: &(impl IsTerminal + AsFd)) -> Layout {
    let columns = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let terminal = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into());
    let no_colour = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_dumb = env::var_os("TERM").is_some_and(|name| name == "dumb");
    let default = Layout::default();
    Layout {
        width: terminal.or(columns).unwrap_or(default.width),
        colour: stream.is_terminal() && !no_colour && !is_dumb,
        ..default
    }
}
