//! Telling a change from noise.
//!
//! The launches of one run share its clock speed, its memory layout and its neighbours, so they are
//! not independent. Each run gives one figure, and only the spread between runs counts as evidence.
//! Figures are compared by their logarithms.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The spread that times are taken to have at least, when there are too few runs to measure it.
const ASSUMED_SPREAD: f64 = 0.12;
/// Percentiles are no finer than this.
const LEAST_SPREAD: f64 = 0.008;
/// The degrees of freedom from which the measured spread is trusted.
const ENOUGH_FREEDOM: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regression,
    Improvement,
    Added,
    Removed,
    Inconclusive,
    NoChange,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Regression => "REGRESSION",
            Self::Improvement => "improvement",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Inconclusive => "inconclusive",
            Self::NoChange => "no change",
        }
    }
}

pub struct Test {
    /// Sizes are the same in every run unless they are seen to differ.
    pub is_time: bool,
    /// The chance of a false alarm that this figure is allowed.
    pub alpha: f64,
    /// Changes by a smaller share are no news.
    pub threshold: f64,
}

pub struct Outcome {
    pub verdict: Verdict,
    /// Of the geometric means, as a share.
    pub change: f64,
    /// The least rise that would have stood out.
    pub noise: f64,
}

/// The mean of the logarithms without a fifth of the figures at each end, the squares by which they
/// spread with those ends drawn in, and the number that are left.
fn trimmed(figures: &[f64], trims: bool) -> [f64; 3] {
    let mut logs: Vec<_> = figures.iter().map(|figure| figure.ln()).collect();
    logs.sort_by(f64::total_cmp);
    let ends = if trims { logs.len() / 5 } else { 0 };
    let kept = &logs[ends..logs.len() - ends];
    let drawn_in = || logs.iter().map(|log| log.clamp(kept[0], kept[kept.len() - 1]));
    let (centre, count) = (drawn_in().sum::<f64>() / logs.len() as f64, kept.len() as f64);
    [kept.iter().sum::<f64>() / count, drawn_in().map(|log| (log - centre).powi(2)).sum(), count]
}

impl Test {
    /// The difference of the sides, and the margin that noise could explain.
    fn measure(&self, base: &[f64], new: &[f64], trims: bool, alpha: f64) -> (f64, f64) {
        let [[base_mean, base_squares, base_count], [new_mean, new_squares, new_count]] =
            [base, new].map(|side| trimmed(side, trims));
        let freedom = base_count + new_count - 2.0;
        let measured = ((base_squares + new_squares) / freedom.max(1.0)).sqrt();
        // With this many degrees of freedom, Student's distribution is the normal one.
        let known = 10_000.0;
        let (spread, freedom) = match self.is_time {
            _ if freedom >= ENOUGH_FREEDOM => (measured.max(LEAST_SPREAD), freedom),
            true => (measured.max(ASSUMED_SPREAD), known),
            false => (measured, known),
        };
        let critical =
            StudentsT::new(0.0, 1.0, freedom).map_or(f64::MAX, |t| t.inverse_cdf(1.0 - alpha));
        (new_mean - base_mean, critical * spread * (1.0 / base_count + 1.0 / new_count).sqrt())
    }

    /// Each side has a positive figure for each of its runs.
    pub fn judge(&self, base: &[f64], new: &[f64]) -> Outcome {
        // One disturbed run would hide any change, so Yuen's test on trimmed means gets half the chance.
        let (step, margin) = match base.len().max(new.len()) {
            ..5 => self.measure(base, new, false, self.alpha),
            _ => {
                let [whole, inner] =
                    [false, true].map(|trims| self.measure(base, new, trims, self.alpha / 2.0));
                std::cmp::max_by(whole, inner, |a, b| {
                    (a.0.abs() / a.1).total_cmp(&(b.0.abs() / b.1))
                })
            }
        };
        let least = margin.max(self.threshold.ln_1p());
        let verdict = match step {
            _ if step > least => Verdict::Regression,
            _ if -step > least => Verdict::Improvement,
            // It could not have told a doubling, or there is a hint of a change.
            _ if margin > 2f64.ln() || step.abs() > self.threshold.ln_1p().max(margin / 2.0) => {
                Verdict::Inconclusive
            }
            _ => Verdict::NoChange,
        };
        Outcome { verdict, change: step.exp_m1(), noise: margin.exp_m1() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Five runs with a spread of 4%.
    fn runs(random: &mut fastrand::Rng, factor: f64) -> [f64; 5] {
        std::array::from_fn(|_| {
            factor * (0.04 * (0..12).map(|_| random.f64() - 0.5).sum::<f64>()).exp()
        })
    }

    #[test]
    fn false_alarms_keep_to_their_allowance_and_a_quarter_more_is_caught() {
        let (test, random) =
            (Test { is_time: true, alpha: 0.02, threshold: 0.0 }, &mut fastrand::Rng::with_seed(1));
        let mut alarms = |factor| {
            (0..2000)
                .filter(|_| {
                    test.judge(&runs(random, 1.0), &runs(random, factor)).verdict
                        == Verdict::Regression
                })
                .count()
        };
        assert!((10..50).contains(&alarms(1.0)));
        assert!(alarms(1.25) >= 1990);
        let disturbed = test.judge(&[1.0, 1.01, 2.0, 0.99, 1.0], &[1.25, 1.26, 1.24, 1.25, 1.9]);
        assert_eq!(disturbed.verdict, Verdict::Regression);
    }
}
