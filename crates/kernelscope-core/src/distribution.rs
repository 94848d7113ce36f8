//! The one summary of many durations or sizes.
//!
//! Count, sum, minimum, maximum and variance are exact. Percentiles come from a histogram, and
//! are within 0.8%.

use std::collections::BTreeMap;

use kernelscope_wire::buckets::{bounds_of, bucket_of};
use serde::{Deserialize, Serialize};

use crate::Merge;

/// Up to this many values are kept as they are: that is smaller than a histogram, and exact.
const FEW: u64 = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Distribution {
    count: u64,
    min: u64,
    max: u64,
    /// Whether `min` and `max` are mere bounds, as they can be after [`Self::since`].
    loose: [bool; 2],
    sum: u128,
    /// Sticks at `u128::MAX` if it overflows.
    squares: u128,
    /// All the values, unless there are `buckets`.
    few: Vec<u64>,
    /// The counts from the minimum's bucket to the maximum's.
    buckets: Vec<u64>,
    first_bucket: usize,
}

impl Default for Distribution {
    fn default() -> Self {
        let (few, buckets) = Default::default();
        Self {
            count: 0,
            min: u64::MAX,
            max: 0,
            loose: [false; 2],
            sum: 0,
            squares: 0,
            few,
            buckets,
            first_bucket: 0,
        }
    }
}

impl Distribution {
    #[inline]
    pub fn record(&mut self, value: u64) {
        self.count += 1;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.sum += u128::from(value);
        self.squares = self.squares.saturating_add(u128::from(value).pow(2));
        match self.buckets.get_mut(bucket_of(value).wrapping_sub(self.first_bucket)) {
            Some(count) => *count += 1,
            None => self.keep(&[value], false),
        }
    }

    /// Stores values that the exact figures already include.
    #[cold]
    fn keep(&mut self, values: &[u64], needs_buckets: bool) {
        self.few.extend(values);
        if needs_buckets || self.count > FEW || !self.buckets.is_empty() {
            self.cover_range();
            for value in std::mem::take(&mut self.few) {
                self.buckets[bucket_of(value) - self.first_bucket].merge_from(&1);
            }
        }
    }

    fn cover_range(&mut self) {
        let (first, last) = (bucket_of(self.min), bucket_of(self.max));
        let below = if self.buckets.is_empty() { 0 } else { self.first_bucket - first };
        self.buckets.splice(..0, std::iter::repeat_n(0, below));
        self.buckets.resize(last - first + 1, 0);
        self.first_bucket = first;
    }

    /// The buckets in use and their counts, in rising order.
    fn buckets(&self) -> impl Iterator<Item = (usize, u64)> {
        (self.first_bucket..).zip(self.buckets.iter().copied()).filter(|(_, count)| *count > 0)
    }

    /// Each value, or the middle of its bucket, with how often it occurred. They are in no order.
    pub fn values(&self) -> impl Iterator<Item = (u64, u64)> {
        let middles = self.buckets().map(|(bucket, count)| {
            let (least, greatest) = bounds_of(bucket);
            (least.midpoint(greatest).clamp(self.min, self.max), count)
        });
        self.few.iter().map(|value| (*value, 1)).chain(middles)
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> u128 {
        self.sum
    }

    pub fn min(&self) -> Option<u64> {
        (self.count > 0 && !self.loose[0]).then_some(self.min)
    }

    pub fn max(&self) -> Option<u64> {
        (self.count > 0 && !self.loose[1]).then_some(self.max)
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    /// The sum of squared distances from the mean. It is worked out in integers, around the
    /// mean's whole part, because in floating point large and close values cancel to noise.
    fn spread(&self) -> Option<f64> {
        let count = u128::from(self.count);
        let (whole, rest) = (self.sum.checked_div(count)?, self.sum % count);
        let squares = (self.squares < u128::MAX).then_some(self.squares)?;
        let around_whole = squares.checked_sub(whole.checked_mul(self.sum.checked_add(rest)?)?)?;
        Some((around_whole as f64 - (rest as f64).powi(2) / count as f64).max(0.0))
    }

    pub fn population_variance(&self) -> Option<f64> {
        Some(self.spread()? / self.count as f64)
    }

    pub fn sample_deviation(&self) -> Option<f64> {
        (self.count > 1).then_some(())?;
        Some((self.spread()? / (self.count - 1) as f64).sqrt())
    }

    /// The nearest-rank percentile: `percent` of the values are at or below it.
    pub fn percentile(&self, percent: u8) -> Option<f64> {
        self.ranked((u128::from(self.count) * u128::from(percent)).div_ceil(100) as u64)
    }

    pub fn median(&self) -> Option<f64> {
        Some(self.ranked(self.count.div_ceil(2))?.midpoint(self.ranked(self.count / 2 + 1)?))
    }

    /// The `rank`-th smallest value, counting from 1.
    fn ranked(&self, rank: u64) -> Option<f64> {
        let rank = (self.count > 0).then(|| rank.clamp(1, self.count))?;
        let extreme =
            self.min().filter(|_| rank == 1).or(self.max().filter(|_| rank == self.count));
        if let Some(extreme) = extreme {
            return Some(extreme as f64);
        }
        if self.buckets.is_empty() {
            return Some(*self.few.clone().select_nth_unstable(rank as usize - 1).1 as f64);
        }
        let mut below = 0;
        let (bucket, _) = self.buckets().find(|(_, count)| {
            below.merge_from(count);
            below >= rank
        })?;
        let (least, greatest) = bounds_of(bucket);
        Some((least as f64).midpoint(greatest as f64).clamp(self.min as f64, self.max as f64))
    }

    /// `None` if the figures contradict each other.
    pub(crate) fn from_histogram(
        min: u64,
        max: u64,
        sum: u128,
        squares: u128,
        buckets: &[(usize, u64)],
    ) -> Option<Self> {
        (min <= max).then_some(())?;
        let mut whole = Self { min, max, sum, squares, ..Self::default() };
        whole.cover_range();
        for (bucket, count) in buckets {
            whole.buckets.get_mut(bucket.checked_sub(whole.first_bucket)?)?.merge_from(count);
            whole.count.merge_from(count);
        }
        (whole.count > 0).then_some(whole)
    }

    /// The values that were added after this was `earlier`.
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        if self.buckets.is_empty() {
            let mut before = earlier.few.clone();
            let was_there = |before: &mut Vec<u64>, value| {
                before.iter().position(|v| *v == value).map(|at| before.swap_remove(at))
            };
            return self
                .few
                .iter()
                .copied()
                .filter(|value| was_there(&mut before, *value).is_none())
                .collect();
        }
        let mut counts: BTreeMap<_, _> = self.buckets().collect();
        for (bucket, count) in
            earlier.buckets().chain(earlier.few.iter().map(|value| (bucket_of(*value), 1)))
        {
            counts.entry(bucket).and_modify(|left| *left = left.saturating_sub(count));
        }
        let buckets: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 0).collect();
        let sum = self.sum.saturating_sub(earlier.sum);
        let (first, last) = match buckets[..] {
            [] => return Self::default(),
            [(_, 1)] => return Self::from_iter([sum as u64]),
            [(first, _), ..] => (bounds_of(first), bounds_of(buckets[buckets.len() - 1].0)),
        };
        let (min, max) = (self.min.max(first.0), self.max.min(last.1));
        let loose = [
            self.min >= earlier.min && min < first.1.min(self.max),
            self.max <= earlier.max && max > last.0.max(self.min),
        ];
        let squares = if self.squares == u128::MAX {
            u128::MAX
        } else {
            self.squares.saturating_sub(earlier.squares)
        };
        Self::from_histogram(min, max, sum, squares, &buckets)
            .map_or_else(Self::default, |part| Self { loose, ..part })
    }
}

impl Merge for Distribution {
    fn subtract(&mut self, earlier: &Self) {
        *self = self.since(earlier);
    }

    fn merge_from(&mut self, other: &Self) {
        self.count.merge_from(&other.count);
        (self.min, self.loose[0]) = (self.min, self.loose[0]).min((other.min, other.loose[0]));
        let (max, is_exact) = (self.max, !self.loose[1]).max((other.max, !other.loose[1]));
        (self.max, self.loose[1]) = (max, !is_exact);
        self.sum = self.sum.saturating_add(other.sum);
        self.squares = self.squares.saturating_add(other.squares);
        self.keep(&other.few, !other.buckets.is_empty());
        for (bucket, count) in other.buckets() {
            self.buckets[bucket - self.first_bucket].merge_from(&count);
        }
    }
}

impl FromIterator<u64> for Distribution {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut distribution = Self::default();
        values.into_iter().for_each(|value| distribution.record(value));
        distribution
    }
}

/// A distribution in a profile file.
#[derive(Serialize, Deserialize)]
enum Stored {
    Values(Vec<u64>),
    Histogram {
        min: u64,
        max: u64,
        loose: [bool; 2],
        sum: u128,
        squares: u128,
        buckets: Vec<(usize, u64)>,
    },
}

impl From<Distribution> for Stored {
    fn from(distribution: Distribution) -> Self {
        let Distribution { min, max, loose, sum, squares, .. } = distribution;
        if distribution.buckets.is_empty() {
            return Self::Values(distribution.few);
        }
        Self::Histogram { min, max, loose, sum, squares, buckets: distribution.buckets().collect() }
    }
}

impl TryFrom<Stored> for Distribution {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        match stored {
            Stored::Values(values) => Ok(values.into_iter().collect()),
            Stored::Histogram { min, max, loose, sum, squares, buckets } => {
                let whole = Self::from_histogram(min, max, sum, squares, &buckets);
                Ok(Self { loose, ..whole.ok_or("a histogram contradicts itself")? })
            }
        }
    }
}
