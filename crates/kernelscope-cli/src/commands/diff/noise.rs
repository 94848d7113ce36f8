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
const ENOUGH_FREEDOM: usize = 4;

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

impl Test {
    /// Each side has a positive figure for each of its runs.
    pub fn judge(&self, base: &[f64], new: &[f64]) -> Outcome {
        let [(base_mean, base_squares), (new_mean, new_squares)] = [base, new].map(|figures| {
            let mean = figures.iter().map(|figure| figure.ln()).sum::<f64>() / figures.len() as f64;
            (mean, figures.iter().map(|figure| (figure.ln() - mean).powi(2)).sum::<f64>())
        });
        let freedom = base.len() + new.len() - 2;
        let measured = ((base_squares + new_squares) / freedom.max(1) as f64).sqrt();
        // With this many degrees of freedom, Student's distribution is the normal one.
        let known = 10_000.0;
        let (spread, freedom) = match self.is_time {
            _ if freedom >= ENOUGH_FREEDOM => (measured.max(LEAST_SPREAD), freedom as f64),
            true => (measured.max(ASSUMED_SPREAD), known),
            false => (measured, known),
        };
        let critical =
            StudentsT::new(0.0, 1.0, freedom).map_or(f64::MAX, |t| t.inverse_cdf(1.0 - self.alpha));
        let margin = critical * spread * (1.0 / base.len() as f64 + 1.0 / new.len() as f64).sqrt();

        let (step, least) = (new_mean - base_mean, margin.max(self.threshold.ln_1p()));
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
        assert!((20..60).contains(&alarms(1.0)));
        assert!(alarms(1.25) >= 1990);
    }
}
