//! Putting a device's times on the host's clock.
//!
//! A command is queued after the call that issues it has begun, so each one bounds how far the
//! device's clock is ahead. The lead is taken as the tightest bound nearby, allowing for drift.

/// 100 parts in a million, which is more than two crystals differ by.
const NS_PER_DRIFT: i128 = 10_000;

/// Readings of the device's clock, each with a bound on its lead.
#[derive(Default)]
pub struct DeviceClock(Vec<(i128, i128)>);

fn bound_at(reading: i128, (at, lead): (i128, i128)) -> i128 {
    lead + (reading - at).abs() / NS_PER_DRIFT
}

impl DeviceClock {
    pub fn note(&mut self, queued_ns: i64, call_ns: u64) {
        self.0.push((queued_ns.into(), i128::from(queued_ns) - i128::from(call_ns)));
    }

    /// Keeps only the bounds that are the tightest somewhere.
    pub fn settle(&mut self) {
        self.0.sort_unstable();
        for _direction in 0..2 {
            self.0.dedup_by(|next, kept| next.1 >= bound_at(next.0, *kept));
            self.0.reverse();
        }
    }

    pub fn on_host(&self, reading: i64) -> u64 {
        let reading = i128::from(reading);
        let after = self.0.partition_point(|(at, _)| *at < reading);
        let nearest = self.0[after.saturating_sub(1)..].iter().take(2);
        nearest
            .map(|bound| bound_at(reading, *bound))
            .min()
            .and_then(|lead| (reading - lead).try_into().ok())
            .unwrap_or(0)
    }
}
