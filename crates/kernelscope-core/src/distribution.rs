//! The one summary of many durations or sizes.
//!
//! Count, sum, minimum, maximum and variance are exact. Percentiles come from a histogram with 64
//! buckets for each power of two, so a bucket's middle is within 0.8% of every value in it.

use serde::{Deserialize, Serialize};

use crate::Merge;

const PAGE_BITS: u32 = 6;
const PAGE_BUCKETS: usize = 1 << PAGE_BITS;
const BUCKETS: usize = (65 - PAGE_BITS as usize) * PAGE_BUCKETS;
/// Up to this many values are kept as they are: that is smaller than a page, and exact.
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
    pages: Vec<Option<Box<[u64; PAGE_BUCKETS]>>>,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { count: 0, min: u64::MAX, max: 0, sum: 0, squares: 0, few: vec![], pages: vec![] }
    }
}

#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = (value | PAGE_BUCKETS as u64).ilog2() - PAGE_BITS;
    (shift as usize * PAGE_BUCKETS) + (value >> shift) as usize
}

fn middle_of(bucket: usize) -> f64 {
    let shift = (bucket / PAGE_BUCKETS).saturating_sub(1);
    let lowest = ((bucket - shift * PAGE_BUCKETS) as u64) << shift;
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
        let bucket = bucket_of(value);
        match self.pages.get_mut(bucket / PAGE_BUCKETS) {
            Some(Some(page)) => page[bucket % PAGE_BUCKETS] += 1,
            _ => self.keep(&[value]),
        }
    }

    /// Stores values that have already been counted.
    #[cold]
    fn keep(&mut self, values: &[u64]) {
        self.few.extend(values);
        if self.count > FEW {
            for value in std::mem::take(&mut self.few) {
                self.add_to_bucket(bucket_of(value), 1);
            }
        }
    }

    fn add_to_bucket(&mut self, bucket: usize, count: u64) {
        let page = bucket / PAGE_BUCKETS;
        if page >= self.pages.len() {
            self.pages.resize(page + 1, None);
        }
        let page = self.pages[page].get_or_insert_with(|| Box::new([0; PAGE_BUCKETS]));
        page[bucket % PAGE_BUCKETS].merge_from(&count);
    }

    /// The buckets in use and their counts, in rising order.
    fn buckets(&self) -> impl Iterator<Item = (usize, u64)> {
        let pages = self.pages.iter().enumerate();
        pages
            .filter_map(|(index, page)| Some((index * PAGE_BUCKETS.., page.as_deref()?)))
            .flat_map(|(buckets, page)| buckets.zip(page.iter().copied()))
            .filter(|(_, count)| *count > 0)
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
        other.buckets().for_each(|(bucket, count)| self.add_to_bucket(bucket, count));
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
                let mut distribution = Self { min, max, sum, squares, ..Self::default() };
                for (bucket, count) in buckets {
                    if bucket >= BUCKETS {
                        return Err(WRONG);
                    }
                    distribution.count.merge_from(&count);
                    distribution.add_to_bucket(bucket, count);
                }
                (distribution.count > FEW && min <= max).then_some(distribution).ok_or(WRONG)
            }
        }
    }
}
