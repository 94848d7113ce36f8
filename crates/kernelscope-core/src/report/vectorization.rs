//! What the instruction samples of a kernel say about it.

use std::collections::BTreeMap;

use kernelscope_wire::Code;

use super::fractional_ms;
use crate::profile::KernelTotals;

const LEAST_SAMPLED_MS: f64 = 30.0;
const MOST_IN_DOUBT: f64 = 0.25;
/// Of its duration. Below this a Rust kernel ran mostly on other threads, or slept. All threads of
/// a device are sampled, but much of a brief kernel's time is in its driver.
const LEAST_COVERED_OF_RUST: f64 = 0.6;
const LEAST_COVERED_ON_A_DEVICE: f64 = 0.1;

pub(super) struct Vectorization {
    pub sampled_ms: f64,
    pub packed_share: f64,
    pub scalar_floating_point_share: f64,
    pub gathering_share: f64,
    /// Bits and lanes, if at least half of the time is in packed code.
    pub packing: Option<(u16, u8)>,
}

impl Vectorization {
    /// `None` with too few samples, or too many that are in doubt.
    pub fn of(totals: &KernelTotals) -> Option<Self> {
        let (mut all, mut unknown, mut scalar, mut gathering) = (0.0, 0.0, 0.0, 0.0);
        let mut packed = BTreeMap::<_, f64>::new();
        for (code, count) in
            totals.samples.iter().map(|(code, count)| (Code::from(*code), *count as f64))
        {
            all += count;
            match code {
                Code::Unknown => unknown += count,
                Code::Scalar => {}
                Code::ScalarFloatingPoint => scalar += count,
                Code::Packed { bits, lanes, gathers } => {
                    *packed.entry((bits, lanes)).or_default() += count;
                    gathering += if gathers { count } else { 0.0 };
                }
            }
        }
        let known: f64 = all - unknown;
        let is_rust =
            totals.variants.keys().all(|key| key.program.is_none() && key.global.is_empty());
        let least_share = if is_rust { LEAST_COVERED_OF_RUST } else { LEAST_COVERED_ON_A_DEVICE };
        let covers_it = all >= least_share * fractional_ms(totals.durations().sum() as f64);
        (known >= LEAST_SAMPLED_MS && unknown <= MOST_IN_DOUBT * all && covers_it).then_some(())?;
        let packed_share = packed.values().fold(0.0, |sum, count| sum + count) / known;
        let commonest =
            packed.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(packing, _)| packing);
        Some(Self {
            sampled_ms: known,
            packed_share,
            scalar_floating_point_share: scalar / known,
            gathering_share: gathering / known,
            packing: commonest.filter(|_| packed_share >= 0.5),
        })
    }
}
