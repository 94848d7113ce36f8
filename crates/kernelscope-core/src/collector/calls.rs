//! The host side of API calls, and where they say that the host's time went.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kernelscope_wire::Role;

use super::devices::{DeviceIndex, Devices};
use super::intervals::IntervalUnion;
use super::{Shared, define, defined};
use crate::Merge;
use crate::profile::{
    Allocations, Operation, OperationTotals, Profile, ScopeKind, ScopeTotals, ScopeTree, Sum,
};

/// More threads than this inside a wait at once are taken for noise in the shared memory.
const MAX_OPEN_CALLS: usize = 1 << 16;

/// Unions over all threads, so that two threads waiting together do not count twice.
#[derive(Default)]
pub struct HostTime {
    building: IntervalUnion,
    building_or_waiting: IntervalUnion,
}

impl HostTime {
    #[inline]
    pub fn add(&mut self, role: Role, start_ns: u64, end_ns: u64) {
        if role == Role::Build {
            self.building.add(start_ns, end_ns);
        }
        self.building_or_waiting.add(start_ns, end_ns);
    }

    pub fn add_to(&mut self, profile: &mut Profile) {
        let (building, _) = self.building.total();
        let (either, _) = self.building_or_waiting.total();
        let known = profile.lost.dropped == 0;
        profile.host.building_ns = Sum(known.then_some(building));
        profile.host.waiting_ns = Sum(known.then_some(either.saturating_sub(building)));
    }
}

#[derive(Default)]
pub struct Calls {
    names: Vec<Option<Named>>,
    /// The wait or build that was entered last, in front of `open` because it usually ends next.
    latest: Option<(u32, OpenCall)>,
    /// By thread.
    open: HashMap<u32, OpenCall>,
    /// The thread and the name of the call that ended last.
    just_ended: (u32, u32),
}

#[derive(Clone, Copy)]
struct OpenCall {
    role: Role,
    start: u64,
}

struct Named {
    parent: Option<u32>,
    name: String,
    role: Role,
    totals: ScopeTotals,
    /// Device time by clocks that had not yet shown themselves to be real.
    doubtful_ns: BTreeMap<DeviceIndex, u64>,
}

impl Calls {
    pub fn define(&mut self, id: u32, parent: Option<u32>, role: Role, name: &str) -> Option<()> {
        let named = Named {
            parent,
            name: name.into(),
            role,
            totals: ScopeTotals::default(),
            doubtful_ns: BTreeMap::new(),
        };
        define(&mut self.names, id, named)
    }

    /// Notes the device time of work that a call issued.
    #[inline]
    pub fn issued(
        &mut self,
        name: u32,
        device_ns: u64,
        device: DeviceIndex,
        devices: &Devices,
    ) -> Option<()> {
        let named = defined(&mut self.names, name)?;
        match devices.has_proven_clock(device) {
            true => named.totals.device_ns.merge_from(&device_ns),
            false => named.doubtful_ns.entry(device).or_default().merge_from(&device_ns),
        }
        Some(())
    }

    #[inline]
    pub fn count(&mut self, name: u32) -> Option<()> {
        defined(&mut self.names, name).map(|named| named.totals.untimed += 1)
    }

    #[inline]
    pub fn enter(&mut self, thread: u32, name: u32, start: u64) -> Option<()> {
        let role = defined(&mut self.names, name)?.role;
        if let Some((thread, call)) = self.latest.replace((thread, OpenCall { role, start })) {
            (self.open.len() < MAX_OPEN_CALLS).then(|| self.open.insert(thread, call))?;
        }
        Some(())
    }

    #[inline]
    pub fn end(
        &mut self,
        thread: u32,
        name: u32,
        start: u64,
        end: u64,
        shared: &mut Shared,
    ) -> Option<()> {
        let named = defined(&mut self.names, name)?;
        let duration_ns = shared.scale.duration_ns(end.saturating_sub(start));
        named.totals.durations.record(duration_ns);
        let role = named.role;
        self.just_ended = (thread, name);
        self.close(thread, role, start, end, shared);
        Some(())
    }

    /// What a call means for the host's time, which counts even if it began outside the window.
    #[inline]
    pub fn end_wait(
        &mut self,
        thread: u32,
        name: u32,
        start: u64,
        end: u64,
        shared: &mut Shared,
    ) -> Option<()> {
        let role = defined(&mut self.names, name)?.role;
        self.close(thread, role, start, end, shared);
        Some(())
    }

    #[inline]
    fn close(&mut self, thread: u32, role: Role, start: u64, end: u64, shared: &mut Shared) {
        if matches!(role, Role::Wait | Role::Build) {
            if self.latest.take_if(|(owner, _)| *owner == thread).is_none() {
                self.open.remove(&thread);
            }
            shared.add_host_time(role, start, end);
        }
    }

    /// The call that a launch comes from, unless another thread's has come between them.
    #[inline]
    pub fn just_ended(&self, thread: u32) -> Option<u32> {
        (self.just_ended.0 == thread).then_some(self.just_ended.1)
    }

    pub fn allocated(&mut self, name: u32, bytes: u64) -> Option<()> {
        let allocations = &mut defined(&mut self.names, name)?.totals.device_allocations;
        allocations.merge_from(&Allocations { count: 1, bytes });
        Some(())
    }

    pub fn forget(&mut self) {
        self.names
            .iter_mut()
            .flatten()
            .for_each(|named| (named.totals, named.doubtful_ns) = Default::default());
    }

    pub fn name_of(&self, call: u32) -> Option<String> {
        Some(self.names.get(call as usize)?.as_ref()?.name.clone())
    }

    pub fn scope_of(&self, call: u32) -> Option<String> {
        let named = |id: u32| self.names.get(id as usize)?.as_ref();
        Some(named(named(call)?.parent?)?.name.clone())
    }

    /// Accounts for the calls that have not returned, so that a program stopped while it hangs
    /// is not said to have been working.
    pub fn add_open_time(&self, now_ns: u64, shared: &mut Shared) {
        for call in self.open.values().chain(self.latest.iter().map(|(_, call)| call)) {
            shared.host.add(call.role, shared.scale.instant_ns(call.start), now_ns);
        }
    }

    pub fn has_seen(&self, operation: Operation) -> bool {
        self.names.iter().flatten().any(|named| operation_of(named.role) == Some(operation))
    }

    pub fn add_to(&self, profile: &mut Profile, devices: &Devices) {
        let mut nodes = vec![None; self.names.len()];
        for (id, named) in self.names.iter().enumerate() {
            let Some(Named { parent, name, role, totals, doubtful_ns }) = named else { continue };
            let parent = parent.and_then(|parent| *nodes.get(parent as usize)?);
            let (node, in_tree) =
                profile.scopes.node(parent.map_or(ScopeTree::ROOT, |(node, _)| node), name);
            nodes[id] = Some((node, name));
            if totals.durations.count() + totals.untimed == 0 {
                continue;
            }
            let believed =
                doubtful_ns.iter().filter(|(device, _)| !devices.has_fake_clock(**device));
            in_tree.merge_from(&ScopeTotals {
                device_ns: believed.fold(totals.device_ns, |sum, (_, ns)| sum.saturating_add(*ns)),
                self_ns: totals.durations.sum().try_into().unwrap_or(u64::MAX),
                kind: ScopeKind::ApiCall,
                callers: parent.map(|(_, name)| name.clone()).into_iter().collect(),
                ..totals.clone()
            });
            // Compilations are counted from the builds, which may outlast their calls.
            if let Some(operation) = operation_of(*role).filter(|_| *role != Role::Build) {
                let bytes =
                    Sum((*role == Role::Allocate).then_some(totals.device_allocations.bytes));
                let calls = OperationTotals { durations: totals.durations.clone(), bytes };
                profile.host.operations.entry(operation).or_default().merge_from(&calls);
            }
        }
    }
}

fn operation_of(role: Role) -> Option<Operation> {
    match role {
        Role::Wait => Some(Operation::Synchronization),
        Role::Build => Some(Operation::KernelCompilation),
        Role::Allocate => Some(Operation::BufferAllocation),
        Role::Free => Some(Operation::BufferDeallocation),
        Role::Other => None,
    }
}
