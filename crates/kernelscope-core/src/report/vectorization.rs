//! What the instruction samples of a kernel say about it.

use std::collections::BTreeMap;

use kernelscope_wire::Code;

use crate::profile::KernelTotals;

const FEWEST_SAMPLES: u64 = 8;
/// A sample comes every 3 to 10 ms of CPU time. With fewer than one for each stretch of this
/// length, the kernel ran mostly on other threads, or slept.
const MOST_NS_PER_SAMPLE: u128 = 40_000_000;

pub(super) struct Vectorization {
    pub samples: u64,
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
        let known = all - unknown;
        let covers_it = u128::from(known as u64) * MOST_NS_PER_SAMPLE >= totals.durations().sum();
        (known as u64 >= FEWEST_SAMPLES && unknown <= all / 10.0 && covers_it).then_some(())?;
        let packed_share = packed.values().fold(0.0, |sum, count| sum + count) / known;
        let commonest =
            packed.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(packing, _)| packing);
        Some(Self {
            samples: known as u64,
            packed_share,
            scalar_floating_point_share: scalar / known,
            gathering_share: gathering / known,
            packing: commonest.filter(|_| packed_share >= 0.5),
        })
    }
}
