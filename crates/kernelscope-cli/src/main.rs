//! The `kernelscope` command.

mod commands;
mod formats;
mod profiles;
mod session;
mod workload;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use commands::{cache, check, completions, demo, diff, doctor, report, run, top};

/// A profiler for compute kernels that is cheap enough to leave on.
#[derive(Parser)]
#[command(name = "kernelscope", version, after_help = EXAMPLES)]
enum Command {
    Run(run::Arguments),
    Report(report::Arguments),
    Diff(diff::Arguments),
    Check(check::Arguments),
    Top(top::Arguments),
    Cache(cache::Arguments),
    /// Check what is installed and what can be profiled, and say how to mend the rest
    Doctor,
    /// Profile a small built-in workload
    Demo,
    Completions(completions::Arguments),
    #[command(subcommand, hide = true)]
    Workload(workload::Task),
    #[command(hide = true)]
    Witness,
}

const EXAMPLES: &str = "Examples:
  kernelscope run -- ./app --size 4096
  kernelscope report app.kscope --kernel blur
  kernelscope report app.kscope -o app.html
  kernelscope diff base/ new/";

fn main() -> ExitCode {
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    // `run` passes on the program's status, so its own failures need one that stands apart.
    let failure = if is_run { session::CANNOT_START } else { 2 };
    let outcome = match Command::try_parse() {
        Ok(Command::Run(arguments)) => run::run(arguments),
        Ok(Command::Report(arguments)) => report::run(arguments),
        Ok(Command::Diff(arguments)) => diff::run(arguments),
        Ok(Command::Check(arguments)) => check::run(arguments),
        Ok(Command::Top(arguments)) => top::run(arguments),
        Ok(Command::Completions(arguments)) => completions::run(arguments, &Command::command()),
        Ok(Command::Cache(arguments)) => cache::run(arguments),
        Ok(Command::Doctor) => doctor::run(),
        Ok(Command::Demo) => demo::run(),
        Ok(Command::Workload(task)) => task.run(),
        Ok(Command::Witness) => session::Witness::serve(),
        Err(usage) => {
            let _ = usage.print();
            Ok(if usage.use_stderr() { failure } else { 0 })
        }
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        commands::say(format_args!("{error:#}"));
        failure
    }))
}
