//! Live bytes over time, in steps that lengthen so that their number stays small.

const MAX_STEPS: usize = 128;
const FIRST_STEP_NS: u64 = 1_000_000;

#[derive(Clone, Default)]
pub struct Timeline {
    doublings: u32,
    /// The most that was live in each.
    pub steps: Vec<u64>,
    live_bytes: u64,
}

impl Timeline {
    pub fn step_ns(&self) -> u64 {
        FIRST_STEP_NS << self.doublings
    }

    pub fn note(&mut self, at_ns: u64, live_bytes: u64) {
        while at_ns / self.step_ns() >= MAX_STEPS as u64 {
            self.steps = self.steps.chunks(2).flat_map(|pair| pair.iter().copied().max()).collect();
            self.doublings += 1;
        }
        let length = self.steps.len().max((at_ns / self.step_ns()) as usize + 1);
        self.steps.resize(length, self.live_bytes);
        self.steps[length - 1] = self.steps[length - 1].max(live_bytes);
        self.live_bytes = live_bytes;
    }
}
