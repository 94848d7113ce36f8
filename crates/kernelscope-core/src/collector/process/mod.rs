//! Routes the events of one process to the totals that they belong to.

mod timeline;
mod totals;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use kernelscope_wire::{Event, Issue, OVER_LIMIT_NAME, Origin, Role, Transfer};

use super::builds::Builds;
use super::calls::Calls;
use super::devices::DeviceIndex;
use super::memory::Memory;
use super::samples::Samples;
use super::site::Site;
use super::tracer::Places;
use super::{Shared, define, defined, entry_if_room};
use crate::Merge;
use crate::profile::{
    AllocatorTotals, Capacity, Device, Operation, OperationTotals, Profile, SamplingMethod,
    VariantKey,
};

const MAX_NOTICES: usize = 32;

#[derive(Default)]
pub struct ProcessTotals {
    /// What its threads recorded for themselves.
    pub recorded: Profile,
    /// What they had when the window opened.
    pub recorded_before: Profile,
    /// Changes whenever the program resets what it has recorded.
    pub resets: u64,
    /// It began after the window.
    pub is_late: bool,
    pub is_cut_short: bool,
    places: Places,
    pid: u32,
    name: String,

    notices: BTreeSet<String>,
    /// Each with whether it is a CPU.
    devices: Vec<Option<(DeviceIndex, bool)>>,
    sites: Vec<Option<Site>>,
    calls: Calls,
    memory: Memory,
    samples: Samples,
    sampling: BTreeSet<SamplingMethod>,
    builds: Builds,
    allocators: BTreeMap<String, AllocatorTotals>,
    transfers: BTreeMap<(DeviceIndex, Operation), OperationTotals>,
    transfers_issued: u64,
    transfers_ended: u64,
    transfers_untimed: u64,
    transfers_failed: u64,
    dropped: u64,
    /// Before the window opened.
    dropped_before: u64,
    /// Events that named something undefined, and records that never reached the probe.
    orphans: u64,
    structure_lost: bool,
}

impl ProcessTotals {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    pub fn launches_if_on_cpu(&self) -> Option<u64> {
        self.devices.iter().flatten().any(|(_, is_cpu)| *is_cpu).then_some(self.memory.launches)
    }

    pub fn set_dropped(&mut self, events: u64, structural: bool) {
        self.dropped = events.saturating_sub(self.dropped_before);
        self.structure_lost = structural;
    }

    #[inline(always)]
    pub fn handle(&mut self, thread: u32, event: Event, shared: &mut Shared) {
        let routed = if shared.is_plain {
            self.route(thread, event, shared)
        } else {
            self.route_in_window(thread, event, shared)
        };
        if routed.is_none() {
            self.orphans.merge_from(&1);
        }
    }

    /// The events of every launch are handled in line, and the rest out of the way.
    #[inline(always)]
    fn route(&mut self, thread: u32, event: Event, shared: &mut Shared) -> Option<()> {
        match event {
            Event::Counted { name } => self.calls.count(name)?,
            Event::Enter { name, at } => self.calls.enter(thread, name, at)?,
            Event::Call { name, start, end } => self.calls.end(thread, name, start, end, shared)?,
            Event::Launch { site, at, memory } => {
                let at_ns = shared.scale.instant_ns(at);
                let site = defined(&mut self.sites, site)?;
                site.launch(
                    at_ns,
                    self.memory.launch(site.kernel, memory, self.calls.just_ended(thread)),
                );
            }
            Event::BlindLaunch { site, at, process_bytes } => {
                let site = defined(&mut self.sites, site)?;
                site.launch_blind(shared.scale.instant_ns(at), process_bytes);
                self.memory.launch(site.kernel, None, None);
            }
            Event::Completed { site, issue: Issue { call, queued_ns, .. }, start_ns, end_ns } => {
                let site = defined(&mut self.sites, site)?;

                let duration_ns = shared.devices.ran(site.device, start_ns, end_ns);
                site.complete(queued_ns, start_ns, duration_ns);
                if let Some(clock) = site.clock.as_ref().filter(|_| duration_ns.is_some()) {
                    self.samples.claim(site.kernel, clock, start_ns, end_ns);
                }
                self.calls.issued(call, duration_ns.unwrap_or(0), site.device, &shared.devices)?;
            }

            _ => self.route_rare(event, shared)?,
        }
        Some(())
    }

    #[inline(never)]
    fn route_rare(&mut self, event: Event, shared: &mut Shared) -> Option<()> {
        match event {
            Event::Process { name } => self.name = name.into(),
            Event::Notice { text } => {
                if self.notices.len() < MAX_NOTICES {
                    self.notices.insert(text.into());
                }
            }
            Event::CutShort {} => self.is_cut_short = true,
            Event::CallName { id, parent, role, name } => {
                self.calls.define(id, parent, role, name)?
            }
            Event::Device {
                id,
                identity,
                name,
                platform,
                driver,
                memory_bytes,
                largest_allocation_bytes,
                is_cpu,
            } => {
                let [identity, name, platform, driver] =
                    [identity, name, platform, driver].map(String::from);
                let host = String::new();
                let device = Device {
                    host,
                    platform,
                    identity,
                    name,
                    driver,
                    memory_bytes,
                    largest_allocation_bytes,
                    is_cpu,
                };
                define(&mut self.devices, id, (shared.devices.index_of(device)?, is_cpu))?;
            }
            Event::Site {
                id,
                device,
                program,
                name,
                global,
                local,
                local_memory_bytes,
                private_memory_bytes,
            } => {
                let name = demangle(name);
                let admitted = shared.kernel_names.admit(name.clone());
                let name = if admitted { name } else { OVER_LIMIT_NAME.into() };
                let (global, local) = (global.to_vec(), local.to_vec());
                let key = VariantKey {
                    program,
                    global,
                    local,
                    local_memory_bytes,
                    private_memory_bytes,
                    registers: None,
                };
                let (device, is_cpu) = *defined(&mut self.devices, device)?;
                let site = Site::new(device, is_cpu, self.memory.kernel(device, &name), key);
                define(&mut self.sites, id, site)?;
            }
            Event::Resources { site, registers, local_memory_bytes } => {
                if let Some(key) = defined(&mut self.sites, site)?.key_if_sized() {
                    (key.registers, key.local_memory_bytes) =
                        (Some(registers), Some(local_memory_bytes));
                }
            }
            Event::PrivateMemory { site, bytes } => {
                if let Some(key) = defined(&mut self.sites, site)?.key_if_sized() {
                    key.private_memory_bytes = Some(bytes);
                }
            }
            Event::Capacity {
                device,
                multiprocessors,
                threads,
                groups,
                registers,
                partitions,
                local_bytes,
                reserved_local_bytes,
                local_step_bytes,
            } => {
                let capacity = Capacity {
                    multiprocessors,
                    threads,
                    groups,
                    registers,
                    partitions,
                    local_bytes,
                    reserved_local_bytes,
                    local_step_bytes,
                };
                shared.devices.set_capacity(defined(&mut self.devices, device)?.0, capacity);
            }
            Event::Library { site, name } => {
                defined(&mut self.sites, site)?.library = Some(name.into())
            }
            Event::ValuesDiffer { site } => defined(&mut self.sites, site)?.values_differ = true,
            Event::Waited { start, end } => shared.add_host_time(Role::Wait, start, end),
            Event::Allocator { name, requested_bytes, in_use_bytes, held_bytes, failures } => {
                let peaks = entry_if_room(&mut self.allocators, name.into())?;
                *peaks = AllocatorTotals {
                    peak_held_bytes: peaks.peak_held_bytes.max(held_bytes),
                    peak_in_use_bytes: peaks.peak_in_use_bytes.max(in_use_bytes),
                    peak_requested_bytes: peaks.peak_requested_bytes.max(requested_bytes),
                    failures: peaks.failures.max(failures),
                };
            }
            Event::Scope { .. } => {}
            Event::Dropped { count } => self.orphans.merge_from(&count),
            Event::Refused { site, at } => {
                defined(&mut self.sites, site)?.refuse(shared.scale.instant_ns(at));
            }
            Event::Failed { site, .. } => defined(&mut self.sites, site)?.fail(),
            Event::TransferIssued { .. } => self.transfers_issued += 1,
            Event::TransferFailed { .. } => {
                self.transfers_ended += 1;
                self.transfers_failed += 1;
            }
            Event::Transferred {
                device,
                issue: Issue { call, .. },
                kind,
                bytes,
                start_ns,
                end_ns,
            } => {
                self.transfers_ended += 1;
                let (device, _) = *defined(&mut self.devices, device)?;
                match shared.devices.ran(device, start_ns, end_ns) {
                    Some(duration_ns) => {
                        let key = (device, operation_of(kind));
                        self.transfers.entry(key).or_default().record(duration_ns, bytes);
                        self.calls.issued(call, duration_ns, device, &shared.devices)?;
                    }
                    None => self.transfers_untimed += 1,
                }
            }
            Event::Allocate { call, key, bytes, access, origin, at } => {
                self.memory.allocate(key, bytes, access, origin, call, shared.scale.instant_ns(at));
                if origin != Origin::Host {
                    self.calls.allocated(call, bytes)?;
                }
            }
            Event::View { key, parent, offset, bytes } => {
                self.memory.view(key, parent, offset, bytes);
            }
            Event::Free { key, at } => self.memory.free(key, shared.scale.instant_ns(at)),
            Event::AllocationFailed {} => self.memory.failures += 1,
            Event::Touched { key, how, offset, bytes, host } => {
                self.memory.touch(key, how, bytes.map(|bytes| (offset, bytes)), host);
            }
            Event::Sample { at, cpu_ms, code } => {
                self.samples.add(shared.scale.instant_ns(at), cpu_ms, code)
            }
            Event::Sampling { method } => _ = self.sampling.insert(method.into()),
            Event::Build { cache, api, program, step, succeeded, start, end } => {
                let (start_ns, end_ns) =
                    (shared.scale.instant_ns(start), shared.scale.instant_ns(end));
                let program = program.filter(|program| shared.programs.admit(*program));
                self.builds.record(
                    (cache.into(), api.into()),
                    program,
                    step,
                    succeeded,
                    end_ns.saturating_sub(start_ns),
                )?;
                // A build with a callback goes on after its call has returned.
                shared.add_host_time(Role::Build, start, end);
            }
            Event::ProgramReleased { program } => self.builds.release(program),
            Event::Counted { .. }
            | Event::Enter { .. }
            | Event::Call { .. }
            | Event::Launch { .. }
            | Event::BlindLaunch { .. }
            | Event::Completed { .. } => unreachable!("routed in line"),
        }
        Some(())
    }
}

fn operation_of(kind: Transfer) -> Operation {
    match kind {
        Transfer::HostToDevice => Operation::TransferHostToDevice,
        Transfer::DeviceToHost => Operation::TransferDeviceToHost,
        Transfer::DeviceToDevice => Operation::TransferDeviceToDevice,
        Transfer::HostToHost => Operation::TransferHostToHost,
        Transfer::Fill => Operation::Fill,
        Transfer::Map => Operation::Map,
        Transfer::Unmap => Operation::Unmap,
        Transfer::Migrate => Operation::Migrate,
    }
}

fn demangle(name: &str) -> String {
    // Without the prefix, a plain name such as `f` would be read as the type `float`.
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    match symbol.and_then(|symbol| symbol.demangle().ok()) {
        // SYCL names a kernel after a type.
        Some(plain) => plain.trim_start_matches("typeinfo name for ").into(),
        None => name.into(),
    }
}
