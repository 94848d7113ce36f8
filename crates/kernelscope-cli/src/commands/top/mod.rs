//! `kernelscope top`: a live view of a run.

mod finding;
mod view;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kernelscope_core::{Profile, Report};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use finding::Watched;
use view::View;

/// Watch a run that is in progress
///
/// Keys: w switches between the last seconds and the whole run, s changes the order, the arrows
/// scroll, and q quits.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Of `kernelscope run`, or of any process under it [default: your only run]
    pid: Option<u32>,
}

const EXAMPLES: &str = "Examples:
  kernelscope top
  kernelscope top $(pgrep -n python)";

const RECENT_NS: u64 = 5_000_000_000;
const BETWEEN_FETCHES: Duration = Duration::from_millis(500);

pub fn run(arguments: Arguments) -> Result<u8> {
    let watched = Watched::find(arguments.pid)?;
    ensure!(
        io::stdout().is_terminal(),
        "top needs a terminal; `kernelscope report` also reads the profile of a run in progress"
    );
    let outcome = ratatui::try_init().and_then(|mut terminal| watch(&watched, &mut terminal));
    ratatui::restore();
    Ok(outcome.map(|()| 0)?)
}

/// The latest profile, and those back to one that is at least [`RECENT_NS`] older.
#[derive(Default)]
struct History(VecDeque<Arc<Profile>>);

fn length_ns(profile: &Profile) -> u64 {
    profile.runs.first().map_or(0, |run| run.duration_ns)
}

impl History {
    /// Returns whether it is news.
    fn add(&mut self, mut profile: Profile) -> bool {
        // Whoever watches needs no notice that the run is still going on.
        profile.runs.iter_mut().for_each(|run| run.recorder = None);
        let (now_ns, start) = (length_ns(&profile), |profile: &Profile| {
            profile.runs.first().map(|run| run.started_at)
        });
        // It begins again when its delay is over.
        self.0.retain(|earlier| start(earlier) == start(&profile));
        if self.0.back().is_some_and(|latest| length_ns(latest) == now_ns) {
            return false;
        }
        self.0.push_back(profile.into());
        while self.0.get(1).is_some_and(|next| now_ns.saturating_sub(length_ns(next)) >= RECENT_NS)
        {
            self.0.pop_front();
        }
        true
    }

    fn report(&self, is_whole: bool) -> Report {
        match (self.0.front(), self.0.back()) {
            (Some(oldest), Some(latest)) if !is_whole && self.0.len() > 1 => {
                Report::new(latest.since(oldest))
            }
            (_, latest) => Report::new(latest.cloned().unwrap_or_default()),
        }
    }
}

fn watch(watched: &Watched, terminal: &mut DefaultTerminal) -> io::Result<()> {
    let (mut history, mut view, mut next_fetch) =
        (History::default(), View::default(), Instant::now());
    let mut report = history.report(true);
    loop {
        if !view.has_ended && Instant::now() >= next_fetch {
            let began = Instant::now();
            let fetched = watched.fetch();
            view.has_ended = fetched.is_none() && !watched.is_running();
            if fetched.is_some_and(|profile| history.add(profile)) {
                report = history.report(view.is_whole);
            }
            next_fetch = began + BETWEEN_FETCHES.max(10 * began.elapsed());
        }
        terminal.draw(|frame| view.draw(&report, frame))?;
        if !event::poll(BETWEEN_FETCHES / 2)? {
            continue;
        }
        let Event::Key(key) = event::read()? else { continue };
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
            KeyCode::Char('w') => {
                view.is_whole ^= true;
                report = history.report(view.is_whole);
            }
            KeyCode::Char('s') => view.order += 1,
            KeyCode::Down | KeyCode::Char('j') => view.skipped += 1,
            KeyCode::Up | KeyCode::Char('k') => view.skipped = view.skipped.saturating_sub(1),
            _ => {}
        }
    }
}
