//! The one summary of many durations or sizes.
//!
//! Count, sum, minimum, maximum and variance are exact. Percentiles come from a histogram with 64
//! buckets for each power of two, so a bucket's middle is within 0.8% of every value in it.

use serde::{Deserialize, Serialize};

use crate::Merge;

const OCTAVE_BITS: u32 = 6;
const PER_OCTAVE: usize = 1 << OCTAVE_BITS;
/// Up to this many values are kept as they are: that is smaller than a histogram, and exact.
const FEW: u64 = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Distribution {
    count: u64,
    min: u64,
    max: u64,
    sum: u128,
    /// Sticks at `u128::MAX` if it overflows.
    squares: u128,
    /// All the values while there are at most [`FEW`], and none after that.
    few: Vec<u64>,
    /// The counts from the minimum's bucket to the maximum's, once there are more.
    buckets: Vec<u64>,
    first_bucket: usize,
}

impl Default for Distribution {
    fn default() -> Self {
        let (few, buckets) = Default::default();
        Self { count: 0, min: u64::MAX, max: 0, sum: 0, squares: 0, few, buckets, first_bucket: 0 }
    }
}

#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = (value | PER_OCTAVE as u64).ilog2() - OCTAVE_BITS;
    (shift as usize * PER_OCTAVE) + (value >> shift) as usize
}

fn middle_of(bucket: usize) -> f64 {
    let shift = (bucket / PER_OCTAVE).saturating_sub(1);
    let lowest = ((bucket - shift * PER_OCTAVE) as u64) << shift;
    lowest as f64 + ((1u64 << shift) - 1) as f64 / 2.0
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
            None => self.keep(&[value]),
        }
    }

    /// Stores values that the exact figures already include.
    #[cold]
    fn keep(&mut self, values: &[u64]) {
        self.few.extend(values);
        if self.count > FEW {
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

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> u128 {
        self.sum
    }

    pub fn min(&self) -> Option<u64> {
        (self.count > 0).then_some(self.min)
    }

    pub fn max(&self) -> Option<u64> {
        (self.count > 0).then_some(self.max)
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
        let (min, max) = (self.min()? as f64, self.max as f64);
        if rank <= 1 {
            return Some(min);
        }
        if rank >= self.count {
            return Some(max);
        }
        if self.count <= FEW {
            return Some(*self.few.clone().select_nth_unstable(rank as usize - 1).1 as f64);
        }
        let mut below = 0;
        let (bucket, _) = self.buckets().find(|(_, count)| {
            below.merge_from(count);
            below >= rank
        })?;
        Some(middle_of(bucket).clamp(min, max))
    }
}

impl Merge for Distribution {
    fn merge_from(&mut self, other: &Self) {
        self.count.merge_from(&other.count);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum = self.sum.saturating_add(other.sum);
        self.squares = self.squares.saturating_add(other.squares);
        self.keep(&other.few);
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
    Histogram { min: u64, max: u64, sum: u128, squares: u128, buckets: Vec<(usize, u64)> },
}

impl From<Distribution> for Stored {
    fn from(distribution: Distribution) -> Self {
        let Distribution { count, min, max, sum, squares, .. } = distribution;
        if count <= FEW {
            return Self::Values(distribution.few);
        }
        Self::Histogram { min, max, sum, squares, buckets: distribution.buckets().collect() }
    }
}

impl TryFrom<Stored> for Distribution {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        const WRONG: &str = "a histogram contradicts itself";
        match stored {
            Stored::Values(values) => Ok(values.into_iter().collect()),
            Stored::Histogram { min, max, sum, squares, buckets } => {
                (min <= max).then_some(()).ok_or(WRONG)?;
                let mut whole = Self { min, max, sum, squares, ..Self::default() };
                whole.cover_range();
                for (bucket, count) in buckets {
                    let place = bucket.wrapping_sub(whole.first_bucket);
                    whole.buckets.get_mut(place).ok_or(WRONG)?.merge_from(&count);
                    whole.count.merge_from(&count);
                }
                (whole.count > FEW).then_some(whole).ok_or(WRONG)
            }
        }
    }
}
