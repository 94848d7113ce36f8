//! Matches the instruction samples of one process to its kernels, by time.
//!
//! A command is queued during the call that launches it, so each launch puts a bound on how far
//! the device's clock is ahead of the host's. The tightest recent one is used.

use std::collections::{BTreeMap, VecDeque};

use kernelscope_wire::Code;

use super::memory::KernelIndex;
use crate::Merge;

/// How long a sample stays open to a claim from another queue.
const OPEN_SAMPLES: usize = 1 << 14;
const TIMED_LAUNCHES: usize = 8;
/// What a bound is taken to be out by when it is new, and the time in which that grows by 1 ns.
const SLACK_NS: i128 = 10_000;
const NS_PER_DRIFT: u64 = 20_000;

#[derive(Default)]
pub struct Samples {
    /// In the order of their times.
    open: VecDeque<Sample>,
    closed: BTreeMap<KernelIndex, BTreeMap<u32, u64>>,
}

struct Sample {
    at_ns: u64,
    cpu_ms: u32,
    code: u32,
    claims: [Option<KernelIndex>; 2],
}

/// The clock of one site's device.
#[derive(Default)]
pub struct DeviceClock {
    launched: u64,
    ended: u64,
    /// Some launches that have not ended: their numbers, and when their calls began.
    launches: VecDeque<(u64, u64)>,
    latest_queued_ns: u64,
    /// How far it is ahead, and its reading when that was found.
    lead: Option<(i128, u64)>,
}

impl DeviceClock {
    pub fn launch(&mut self, at_ns: u64) {
        self.launched += 1;
        if self.launches.len() < TIMED_LAUNCHES {
            self.launches.push_back((self.launched, at_ns));
        }
    }

    /// In whatever order n commands end, the latest of them was queued no earlier than the nth.
    pub fn end(&mut self, queued_ns: u64) {
        self.ended += 1;
        self.latest_queued_ns = self.latest_queued_ns.max(queued_ns);
        let now_ns = self.latest_queued_ns;
        if let Some((_, at_ns)) = self.launches.pop_front_if(|(number, _)| *number <= self.ended) {
            let bound = i128::from(now_ns) - i128::from(at_ns);
            if queued_ns > 0
                && self.lead.is_none_or(|(lead, since)| bound <= lead + drift(since, now_ns))
            {
                self.lead = Some((bound, now_ns));
            }
        }
    }
}

fn drift(since_ns: u64, now_ns: u64) -> i128 {
    (now_ns.abs_diff(since_ns) / NS_PER_DRIFT).into()
}

impl Sample {
    fn add_to(&self, totals: &mut BTreeMap<KernelIndex, BTreeMap<u32, u64>>) {
        let code = if self.claims[1].is_some() { Code::Unknown.into() } else { self.code };
        for kernel in self.claims.into_iter().flatten() {
            totals
                .entry(kernel)
                .or_default()
                .entry(code)
                .or_default()
                .merge_from(&self.cpu_ms.into());
        }
    }
}

impl Samples {
    pub fn add(&mut self, at_ns: u64, cpu_ms: u32, code: u32) {
        let place = self.open.partition_point(|sample| sample.at_ns <= at_ns);
        self.open.insert(place, Sample { at_ns, cpu_ms, code, claims: [None; 2] });
        if self.open.len() > OPEN_SAMPLES {
            self.open.pop_front().inspect(|oldest| oldest.add_to(&mut self.closed));
        }
    }

    /// Gives `kernel` the samples from while it ran, by its device's clock.
    pub fn claim(&mut self, kernel: KernelIndex, clock: &DeviceClock, start_ns: u64, end_ns: u64) {
        let Some(((lead, since), latest)) = clock.lead.zip(self.open.back()) else { return };
        let slack = SLACK_NS + drift(since, end_ns);
        let (from, to) = (i128::from(start_ns) - lead - slack, i128::from(end_ns) - lead + slack);
        if i128::from(latest.at_ns) < from {
            return;
        }
        let first = self.open.partition_point(|sample| i128::from(sample.at_ns) < from);
        for sample in
            self.open.range_mut(first..).take_while(|sample| i128::from(sample.at_ns) <= to)
        {
            if *sample.claims[0].get_or_insert(kernel) != kernel {
                sample.claims[1].get_or_insert(kernel);
            }
        }
    }

    pub fn totals(&self) -> BTreeMap<KernelIndex, BTreeMap<u32, u64>> {
        let mut totals = self.closed.clone();
        self.open.iter().for_each(|sample| sample.add_to(&mut totals));
        totals
    }
}
