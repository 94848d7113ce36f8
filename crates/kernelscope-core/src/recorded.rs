//! Turns the totals that a program's threads kept for themselves into a profile.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use kernelscope_wire::Sampling;
use kernelscope_wire::totals::{
    CacheFigures, Counter, Header, PoolFigures, Reading, Subject, Totals,
};

use crate::profile::*;
use crate::{Distribution, Merge};

/// How long a read waits, in all, for threads that were interrupted while writing.
const PATIENCE: Duration = Duration::from_millis(250);

/// What a path stands for in the profile.
#[derive(Clone)]
enum Place {
    Scope(NodeId, String),
    Device(DeviceKey),
    Kernel(DeviceKey, String),
}

struct Reader<'a> {
    totals: Totals<'a>,
    run: &'a Run,
    origin_ns: u64,
    kind: ScopeKind,
    places: HashMap<u32, Place>,
    profile: Profile,
}

/// What has been recorded, with no [`Run`] in it. `run` gives the host and rank of its devices.
pub fn read(totals: Totals, run: &Run) -> Profile {
    let header = |word| totals.header(word).load(Relaxed);
    let kind = match (header(Header::HoldsRanges), header(Header::TracksHeap)) {
        (1.., _) => ScopeKind::Range,
        (0, 1..) => ScopeKind::RustWithHeap,
        (0, 0) => ScopeKind::Rust,
    };
    let (origin_ns, places, profile) =
        (header(Header::Origin), HashMap::default(), Profile::default());
    let mut reader = Reader { totals, run, origin_ns, kind, places, profile };
    // In the order of their offsets, parents come before their children.
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    for reading in totals.read(Instant::now() + PATIENCE) {
        by_path.entry(reading.path).or_default().push(reading);
    }
    by_path.into_iter().for_each(|(path, readings)| _ = reader.add(path, &readings));

    let mut profile = reader.profile;
    profile.scopes = profile.scopes.pruned();
    for (path, board) in totals.boards() {
        match path.subject {
            Subject::Cache => profile
                .caches
                .entry(path.name)
                .or_default()
                .merge_from(&board.read::<CacheFigures>().into()),
            _ => profile
                .pools
                .entry(path.name)
                .or_default()
                .merge_from(&board.read::<PoolFigures>().into()),
        }
    }
    if let (peak_held_bytes @ 1.., peak_in_use_bytes) =
        (header(Header::HeapHeld), header(Header::HeapInUse))
    {
        let heap = AllocatorTotals { peak_held_bytes, peak_in_use_bytes, ..Default::default() };
        profile.allocators.insert(C_HEAP.into(), heap);
    }
    let is_used = |method: &&Sampling| header(Header::Sampling) & 1 << **method as u32 != 0;
    profile.sampling =
        Sampling::ALL.iter().filter(is_used).map(|method| (*method).into()).collect();
    profile.lost.names_over_limit = header(Header::OverLimit);
    profile.lost.dropped = header(Header::Dropped);
    profile
}

/// When the totals began, or were last reset.
pub fn began_at(totals: Totals) -> Timestamp {
    timestamp(
        totals.header(Header::Origin).load(Relaxed),
        totals.header(Header::ResetAt).load(Relaxed),
    )
}

fn timestamp(origin_ns: u64, ns: u64) -> Timestamp {
    Timestamp::from_nanosecond(i128::from(origin_ns) + i128::from(ns)).unwrap_or_default()
}

fn distribution(reading: &Reading) -> Distribution {
    let Reading { min, max, sum, squares, .. } = *reading;
    Distribution::from_histogram(min, max, sum, squares, &reading.buckets).unwrap_or_default()
}

impl Reader<'_> {
    fn add(&mut self, offset: u32, readings: &[Reading]) -> Option<()> {
        let path = self.totals.path(offset)?;
        let used = readings.iter().filter(|r| !r.buckets.is_empty() || r[Counter::FirstAt] != 0);
        let place = match (path.subject, self.places.get(&path.parent).cloned()) {
            (Subject::Scope, parent) => {
                let parent =
                    if let Some(Place::Scope(id, _)) = parent { id } else { ScopeTree::ROOT };
                Place::Scope(self.add_scope(parent, &path.name, path.caller, readings), path.name)
            }
            (Subject::Device, _) => {
                let device =
                    Device { host: self.run.host.clone(), name: path.name, ..Device::default() };
                Place::Device(DeviceKey { device, rank: self.run.rank })
            }
            (Subject::Kernel, Some(Place::Device(device))) => {
                let place = (&device, &*path.name);
                used.for_each(|reading| self.add_to_kernel(place, self.executions(reading)));
                Place::Kernel(device, path.name)
            }
            (Subject::Memory, Some(Place::Kernel(device, kernel))) => {
                let memory_basis = UsageBasis::named(&path.name)?;
                for reading in used {
                    let (memory, memory_sampled) = (distribution(reading), self.window(reading));
                    let totals =
                        KernelTotals { memory, memory_sampled, memory_basis, ..Default::default() };
                    self.add_to_kernel((&device, &kernel), totals);
                }
                return None;
            }
            (Subject::Buffers, Some(Place::Kernel(device, kernel))) => {
                for reading in used {
                    let totals =
                        KernelTotals { buffers: self.buffers(reading), ..Default::default() };
                    self.add_to_kernel((&device, &kernel), totals);
                }
                return None;
            }
            (Subject::Code, Some(Place::Kernel(device, kernel))) => {
                let code = path.name.parse().ok()?;
                for count in readings.iter().map(|r| r[Counter::Samples]).filter(|count| *count > 0)
                {
                    let totals =
                        KernelTotals { samples: [(code, count)].into(), ..Default::default() };
                    self.add_to_kernel((&device, &kernel), totals);
                }
                return None;
            }
            (Subject::Operation, Some(Place::Device(device))) => {
                let operation = Operation::named(&path.name)?;
                for reading in used {
                    let bytes =
                        Sum((reading[Counter::Unsized] == 0).then_some(reading[Counter::Bytes]));
                    let rows = match operation.is_device_time() {
                        true => &mut self.device(&device).transfers,
                        false => &mut self.profile.host.operations,
                    };
                    let totals = OperationTotals { durations: distribution(reading), bytes };
                    rows.entry(operation).or_default().merge_from(&totals);
                }
                return None;
            }
            _ => return None,
        };
        self.places.insert(offset, place).map(drop)
    }

    fn add_to_kernel(&mut self, (device, name): (&DeviceKey, &str), totals: KernelTotals) {
        self.device(device).kernels.entry(name.into()).or_default().merge_from(&totals);
    }

    fn buffers(&self, reading: &Reading) -> BufferUse {
        let (rounded, tracks_heap) = (distribution(reading), self.kind == ScopeKind::RustWithHeap);
        BufferUse {
            later_launches: rounded.count(),
            rounded,
            given: Sum(tracks_heap.then_some(reading[Counter::Allocations])),
            reused: reading[Counter::PoolHits],
            proved_bytes: Sum(Some(reading[Counter::AllocatedBytes])),
            proved_used_bytes: reading[Counter::Bytes],
            read_only: reading[Counter::ReadOnly],
            fresh: reading[Counter::Fresh],
            churned: reading[Counter::Churned],
            churned_bytes: reading[Counter::ChurnedBytes],
            ..BufferUse::default()
        }
    }

    /// Durations alone do not say when a device was busy.
    fn device(&mut self, key: &DeviceKey) -> &mut DeviceTotals {
        let unknown = || DeviceTotals { busy_ns: Sum(None), ..DeviceTotals::default() };
        self.profile.devices.entry(key.clone()).or_insert_with(unknown)
    }

    fn add_scope(
        &mut self,
        parent: NodeId,
        name: &str,
        caller: u32,
        readings: &[Reading],
    ) -> NodeId {
        let mut all = ScopeTotals { kind: self.kind, ..ScopeTotals::default() };
        for reading in readings {
            all.merge_from(&ScopeTotals {
                durations: distribution(reading),
                self_ns: reading[Counter::SelfNs],
                away_ns: reading[Counter::AwayNs],
                device_ns: reading[Counter::DeviceNs],
                reported_ns: reading[Counter::ReportedNs],
                heap_allocations: Allocations {
                    count: reading[Counter::Allocations],
                    bytes: reading[Counter::AllocatedBytes],
                },
                heap_peak: Peak(Some(reading[Counter::PeakBytes])),
                unmatched_frees: reading[Counter::UnmatchedFrees],
                ..ScopeTotals::default()
            });
        }
        all.open = readings.iter().map(|r| r.open).fold(0, i64::wrapping_add).max(0) as u64;
        if let Some(Place::Scope(_, caller)) = self.places.get(&caller)
            && (all.durations.count() > 0 || all.open > 0)
        {
            all.callers.insert(caller.clone());
        }
        let (id, totals) = self.profile.scopes.node(parent, name);
        totals.merge_from(&all);
        id
    }

    fn window(&self, reading: &Reading) -> Option<Window> {
        let time = |counter| timestamp(self.origin_ns, reading[counter]);
        Some(Window { first: time(Counter::FirstAt), last: time(Counter::LastAt) })
    }

    fn executions(&self, reading: &Reading) -> KernelTotals {
        let warm_up_ns = (reading[Counter::WarmUpAt] != 0).then_some(reading[Counter::WarmUpNs]);
        let (warm_ups, steady) = (Distribution::from_iter(warm_up_ns), distribution(reading));
        let variant = (warm_ups.count() > 0 || steady.count() > 0).then(|| {
            (VariantKey::default(), VariantTotals { warm_ups, steady, work_may_differ: false })
        });
        KernelTotals {
            failed: reading[Counter::Failures],
            launched: self.window(reading),
            first: warm_up_ns.map(|ns| FirstExecution {
                launched_at: timestamp(self.origin_ns, reading[Counter::WarmUpAt]),
                duration_ns: Some(ns),
                queue_wait_ns: None,
            }),
            variants: Variants(variant.into_iter().collect()),
            ..KernelTotals::default()
        }
    }
}
