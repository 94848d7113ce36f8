//! What the instruction samples of a kernel say about it.

use std::collections::{BTreeMap, BTreeSet};

use kernelscope_wire::Code;

use super::fractional_ms;
use crate::profile::{CPU_DEVICE, Device, KernelTotals, SamplingMethod};

const LEAST_SAMPLED_MS: f64 = 30.0;
const MOST_IN_DOUBT: f64 = 0.25;
/// Of its duration. Below this it ran mostly on threads that were not sampled, or in its driver.
const LEAST_COVERED: f64 = 0.1;

pub(super) struct Vectorization {
    pub sampled_ms: f64,
    pub packed_share: f64,
    pub scalar_floating_point_share: f64,
    pub gathering_share: f64,
    /// Bits and lanes, if at least half of the time is in packed code.
    pub packing: Option<(u16, u8)>,
}

enum Lack {
    Time,
    Coverage,
    Certainty,
}

/// Why a kernel has no figures, and what would give it some. It is `None` if it has them.
pub(super) fn why_unknown(
    totals: &KernelTotals,
    device: &Device,
    methods: &BTreeSet<SamplingMethod>,
) -> Option<&'static str> {
    use SamplingMethod::*;
    let (lack, is_rust) = (Vectorization::judge(totals).err()?, device.name == CPU_DEVICE);
    let was_sampled = !totals.samples.is_empty();
    Some(match (lack, methods.last()) {
        _ if !is_rust && !device.is_cpu => "only kernels that run on the CPU are sampled",
        (_, Some(SwitchedOff)) if !was_sampled => {
            "KERNELSCOPE_SAMPLING=0 has switched sampling off"
        }
        (_, Some(Unsupported)) if !was_sampled => "sampling needs x86-64 Linux",
        (_, Some(Refused)) if !was_sampled => {
            "perf_event_open was refused, and timers need Linux 5.10 and a program that neither handles nor blocks SIGURG; allow perf_event_open"
        }
        (_, None) if !was_sampled => "the profile has no samples of it",
        (Lack::Time, _) => "it ran too briefly; 30 ms of samples are needed",
        (Lack::Certainty, _) => {
            "over a quarter of its samples are in doubt, as when different kernels overlap or take turns every few microseconds; run it alone"
        }
        (Lack::Coverage, _) if is_rust => {
            "it mostly slept, ran inside another kernel, or ran on other threads in tiny pieces; give rayon chunks of 16 KiB or more, as with par_chunks_mut"
        }
        (Lack::Coverage, _) => {
            "nearly all of its time was spent in the driver or waiting for a core; give each launch more work"
        }
    })
}

impl Vectorization {
    pub fn of(totals: &KernelTotals) -> Option<Self> {
        Self::judge(totals).ok()
    }

    fn judge(totals: &KernelTotals) -> Result<Self, Lack> {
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
        let duration_ms = fractional_ms(totals.durations().sum() as f64);
        if all < LEAST_COVERED * duration_ms && duration_ms >= 2.0 * LEAST_SAMPLED_MS {
            return Err(Lack::Coverage);
        }
        if unknown > MOST_IN_DOUBT * all && all >= LEAST_SAMPLED_MS {
            return Err(Lack::Certainty);
        }
        if known < LEAST_SAMPLED_MS {
            return Err(Lack::Time);
        }
        let packed_share = packed.values().fold(0.0, |sum, count| sum + count) / known;
        let commonest =
            packed.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(packing, _)| packing);
        Ok(Self {
            sampled_ms: known,
            packed_share,
            scalar_floating_point_share: scalar / known,
            gathering_share: gathering / known,
            packing: commonest.filter(|_| packed_share >= 0.5),
        })
    }
}
