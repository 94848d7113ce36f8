//! The devices of a run: when they were busy, and whether their clocks can be believed.

use super::intervals::IntervalUnion;
use crate::Merge;
use crate::profile::{Capacity, Device, DeviceKey, DeviceTotals, KernelTotals, Profile, Run, Sum};

const MAX_DEVICES: usize = 1024;
/// No clock has run for as short a time as this when a command starts.
const EARLIEST_REAL_NS: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceIndex(usize);

impl DeviceIndex {
    pub fn number(self) -> u32 {
        self.0 as u32
    }
}

pub struct Devices {
    host: String,
    rank: Option<u32>,
    devices: Vec<Activity>,
}

struct Activity {
    key: DeviceKey,
    capacity: Option<Capacity>,
    busy: IntervalUnion,
    /// What is recorded, by its own clock.
    window: (u64, u64),
    has_invalid_timestamps: bool,
    clock: ClockEvidence,
}

/// Some drivers answer with constants, or give every command a nanosecond.
#[derive(Default)]
struct ClockEvidence {
    first: Option<(u64, u64)>,
    has_several: bool,
    has_moved: bool,
    has_run_long: bool,
    has_measured_a_length: bool,
}

impl ClockEvidence {
    #[inline]
    fn is_proven(&self) -> bool {
        self.has_moved & self.has_run_long & self.has_measured_a_length
    }

    #[cold]
    fn weigh(&mut self, start_ns: u64, end_ns: u64) {
        self.has_several |= self.first.is_some();
        self.has_moved |= *self.first.get_or_insert((start_ns, end_ns)) != (start_ns, end_ns);
        self.has_run_long |= start_ns >= EARLIEST_REAL_NS;
        self.has_measured_a_length |= end_ns - start_ns > 1;
    }

    /// A map may truly take no time, but a kernel cannot.
    fn is_fake(&self, ran_a_kernel: bool) -> bool {
        self.first.is_some()
            && (!self.has_run_long
                || (self.has_several && !self.has_moved)
                || (ran_a_kernel && !self.has_measured_a_length))
    }
}

impl Devices {
    pub fn new(run: &Run) -> Self {
        Self { host: run.host.clone(), rank: run.rank, devices: Vec::new() }
    }

    pub fn index_of(&mut self, device: Device) -> Option<DeviceIndex> {
        let key =
            DeviceKey { device: Device { host: self.host.clone(), ..device }, rank: self.rank };
        if let Some(index) = self.devices.iter().position(|known| known.key == key) {
            return Some(DeviceIndex(index));
        }
        (self.devices.len() < MAX_DEVICES).then_some(())?;
        self.devices.push(Activity {
            key,
            capacity: None,
            busy: IntervalUnion::default(),
            window: (0, u64::MAX),
            has_invalid_timestamps: false,
            clock: ClockEvidence::default(),
        });
        Some(DeviceIndex(self.devices.len() - 1))
    }

    pub fn set_capacity(&mut self, device: DeviceIndex, capacity: Capacity) {
        self.devices[device.0].capacity = Some(capacity);
    }

    /// Notes a finished command, and returns its duration if its timestamps are usable.
    #[inline]
    pub fn ran(&mut self, device: DeviceIndex, start_ns: u64, end_ns: u64) -> Option<u64> {
        let activity = &mut self.devices[device.0];
        let Some(duration_ns) = end_ns.checked_sub(start_ns).filter(|_| start_ns > 0) else {
            activity.has_invalid_timestamps = true;
            return None;
        };
        if !activity.clock.is_proven() {
            activity.clock.weigh(start_ns, end_ns);
        }
        activity.busy.add(start_ns.max(activity.window.0), end_ns.min(activity.window.1));
        Some(duration_ns)
    }

    #[inline]
    pub fn has_proven_clock(&self, device: DeviceIndex) -> bool {
        self.devices[device.0].clock.is_proven()
    }

    pub fn has_fake_clock(&self, device: DeviceIndex) -> bool {
        self.devices[device.0].clock.is_fake(true)
    }

    pub fn totals_in<'a>(
        &self,
        profile: &'a mut Profile,
        index: DeviceIndex,
    ) -> &'a mut DeviceTotals {
        profile.devices.entry(self.devices[index.0].key.clone()).or_default()
    }

    pub fn kernel_in<'a>(
        &self,
        profile: &'a mut Profile,
        index: DeviceIndex,
        name: &str,
    ) -> Option<&'a mut KernelTotals> {
        profile.devices.get_mut(&self.devices[index.0].key)?.kernels.get_mut(name)
    }

    pub fn name_of(&self, index: DeviceIndex) -> &str {
        &self.devices[index.0].key.device.name
    }

    #[inline]
    pub fn set_window(&mut self, device: DeviceIndex, window: (u64, u64)) {
        self.devices[device.0].window = window;
    }

    pub fn forget(&mut self) {
        for activity in &mut self.devices {
            (activity.busy, activity.has_invalid_timestamps) = Default::default();
        }
    }

    /// Completes the devices of a profile that already holds every process's totals.
    pub fn add_to(&mut self, profile: &mut Profile, now_ns: u64) {
        for activity in &mut self.devices {
            if activity.clock.first.is_none()
                && !activity.has_invalid_timestamps
                && !profile.devices.contains_key(&activity.key)
            {
                continue;
            }
            let totals = profile.devices.entry(activity.key.clone()).or_default();
            let fake = activity
                .clock
                .is_fake(totals.kernels.values().any(|kernel| kernel.first.is_some()));
            if fake {
                let transfers = std::mem::take(&mut totals.transfers).into_values();
                let kernels = totals.kernels.values_mut().map(|kernel| kernel.discard_timings());
                let discarded = kernels.chain(transfers.map(|totals| totals.durations.count()));
                profile.lost.invalid_timestamps.merge_from(&discarded.sum());

                profile.notices.insert(format!(
                    "The driver of {} reports fake timestamps, so its commands are counted but \
                     not timed. A newer driver may measure them.",
                    activity.key.device.name
                ));
            }
            let (busy_ns, uncertainty_ns) = activity.busy.total();
            let known = !fake && !activity.has_invalid_timestamps && profile.lost.dropped == 0;
            totals.busy_ns = Sum(known.then_some(busy_ns));
            totals.busy_uncertainty_ns = uncertainty_ns;
            totals.watched_ns = now_ns;
            totals.capacity = activity.capacity;
            totals.short_gaps = if known { activity.busy.short_gaps() } else { Default::default() };
        }
    }
}
