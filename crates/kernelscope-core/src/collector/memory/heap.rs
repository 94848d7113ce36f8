//! A driver's heap is hidden, so the program's allocations are replayed on a best-fit one.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct ModelHeap {
    /// Holes as (size, start), and their sizes by start.
    by_size: BTreeSet<(u64, u64)>,
    by_start: BTreeMap<u64, u64>,
    top: u64,
    pub highest_top: u64,
}

impl ModelHeap {
    /// Returns where it starts.
    pub fn allocate(&mut self, bytes: u64) -> u64 {
        if let Some(&(size, start)) = self.by_size.range((bytes, 0)..).next() {
            self.fill(start);
            self.open(start + bytes, size - bytes);
            return start;
        }
        let start = self.top;
        self.top = start.saturating_add(bytes);
        self.highest_top = self.highest_top.max(self.top);
        start
    }

    pub fn free(&mut self, mut start: u64, bytes: u64) {
        let mut end = start.saturating_add(bytes);
        end += self.fill(end);
        if let Some((&before, _)) =
            self.by_start.range(..start).next_back().filter(|(at, size)| *at + *size == start)
        {
            start -= self.fill(before);
        }
        if end >= self.top { self.top = start } else { self.open(start, end - start) }
    }

    pub fn forget_peak(&mut self) {
        self.highest_top = self.top;
    }

    fn open(&mut self, start: u64, size: u64) {
        if size > 0 {
            self.by_size.insert((size, start));
            self.by_start.insert(start, size);
        }
    }

    /// Returns the size of the hole that was there.
    fn fill(&mut self, start: u64) -> u64 {
        self.by_start
            .remove(&start)
            .inspect(|size| _ = self.by_size.remove(&(*size, start)))
            .unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_places_as_a_search_of_all_gaps_does(steps in prop::collection::vec((1..50u64, any::<Option<u8>>()), 0..200)) {
            let (mut heap, mut live) = (ModelHeap::default(), Vec::<(u64, u64)>::new());
            for (bytes, freed) in steps {
                if let Some(index) = freed.filter(|_| !live.is_empty()) {
                    let (start, end) = live.remove(usize::from(index) % live.len());
                    heap.free(start, end - start);
                    continue;
                }
                let ends = [0].into_iter().chain(live.iter().map(|block| block.1));
                let gaps = ends.zip(live.iter().map(|block| block.0).chain([u64::MAX]));
                let (_, best) = gaps.map(|(from, to)| (to - from, from)).filter(|gap| gap.0 >= bytes).min().unwrap();
                prop_assert_eq!(heap.allocate(bytes), best);
                live.push((best, best + bytes));
                live.sort_unstable();
            }
        }
    }
}
