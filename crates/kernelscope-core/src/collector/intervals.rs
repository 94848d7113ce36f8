//! The length of a union of intervals, in bounded memory, whatever order they come in.
//!
//! The latest intervals are kept exactly. Older ones shrink to blocks that remember only how much
//! of their span is covered. An interval that arrives so late that it covers part of such a block
//! is prorated, and the most that this can be wrong by is added up beside the total.

use crate::Merge;
use crate::profile::ShortGaps;

/// Intervals gathered before they are sorted into the rest.
const BATCH: usize = 4096;
/// Disjoint intervals that are always kept exactly.
const EXACT: usize = 1 << 16;
const INTERVALS_PER_BLOCK: usize = 256;
const BLOCKS: usize = 4096;

#[derive(Clone, Default)]
pub struct IntervalUnion {
    /// Each begins where the one before it ends, and the first at 0.
    blocks: Vec<Block>,
    /// Sorted, disjoint, and after the last block.
    exact: Vec<(u64, u64)>,
    /// Those that did not arrive in order.
    unsorted: Vec<(u64, u64)>,
    uncertainty: u64,
    /// Those in the blocks.
    short_gaps: ShortGaps,
}

#[derive(Clone, Copy)]
struct Block {
    end: u64,
    covered: u64,
}

fn length(intervals: &[(u64, u64)]) -> u64 {
    intervals.iter().map(|(start, end)| end - start).sum()
}

fn short_gaps(intervals: &[(u64, u64)]) -> ShortGaps {
    let gaps = intervals.windows(2).map(|pair| pair[1].0 - pair[0].1);
    gaps.filter(|gap| ShortGaps::LENGTHS_NS.contains(gap)).fold(ShortGaps::default(), |all, gap| {
        ShortGaps { count: all.count + 1, total_ns: all.total_ns + gap }
    })
}

impl IntervalUnion {
    #[inline]
    pub fn add(&mut self, start: u64, end: u64) {
        match self.exact.last() {
            _ if end <= start => {}
            Some(last) if start >= last.1 && self.exact.len() < 2 * EXACT => {
                self.exact.push((start, end));
            }
            _ => {
                self.unsorted.push((start, end));
                if self.unsorted.len() >= BATCH {
                    self.settle();
                }
            }
        }
    }

    /// The length of the union, and the most that it can be wrong by.
    pub fn total(&mut self) -> (u64, u64) {
        self.settle();
        let in_blocks: u64 = self.blocks.iter().map(|block| block.covered).sum();
        (in_blocks + length(&self.exact), self.uncertainty)
    }

    pub fn short_gaps(&mut self) -> ShortGaps {
        self.settle();
        let mut all = short_gaps(&self.exact);
        all.merge_from(&self.short_gaps);
        all
    }

    fn settle(&mut self) {
        let mut batch = std::mem::take(&mut self.unsorted);
        let Some(earliest) = batch.iter().map(|interval| interval.0).min() else { return };
        let untouched = self.exact.partition_point(|interval| interval.1 < earliest);
        batch.extend(self.exact.drain(untouched..));
        // The stable sort is the one that profits from sorted runs.
        batch.sort_by_key(|interval| interval.0);
        batch.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        let horizon = self.blocks.last().map_or(0, |block| block.end);
        for (start, end) in batch.drain(..) {
            if start < horizon {
                self.add_to_blocks(start, end);
            }
            if end > horizon {
                self.exact.push((start.max(horizon), end));
            }
        }
        self.unsorted = batch;
        if self.exact.len() >= 2 * EXACT {
            self.shrink_oldest();
        }
    }

    fn add_to_blocks(&mut self, start: u64, end: u64) {
        let first = self.blocks.partition_point(|block| block.end <= start);
        let mut block_start = first.checked_sub(1).map_or(0, |before| self.blocks[before].end);
        for block in &mut self.blocks[first..] {
            if block_start >= end {
                break;
            }
            let span = block.end - block_start;
            let gaps = span - block.covered;
            let overlap = end.min(block.end) - start.max(block_start);
            let (least, most) = (overlap.saturating_sub(block.covered), overlap.min(gaps));
            block.covered += (u128::from(overlap) * u128::from(gaps) / u128::from(span)) as u64;
            self.uncertainty = self.uncertainty.saturating_add(most - least);
            block_start = block.end;
        }
    }

    fn shrink_oldest(&mut self) {
        if self.blocks.is_empty() && self.exact[0].0 > 0 {
            // Clocks start long before a run does; nothing is in doubt about that time.
            self.blocks.push(Block { end: self.exact[0].0, covered: 0 });
        }
        let oldest = self.exact.len() - EXACT;
        self.short_gaps.merge_from(&short_gaps(&self.exact[..=oldest]));
        self.blocks.extend(self.exact[..oldest].chunks(INTERVALS_PER_BLOCK).map(|intervals| {
            Block { end: intervals[intervals.len() - 1].1, covered: length(intervals) }
        }));
        self.exact.drain(..oldest);
        if self.blocks.len() > BLOCKS {
            let joined = self.blocks[1..].chunks(2).map(|pair| Block {
                end: pair[pair.len() - 1].end,
                covered: pair.iter().map(|block| block.covered).sum(),
            });
            self.blocks = std::iter::once(self.blocks[0]).chain(joined).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Every other 10 ns is covered, for long enough that the early part has become blocks.
    fn striped() -> (IntervalUnion, u64) {
        const STRIPES: u64 = 3_000_000;
        let mut union = IntervalUnion::default();
        (0..STRIPES).for_each(|stripe| union.add(1000 + stripe * 20, 1010 + stripe * 20));
        (union, STRIPES)
    }

    #[test]
    fn a_long_run_in_order_is_exact_and_bounded() {
        let (mut union, stripes) = striped();
        assert_eq!(union.total(), (stripes * 10, 0));
        assert!(union.exact.len() <= 2 * EXACT && union.blocks.len() <= BLOCKS);
    }

    #[test]
    fn a_late_interval_over_the_whole_run_is_exact() {
        let (mut union, stripes) = striped();
        union.add(500, 2000 + stripes * 20);
        assert_eq!(union.total(), (1500 + stripes * 20, 0));
    }

    #[test]
    fn a_late_interval_inside_a_block_states_its_doubt() {
        let (mut union, stripes) = striped();
        union.add(1010, 1020);
        let (total, uncertainty) = union.total();
        assert!(total.abs_diff(stripes * 10 + 10) <= uncertainty);
        assert_eq!(uncertainty, 10);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_total_equals_a_count_of_covered_points(
            intervals in prop::collection::vec((0..2000u64, 0..40u64, prop::bool::weighted(0.1)), 0..200),
        ) {
            let mut union = IntervalUnion::default();
            let mut covered = std::collections::BTreeSet::new();
            for (start, length, look) in intervals {
                union.add(start, start + length);
                covered.extend(start..start + length);
                if look {
                    prop_assert_eq!(union.total(), (covered.len() as u64, 0));
                }
            }
            prop_assert_eq!(union.total(), (covered.len() as u64, 0));
        }
    }
}
