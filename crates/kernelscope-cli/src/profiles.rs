//! Reading the profiles that a command is given.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressIterator, ProgressStyle};
use jiff::Timestamp;
use kernelscope_core::profile::{ReadError, Run};
use kernelscope_core::{MAX_LISTED_PROCESSES, Merge, Profile};

use crate::session::host;
use crate::session::processes::has_ended;

const LONGEST_FINISH: Duration = Duration::from_secs(3);
/// Beyond this many, devices are added up by model, as those of ranks always are.
const MAX_DEVICES_APART: usize = 64;

/// A folder stands for the profiles in it.
pub fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = path.read_dir().with_context(|| format!("cannot read {}", path.display()))?;
        // macOS leaves hidden companions in the folders that it copies.
        let shown = entries
            .flatten()
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut found: Vec<_> = shown
            .map(|entry| entry.path())
            .filter(|file| file.extension() == Some("kscope".as_ref()))
            .collect();
        ensure!(
            !found.is_empty(),
            "{} has no .kscope file; record some there with `kernelscope run -o`",
            path.display()
        );
        found.sort();
        files.append(&mut found);
    }
    Ok(files)
}

/// After a run's process group was killed, its collector goes on for a moment to save the rest.
fn read(path: &Path) -> Result<Profile, ReadError> {
    let open = || Profile::read(File::open(path)?);
    let profile = open()?;
    let [run @ Run { recorder: Some(recorder), .. }] = &profile.runs[..] else {
        return Ok(profile);
    };
    let is_recent = run.time_at(run.duration_ns).duration_until(Timestamp::now()).as_secs() < 60;
    if !is_recent || run.host != host() || !has_ended(recorder.front) {
        return Ok(profile);
    }
    let began = Instant::now();
    while !has_ended(recorder.collector) && began.elapsed() < LONGEST_FINISH {
        std::thread::sleep(Duration::from_millis(5));
    }
    open()
}

/// One at a time, refusing a run that has come before.
pub fn each(files: &[PathBuf]) -> impl Iterator<Item = Result<Profile>> {
    let style = ProgressStyle::with_template("Reading profiles {wide_bar} {pos}/{len}")
        .expect("it is valid");
    let bar =
        if files.len() > 1 { ProgressBar::new(files.len() as u64) } else { ProgressBar::hidden() };
    let mut seen = HashMap::<_, &Path>::new();
    files.iter().progress_with(bar.with_style(style).with_finish(ProgressFinish::AndClear)).map(move |path| {
        let profile = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(earlier) = profile.runs.iter().map(Run::identity).find_map(|run| seen.insert(run, path)) {
            let (earlier, path) = (earlier.display(), path.display());
            bail!("{earlier} and {path} hold the same run, which would count twice; pass one of them");
        }
        Ok(profile)
    })
}

pub fn merged(paths: &[PathBuf], keeps_traces: bool) -> Result<Profile> {
    let files = files_in(paths)?;
    let (mut all, mut listed, mut is_folding) = (Profile::default(), 0, false);
    for profile in each(&files) {
        let mut profile = profile?;
        if files.len() == 1 {
            return Ok(profile);
        }
        profile.traces.retain(|_| keeps_traces);
        for run in &mut profile.runs {
            run.processes.truncate(MAX_LISTED_PROCESSES - listed);
            listed += run.processes.len();
        }
        if !is_folding && all.devices.len() > MAX_DEVICES_APART {
            let apart = std::mem::take(&mut all);
            all.fold_in(apart);
            is_folding = true;
        }
        match is_folding || profile.runs.iter().any(|run| run.rank.is_some()) {
            true => all.fold_in(profile),
            false => all.merge_from(&profile),
        }
    }
    Ok(all)
}
