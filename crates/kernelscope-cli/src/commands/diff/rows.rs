//! Matching the two sides by name, and judging each pair.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::noise::{Test, Verdict};
use super::side::{Figures, Side, Sizes};

/// The chance of a false alarm in a whole comparison.
const ALPHA: f64 = 0.05;
/// A side needs this many calls, or else this many runs.
const FEWEST_CALLS: f64 = 10.0;
const FEWEST_RUNS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Milliseconds for a launch.
    Kernel,
    /// The share of a kernel's launches that failed.
    Failures,
    /// Milliseconds for a call.
    Scope,
    /// Bytes at the peak.
    Memory,
    /// Milliseconds in a run.
    Builds,
}

impl Kind {
    /// Its part of [`ALPHA`], the least change that is no trifle, and whether it is a time.
    fn rules(self) -> (f64, f64, bool) {
        match self {
            Self::Kernel => (0.6, 0.000_1, true),
            Self::Failures => (0.05, 0.01, false),
            Self::Scope => (0.2, 0.000_1, true),
            Self::Memory => (0.05, 1_048_576.0, false),
            Self::Builds => (0.1, 20.0, true),
        }
    }
}

#[derive(Serialize)]
pub struct Row {
    pub kind: Kind,
    pub name: String,
    pub verdict: Verdict,
    pub base: Option<f64>,
    pub new: Option<f64>,
    pub change_percent: Option<f64>,
    /// The least rise that would have stood out.
    pub noise_percent: Option<f64>,
    /// In an average run; for kernels, without first launches.
    pub base_calls: Option<u64>,
    pub new_calls: Option<u64>,
    /// Why it is inconclusive, where that is not noise.
    pub reason: Option<&'static str>,
    /// Of all its calls in both sides, roughly.
    #[serde(skip)]
    pub time_ns: f64,
}

/// One figure, from the runs of each side that have it.
struct Pair {
    kind: Kind,
    name: String,
    figures: [Vec<f64>; 2],
    is_present: [bool; 2],
    /// In an average run of each side.
    calls: [Option<u64>; 2],
    /// The calls that each side's figures rest on.
    evidence: [f64; 2],
    /// Of all calls, and of those.
    time_ns: [(f64, f64); 2],
}

fn mean(figures: &[f64]) -> Option<f64> {
    (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
}

fn whole(
    kind: Kind,
    name: &str,
    sides: [&Side; 2],
    figure: impl Fn(&Figures) -> Option<f64>,
) -> Option<Pair> {
    let figures: [Vec<_>; 2] = sides.map(|side| side.runs.iter().filter_map(&figure).collect());
    let has_any = figures.iter().flatten().any(|figure| *figure > 0.0);
    has_any.then(|| Pair {
        kind,
        name: name.into(),
        figures,
        is_present: [true; 2],
        calls: [None; 2],
        evidence: [1.0; 2],
        time_ns: [(0.0, 0.0); 2],
    })
}

/// Each run's figure is its medians at the sizes that all runs have, in one and the same mix.
fn timed(
    kind: Kind,
    name: &str,
    sides: [&Side; 2],
    sizes: impl Fn(&Figures) -> Option<&Sizes>,
) -> Pair {
    let runs: [Vec<_>; 2] = sides.map(|side| side.runs.iter().filter_map(&sizes).collect());
    let all = || runs.iter().flatten();
    let is_common =
        |size: &&Vec<u64>| all().all(|run| run.get(*size).is_some_and(|calls| calls.count > 0));
    let common: Vec<_> = all().take(1).flat_map(|run| run.keys()).filter(is_common).collect();
    let count_in = |side: &[&Sizes], size: &Vec<u64>| {
        side.iter().map(|run| run[size].count as f64).sum::<f64>()
    };
    let weights: Vec<_> =
        common.iter().map(|size| count_in(&runs[0], size) + count_in(&runs[1], size)).collect();
    let figure = |run: &&Sizes| {
        let weighted: f64 =
            common.iter().zip(&weights).map(|(size, weight)| run[*size].median_ns * weight).sum();
        mean(&weights).map(|weight| weighted / weight / weights.len() as f64 / 1e6)
    };
    let calls = |run: &&Sizes| run.values().map(|calls| calls.count as f64).sum();
    let time = |side: &[&Sizes], wanted: &dyn Fn(&Vec<u64>) -> bool| {
        let sizes = side.iter().copied().flatten().filter(|(size, _)| wanted(size));
        sizes.map(|(_, calls)| calls.median_ns * calls.count as f64).sum()
    };
    Pair {
        kind,
        name: name.into(),
        figures: runs.each_ref().map(|side| side.iter().filter_map(figure).collect()),
        time_ns: runs
            .each_ref()
            .map(|side| (time(side, &|_| true), time(side, &|size| common.contains(&size)))),
        is_present: runs.each_ref().map(|side| !side.is_empty()),
        calls: runs.each_ref().map(|side| {
            mean(&side.iter().map(calls).collect::<Vec<_>>()).map(|calls| calls as u64)
        }),
        evidence: runs.each_ref().map(|side| common.iter().map(|size| count_in(side, size)).sum()),
    }
}

fn pairs(sides: [&Side; 2]) -> Vec<Pair> {
    let runs = || sides.into_iter().flat_map(|side| &side.runs);
    let mut pairs = Vec::new();
    for name in runs().flat_map(|run| run.kernels.keys()).collect::<BTreeSet<_>>() {
        if pairs
            .push_mut(timed(Kind::Kernel, name, sides, |run| Some(&run.kernels.get(name)?.sizes)))
            .is_present
            == [true; 2]
        {
            pairs.extend(whole(Kind::Memory, name, sides, |run| {
                Some(run.kernels.get(name)?.peak_bytes? as f64)
            }));
            pairs.extend(whole(Kind::Failures, name, sides, |run| {
                Some(run.kernels.get(name)?.failure_share)
            }));
        }
    }
    for name in runs().flat_map(|run| run.scopes.keys()).collect::<BTreeSet<_>>() {
        pairs.push(timed(Kind::Scope, name, sides, |run| run.scopes.get(name)));
    }
    pairs.extend(whole(Kind::Memory, "(all device memory)", sides, |run| {
        Some(run.peak_bytes? as f64)
    }));
    pairs
        .extend(whole(Kind::Builds, "(all builds)", sides, |run| Some(run.build_ns? as f64 / 1e6)));
    pairs
}

impl Pair {
    /// How much of the run it is.
    fn weight(&self) -> f64 {
        (self.evidence[0] + self.evidence[1]) * mean(&self.figures.concat()).unwrap_or(0.0)
    }

    /// `share` is its part of its kind's chance of a false alarm.
    fn judge(self, share: f64, threshold: f64) -> Row {
        let ((part, least, is_time), [base, new]) =
            (self.kind.rules(), self.figures.each_ref().map(|figures| mean(figures)));
        let has_enough = [0, 1].iter().all(|&side| {
            !is_time
                || self.figures[side].len() >= FEWEST_RUNS
                || self.evidence[side] >= FEWEST_CALLS
        });
        let reason = match self.time_ns.iter().any(|(all, compared)| *compared < all / 2.0) {
            true => Some("other sizes"),
            false => (!has_enough).then_some("too few"),
        };
        let has_enough = reason.is_none();
        // So that 0 has a logarithm.
        let [from, to] = self.figures.each_ref().map(|figures| {
            figures.iter().map(|figure| figure.max(least / 100.0)).collect::<Vec<_>>()
        });
        let outcome = base
            .and(new)
            .map(|_| Test { is_time, alpha: ALPHA * part * share, threshold }.judge(&from, &to));
        let verdict = match (self.is_present, outcome.as_ref().filter(|_| has_enough)) {
            ([false, _], _) => Verdict::Added,
            ([_, false], _) => Verdict::Removed,
            (_, None) => Verdict::Inconclusive,
            _ if base.zip(new).is_some_and(|(base, new)| (new - base).abs() < least) => {
                Verdict::NoChange
            }
            (_, Some(outcome)) => outcome.verdict,
        };
        let outcome = outcome.filter(|_| base > Some(0.0) && new > Some(0.0));
        Row {
            kind: self.kind,
            name: self.name,
            verdict,
            reason: reason.filter(|_| verdict == Verdict::Inconclusive),
            time_ns: self.time_ns[0].0 + self.time_ns[1].0,
            base,
            new,
            change_percent: outcome.as_ref().map(|outcome| 100.0 * outcome.change),
            noise_percent: outcome.filter(|_| has_enough).map(|outcome| 100.0 * outcome.noise),
            base_calls: self.calls[0],
            new_calls: self.calls[1],
        }
    }
}

/// The worst news of each kind first, and then the largest.
pub fn compare(sides: [&Side; 2], threshold: f64) -> Vec<Row> {
    let mut pairs: Vec<_> = pairs(sides).into_iter().map(|pair| (pair.weight(), pair)).collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut wholes = BTreeMap::<_, (f64, f64)>::new();
    for (weight, pair) in &pairs {
        let (count, all) = wholes.entry(pair.kind).or_default();
        (*count, *all) = (*count + 1.0, *all + weight);
    }
    let rows = pairs.into_iter().map(|(weight, pair)| {
        // Half is shared equally and half by weight, so that many trifles cannot hide what matters.
        let (count, all) = wholes[&pair.kind];
        pair.judge((1.0 / count).midpoint(weight / all.max(f64::MIN_POSITIVE)), threshold)
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| (row.kind, row.verdict));
    rows
}
