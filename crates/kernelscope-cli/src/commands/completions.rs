//! `kernelscope completions`: prints a shell's completion script.

use anyhow::Result;
use clap_complete::Shell;

use super::Output;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    shell: Shell,
}

const EXAMPLES: &str = "Examples:
  source <(kernelscope completions bash)
  kernelscope completions fish > ~/.config/fish/completions/kernelscope.fish";

pub fn run(arguments: Arguments, all: &clap::Command) -> Result<u8> {
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut shown =
        clap::Command::new("kernelscope").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut shown, "kernelscope", &mut script);
    Output::Standard.write(&script).map(|()| 0)
}
