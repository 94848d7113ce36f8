//! CUPTI's callbacks around the program's calls.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use kernelscope_cupti::layout::*;
use kernelscope_cupti::{Api, Domain};
use kernelscope_wire::{Event, Role};

use super::cupti::{Cupti, Lent};

use super::issued::{Origin, Work};
use super::{Session, copies, launches, memory};
use crate::process::Process;
use crate::recorder::{Recorder, Thread};
use crate::scopes::Scope;

/// CUDA 13 has about 800 in each domain.
const MAX_IDS: u32 = 2048;
const DOMAINS: [(u32, Domain); 2] =
    [(CUPTI_CB_DOMAIN_DRIVER_API, Domain::Driver), (CUPTI_CB_DOMAIN_RUNTIME_API, Domain::Runtime)];

const GRAPH_REFUSED: &str = "The driver refused to launch a graph.";
const CONDITIONAL_NODES: &str = "A graph has conditional nodes. CUPTI may not report the kernels \
    inside them, so counts may be incomplete.";

/// By domain and id.
pub struct Entries([Vec<Option<Entry>>; 2]);

pub struct Entry {
    pub api: Api,
    name: &'static str,
    /// Its id outside any scope, in each role.
    unscoped: [OnceLock<u32>; Role::ALL.len()],
}

impl Entries {
    pub fn of(cupti: &Cupti) -> Self {
        Self(DOMAINS.map(|(number, domain)| {
            let entry = |id| {
                let (api, name) = Api::named(domain, cupti.callback_name(number, id)?)?;
                Some(Entry { api, name, unscoped: Default::default() })
            };
            (0..MAX_IDS).map(entry).collect()
        }))
    }

    pub fn ids(&self) -> impl Iterator<Item = (u32, u32)> {
        let domains = DOMAINS.iter().zip(&self.0);
        domains.flat_map(|((number, _), entries)| {
            (0..).zip(entries).filter(|(_, entry)| entry.is_some()).map(|(id, _)| (*number, id))
        })
    }

    fn get(&self, domain: u32, id: u32) -> Option<&Entry> {
        self.0[DOMAINS.iter().position(|(number, _)| *number == domain)?].get(id as usize)?.as_ref()
    }
}

impl Entry {
    fn id(&self, role: Role, recorder: &mut Recorder) -> (u32, Option<Scope>) {
        let unscoped = &self.unscoped[role as usize];
        recorder.call_id(self.name, role, |process| {
            *unscoped.get_or_init(|| process.define_name(None, role, self.name))
        })
    }
}

/// A call to the driver.
#[derive(Clone, Copy)]
pub struct Call {
    pub session: &'static Session,
    pub entry: &'static Entry,
    pub about: Callback,
    pub device: u32,
    pub id: (u32, Option<Scope>),
    pub start: u64,
}

/// One that has not returned.
pub struct Open {
    call: Call,
    launch: Option<launches::Begun>,
    /// It only added a node to a graph, because its stream is being captured.
    is_captured: bool,
}

impl Call {
    pub fn issue(&self, work: Work) {
        self.session.issued.note(
            self.about.correlation,
            Origin { call: self.id.0, at: self.start, at_ns: self.session.cupti.now_ns(), work },
        );
    }
}

pub extern "C" fn on_call(_data: usize, domain: u32, id: u32, about: usize) {
    let handle = || {
        let (session, process) = Session::current()?;
        let Some(entry) = session.entries.get(domain, id) else {
            return process.shield(|| on_change(domain, id, Lent(about), session, process))?;
        };
        let about: Callback = Lent(about).read()?;
        // Without a context, CUPTI has been known to leave rubbish there.
        let about = Callback { symbol: if about.context == 0 { 0 } else { about.symbol }, ..about };
        if entry.api == Api::Teardown && about.site == CUPTI_API_ENTER {
            process.shield(|| session.flush());
        }
        Thread::current()?.note(|recorder| match (entry.api, about.site) {
            (Api::RuntimeLaunch, CUPTI_API_ENTER) => recorder.cuda.driver_has_refused = false,
            (Api::RuntimeLaunch, _) => {
                if Lent(about.result).status() != Some(0) && !recorder.cuda.driver_has_refused {
                    launches::refused_unseen(&about, session, recorder);
                }
            }
            (_, CUPTI_API_ENTER) => enter(entry, about, session, recorder),
            _ => _ = leave(entry, about, recorder),
        })
    };
    handle();
}

fn on_change(
    domain: u32,
    id: u32,
    about: Lent,
    session: &Session,
    process: &Process,
) -> Option<()> {
    match domain {
        CUPTI_CB_DOMAIN_RESOURCE if id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => {
            Thread::current()?
                .note(|recorder| recorder.cuda.open.last_mut().map(|open| open.is_captured = true));
        }
        CUPTI_CB_DOMAIN_RESOURCE => {
            let ending = about.read::<Resource>()?.context;
            session.unloads.fetch_add(1, Relaxed);
            session.allocations.end_context(ending, process);
        }
        CUPTI_CB_DOMAIN_STATE => {
            let error = about.read::<State>()?.result;
            process.notice_of_loss(&format!(
                "CUPTI stopped with error {error}, so later CUDA work is missing."
            ));
        }
        _ => {}
    }
    Some(())
}

impl Session {
    /// The ordinal of the device of a call's context.
    pub(super) fn device_of(&self, about: &Callback, recorder: &mut Recorder) -> u32 {
        match recorder.cuda.context {
            Some((context, device)) if context == about.context_id => device,
            _ if about.context == 0 => 0,
            _ => {
                self.devices.describe(&self.queries, recorder.process);
                let device = self.cupti.device_of(about.context).unwrap_or(0);
                recorder.cuda.context.insert((about.context_id, device)).1
            }
        }
    }
}

fn enter(
    entry: &'static Entry,
    about: Callback,
    session: &'static Session,
    recorder: &mut Recorder,
) {
    let waits = copies::has_pageable_end(entry.api, Lent(about.parameters), &session.allocations);
    let (role, process) =
        (if waits == Some(true) { Role::Wait } else { entry.api.role() }, recorder.process);
    let (device, id) = (session.device_of(&about, recorder), entry.id(role, recorder));
    let (call, mut launch) =
        (Call { session, entry, about, device, id, start: process.clock.now() }, None);
    match entry.api {
        api if api.is_launch() && about.symbol != 0 => launch = launches::begin(&call, recorder),
        // A launch without a name is left to its record, which has one.
        api if api.is_launch() || api.is_transfer() || api == Api::LaunchGraph => {
            call.issue(Work::Other { process_bytes: session.allocations.bytes_on(device) });
        }
        // Afterwards, another thread may have been given the address.
        Api::Free { .. } | Api::Unmap => _ = memory::free(&call, process),
        Api::Unload => _ = session.unloads.fetch_add(1, Relaxed),
        Api::Unpin => _ = memory::unpinned(&call),
        Api::Synchronize => session.tell_of_refused_profiler(process),
        _ => {}
    }

    if role == Role::Wait {
        recorder.stream.send(Event::Enter { name: id.0, at: call.start });
    }
    recorder.cuda.open.push(Open { call, launch, is_captured: false });
}

fn leave(entry: &Entry, about: Callback, recorder: &mut Recorder) -> Option<()> {
    let end = recorder.process.clock.now();
    let Open { call, launch, is_captured } =
        recorder.cuda.open.pop_if(|open| std::ptr::eq(open.call.entry, entry))?;
    let (call, status) = (Call { about, ..call }, Lent(about.result).status()?);
    let (role, succeeded) = (entry.api.role(), status == 0);
    let did_nothing = matches!(role, Role::Allocate | Role::Free) && (!succeeded || is_captured);
    let id = if did_nothing { entry.id(Role::Other, recorder) } else { call.id };
    recorder.called(id, call.start, end);
    if let Some(launch) = launch.filter(|_| succeeded) {
        launches::ask_for_private_memory(&call, launch, recorder);
    }
    if is_captured {
        return Some(());
    }

    launch.inspect(|launch| launches::end(&call, *launch, succeeded, recorder));
    let allocates = role == Role::Allocate || entry.api == Api::Create;
    match entry.api {
        _ if is_fault(status) => tell_of_fault(status, entry, recorder),
        api if api.is_launch() && launch.is_none() && !succeeded => {
            launches::refused_unseen(&about, call.session, recorder)
        }
        Api::Create if succeeded => memory::created(&call)?,
        // It first waits for all the work on the device.
        Api::Free { blocks: true } if succeeded => {
            recorder.stream.send(Event::Waited { start: call.start, end })
        }
        Api::Release => memory::released(&call)?,
        Api::AllocatePinned | Api::Pin if succeeded => memory::pinned(&call)?,
        _ if allocates && succeeded => memory::allocated(&call, recorder.process)?,
        _ if allocates && status == CUDA_ERROR_OUT_OF_MEMORY => {
            recorder.stream.send(Event::AllocationFailed {})
        }
        Api::Upload { .. } | Api::Download { .. } if succeeded => {
            recorder.stream.send(copies::touched(&call)?)
        }
        api if api.is_transfer() && !succeeded => {
            recorder.stream.send(Event::TransferIssued { at: call.start });
            recorder.stream.send(Event::TransferFailed { at: call.start });
        }
        Api::LaunchGraph if !succeeded => recorder.process.notice(GRAPH_REFUSED),
        Api::Conditional if succeeded => recorder.process.notice(CONDITIONAL_NODES),
        _ => {}
    }
    Some(())
}

fn is_fault(status: i32) -> bool {
    matches!(
        status,
        CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_HARDWARE_STACK_ERROR..=CUDA_ERROR_LAUNCH_FAILED
    )
}

/// A record has no status, and a fault shows only in later calls, all of which repeat it.
fn tell_of_fault(status: i32, entry: &Entry, recorder: &Recorder) {
    static TOLD: std::sync::Once = std::sync::Once::new();
    TOLD.call_once(|| {
        let suspect = recorder
            .cuda
            .latest_kernel
            .map(|name| format!(" That thread had last launched {}.", name.to_string_lossy()));
        recorder.process.notice(&format!(
            "A kernel faulted: {} returned error {status}. CUDA does not say which, so it is not \
             counted as failed.{} CUPTI may lose the times of the launches just before it, which then \
             count as unfinished.",
            entry.name,
            suspect.unwrap_or_default()
        ));
    });
}
