//! Reading the figures, and switching and resetting the recording.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kernelscope_core::profile::{Process, Run};
use kernelscope_core::{Profile, Report, recorded};
use kernelscope_scopes::heap::uncounted;
use kernelscope_scopes::{Place, Store};
use kernelscope_wire::totals::Header;

use crate::Parent;

static ENABLED: AtomicBool = AtomicBool::new(true);

/// Switches recording on or off, for the whole process. It is on at first. Scopes that are open
/// are still recorded when they end.
///
/// ```
/// kernelscope::set_enabled(false);
/// {
///     kernelscope::scope!("unseen");
/// }
/// assert!(!kernelscope::is_enabled());
/// assert!(kernelscope::report().scope("unseen").is_none());
/// ```
pub fn set_enabled(enabled: bool) {
    ENABLED.store(enabled, Relaxed);
}

/// Whether new scopes are recorded. With the feature `off` they never are.
#[inline(always)]
pub fn is_enabled() -> bool {
    !cfg!(feature = "off") && ENABLED.load(Relaxed)
}

/// The process's store, or that of the [`isolated`] work that this thread is doing.
fn with_store<R>(work: impl FnOnce(&Store) -> R) -> Option<R> {
    (!cfg!(feature = "off")).then(|| uncounted(|| work(&Place::current().store)))
}

/// The figures so far. Any thread may ask at any time, and no other is held up by it.
///
/// It has every call that had ended when it was asked for. Device work that only the probe sees is
/// in the profile of `kernelscope run`, and not here.
///
/// ```
/// use std::time::Duration;
///
/// let before = kernelscope::report();
/// {
///     kernelscope::scope!("slow");
///     std::thread::sleep(Duration::from_millis(5));
/// }
/// let report = kernelscope::report().since(&before);
/// assert_eq!(report.hot_spots(1)[0].name, "slow");
/// assert_eq!(report.over_p95(Duration::from_millis(1)).len(), 1);
///
/// println!("{report}");
/// let json = serde_json::to_string(&report)?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("app.kscope");
/// report.save(path)?; // for `kernelscope report`
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn report() -> Report {
    with_store(report_of).unwrap_or_else(|| Report::new(Profile::default()))
}

fn report_of(store: &Store) -> Report {
    let totals = store.totals();
    let command: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let program = command.first().and_then(|path| std::path::Path::new(path).file_name());
    let name = program.unwrap_or_default().to_string_lossy().into();
    let host = gethostname::gethostname().to_string_lossy().into();
    let mut run = Run { command, host, tags: store.tags(), process_count: 1, ..Run::default() };
    let mut profile = recorded::read(totals, &run);
    run.started_at = recorded::began_at(totals);
    run.duration_ns = store.now_ns().saturating_sub(totals.header(Header::ResetAt).load(Relaxed));
    run.processes.push(Process { pid: std::process::id(), name, launches: profile.launches() });
    profile.name_functions();
    profile.runs.push(run);
    Report::new(profile)
}

/// Forgets the figures so far, such as those of a warm-up. Tags stay, and scopes that are open are
/// recorded whole when they end. Under `kernelscope run`, what the probe has seen stays too.
///
/// ```
/// for round in 0..5 {
///     if round == 2 {
///         kernelscope::reset();
///     }
///     kernelscope::scope!("round");
/// }
/// assert_eq!(kernelscope::report().scope("round").unwrap().count, 3);
/// ```
pub fn reset() {
    with_store(Store::reset);
}

/// Labels the run, as `kernelscope run --tag` does. All tags together may have 32 KiB.
///
/// ```
/// kernelscope::set_tag("batch", 64);
/// assert_eq!(kernelscope::report().run.tags["batch"], "64");
/// ```
pub fn set_tag(key: &str, value: impl std::fmt::Display) {
    with_store(|store| store.set_tag(key, &value.to_string()));
}

/// Runs `work` with figures of its own, and returns them beside its result. So tests can profile
/// in parallel without seeing each other.
///
/// Inside it, [`report()`], [`reset`] and [`set_tag`] concern those figures alone. Work on other
/// threads belongs to it if it runs under a [`Parent`] from inside.
///
/// ```
/// let (answer, report) = kernelscope::isolated(|| {
///     kernelscope::scope!("think");
///     42
/// });
/// assert_eq!((answer, report.scope("think").unwrap().count), (42, 1));
/// assert!(kernelscope::report().scope("think").is_none());
/// ```
pub fn isolated<R>(work: impl FnOnce() -> R) -> (R, Report) {
    if cfg!(feature = "off") {
        return (work(), report());
    }
    let store = Store::apart();
    let result = Parent(Some(Place::root_of(Arc::clone(&store)))).run(work);
    (result, uncounted(move || report_of(&store)))
}
