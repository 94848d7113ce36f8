//! Putting API calls under the scopes that made them.
//!
//! Scopes are recorded by others: by each copy of the Rust library in the process, and by the
//! probe's own copy of the recorder, for NVTX. Each attaches here, gets memory that the collector
//! can read, and says in return how to ask for a thread's innermost scope.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use kernelscope_scopes::lock;
use kernelscope_wire::totals::{Link, ROOT, Totals, VERSION};
use kernelscope_wire::transport::Stream;
use kernelscope_wire::{Event, Role};

use crate::process::Process;
use crate::recorder::{Recorder, Thread};

const MAX_SOURCES: usize = 16;

#[derive(Default)]
pub struct Scopes {
    sources: [OnceLock<Source>; MAX_SOURCES],
    /// The ids of the names that the collector has been told of.
    ids: Mutex<HashMap<(Scope, Option<Call>), u32>>,
}

#[derive(Clone, Copy)]
struct Source {
    link: &'static Link,
    totals: Totals<'static>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scope {
    source: usize,
    path: u32,
}

/// An entry point, by the address of its name, and the role in which it is called.
pub type Call = (usize, u8);

/// One thread's copy of the ids that it has used.
pub type Cache = HashMap<(Scope, Call), u32>;

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn kernelscope_attach(version: u32, link: &'static Link) -> *const AtomicU64 {
    let attach = |process: &'static Process| {
        process.shield(|| process.scopes.attach(version, link, process))
    };
    Process::current()
        .and_then(attach)
        .flatten()
        .map_or(std::ptr::null(), |totals| totals.0.as_ptr())
}

/// A thread's scopes for the timeline. They end also while its recorder is in use, in NVTX's hooks.
pub struct Traced {
    stream: Stream,
    ids: HashMap<Scope, Option<u32>>,
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn kernelscope_trace(words: *const AtomicU64, path: u32, start: u64, end: u64) {
    let Some(Thread { process, traced, .. }) = Thread::current() else { return };
    process.shield(|| {
        let (scopes, mut traced) = (&process.scopes, traced.try_borrow_mut().ok()?);
        let source = scopes
            .sources
            .iter()
            .map_while(OnceLock::get)
            .position(|source| source.totals.0.as_ptr() == words)?;
        let Traced { stream, ids } = traced.get_or_insert_with(|| Traced {
            stream: process.sender.stream(),
            ids: HashMap::default(),
        });
        let name = ids
            .entry(Scope { source, path })
            .or_insert_with_key(|scope| scopes.define(*scope, &mut lock(&scopes.ids), process));
        name.map(|name| stream.send(Event::Scope { name, start, end }))
    });
}

impl Scopes {
    fn attach(
        &self,
        version: u32,
        link: &'static Link,
        process: &Process,
    ) -> Option<Totals<'static>> {
        let refuse = |reason: &str| {
            process
                .notice_of_loss(&format!("The program's scopes are not in this profile: {reason}."))
        };
        if version != VERSION {
            refuse(&format!(
                "its kernelscope library speaks version {version}, and this kernelscope version \
                 {VERSION}, so it records alone. Use the same release of both"
            ));
            return None;
        }
        let totals =
            process.sender.share_totals().map_err(|error| refuse(&error.to_string())).ok()?;
        if !self.sources.iter().any(|slot| slot.set(Source { link, totals }).is_ok()) {
            process.notice("The program has over 16 copies of the library; API calls are not put under the others' scopes.");
        }
        // The probe calls into it from now on, so it must stay even if the program closes it.
        crate::libraries::Library::pin(crate::libraries::file_of(link.current as usize));
        Some(totals)
    }

    /// The calling thread's innermost scope, of whichever source.
    #[inline(always)]
    pub fn innermost(&self) -> Option<Scope> {
        self.sources[0].get()?;
        self.ask_sources()
    }

    #[inline(never)]
    fn ask_sources(&self) -> Option<Scope> {
        let sources = self.sources.iter().map_while(OnceLock::get).enumerate();
        let answers = sources.map(|(index, source)| (index, (source.link.current)()));
        let (source, latest) =
            answers.filter(|(_, at)| at.path != ROOT).max_by_key(|(_, at)| at.since)?;
        Some(Scope { source, path: latest.path })
    }

    /// Takes a call's time out of the self time of the scope that made it.
    fn add_child(&self, scope: Scope, ticks: u64) {
        self.sources[scope.source].get().inspect(|source| (source.link.add_child)(ticks));
    }

    /// The id of an API call under `scope`.
    #[inline(never)]
    fn call_id(
        &self,
        scope: Scope,
        name: &'static str,
        role: Role,
        cache: &mut Cache,
        process: &Process,
    ) -> u32 {
        let call = (name.as_ptr() as usize, role as u8);
        *cache.entry((scope, call)).or_insert_with(|| {
            let mut ids = lock(&self.ids);
            let parent = self.define(scope, &mut ids, process);
            *ids.entry((scope, Some(call)))
                .or_insert_with(|| process.define_name(parent, role, name))
        })
    }

    /// Tells the collector of a scope, and first of those above it.
    fn define(
        &self,
        scope: Scope,
        ids: &mut HashMap<(Scope, Option<Call>), u32>,
        process: &Process,
    ) -> Option<u32> {
        let totals = self.sources[scope.source].get()?.totals;
        let (mut unknown, mut above) = (Vec::new(), scope);
        while !ids.contains_key(&(above, None))
            && let Some(path) = totals.path(above.path)
        {
            unknown.push((above, path.name));
            above.path = path.parent;
        }
        let mut id = ids.get(&(above, None)).copied();
        for (scope, name) in unknown.into_iter().rev() {
            id = Some(*ids.entry((scope, None)).or_insert(process.define_name(
                id,
                Role::Other,
                &name,
            )));
        }
        id
    }
}

impl Process {
    pub fn define_name(&self, parent: Option<u32>, role: Role, name: &str) -> u32 {
        let id = self.call_ids.next();
        self.sender.send_ordered(Event::CallName { id, parent, role, name });
        id
    }
}

impl Recorder {
    /// The id of an API call in the call tree, and the scope that made it.
    #[inline(always)]
    pub fn call_id(
        &mut self,
        name: &'static str,
        role: Role,
        unscoped: impl FnOnce(&Process) -> u32,
    ) -> (u32, Option<Scope>) {
        let process = self.process;
        self.nvtx.catch_up();
        let scope = process.scopes.innermost();
        let id = match scope {
            None => unscoped(process),
            Some(scope) => process.scopes.call_id(scope, name, role, &mut self.scopes, process),
        };
        (id, scope)
    }

    /// Reports a call that has returned.
    #[inline(always)]
    pub fn called(&mut self, (name, scope): (u32, Option<Scope>), start: u64, end: u64) {
        if let Some(scope) = scope {
            self.process.scopes.add_child(scope, end.saturating_sub(start));
        }
        self.stream.send(Event::Call { name, start, end });
    }
}
