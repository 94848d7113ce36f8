//! Why a run's figures cannot vouch for its budgets.

use kernelscope_core::Profile;
use kernelscope_core::profile::{Ending, Run};
use kernelscope_core::report::ExecutionStatistics;
use kernelscope_core::text::units::counted;

const CRASHES: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
];

pub fn crash_in(profile: &Profile) -> Option<String> {
    profile.runs.iter().find_map(|run| match run.ending? {
        Ending::Signal(signal) if CRASHES.contains(&signal) => {
            Some(format!("The program crashed, with signal {signal}."))
        }
        // That is how a shell around the program tells of it.
        Ending::Exit(code) if CRASHES.contains(&(code - 128)) => {
            Some(format!("The program exited with status {code}, which stands for a crash."))
        }
        _ => None,
    })
}

/// A profile that the library has saved has no ending, and needs none.
fn cut_in(run: &Run) -> Option<String> {
    Some(match run.ending {
        Some(Ending::Exit(code @ 1..)) if !CRASHES.contains(&(code - 128)) => {
            format!("The program exited with status {code}.")
        }
        // What `--duration` asked for is all there.
        _ if run.went_on => return None,
        Some(Ending::Signal(signal)) if !CRASHES.contains(&signal) => {
            format!("The program was stopped by signal {signal}.")
        }
        _ if run.recorder.is_some() => "The profile was saved before the run's end.".into(),
        _ if run.processes_missed > 0 => "Not every process was measured to its end.".into(),
        _ => return None,
    })
}

pub fn cuts_in(profile: &Profile) -> Vec<String> {
    let losses = [
        (profile.lost.dropped, "Events were dropped, so any figure may be wrong."),
        (
            profile.lost.names_over_limit,
            "Some names were counted together, so a budget may miss a part of its subject.",
        ),
    ];
    let losses = losses.into_iter().filter(|(number, _)| *number > 0).map(|(_, text)| text.into());
    profile.runs.iter().find_map(cut_in).into_iter().chain(losses).collect()
}

pub fn gap_in(kernel: &ExecutionStatistics) -> Option<String> {
    let untimed = kernel.successful_executions.saturating_sub(kernel.timing.count);
    let missing = untimed.saturating_add(kernel.unfinished_executions);
    (missing > 0).then(|| {
        format!("{} has no time for {}.", kernel.display_name, counted(missing, "execution"))
    })
}
