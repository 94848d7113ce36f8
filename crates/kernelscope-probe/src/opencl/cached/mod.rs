//! `run --cache`: programs built from source are kept, and loaded the next time.
//!
//! The program always holds the object that it made from its source. On a hit that object stays
//! unbuilt, and a twin made from the binary does its work; the hooks send each question to whichever
//! of the two would answer it as before, or to the answers that were stored with the binary.
//!
//! After a miss the binary is fetched as late as can be, when the program lets go of it or exits,
//! because PoCL's then holds the code that it specialised for the launches.

mod answers;
mod calls;
mod exit;

use std::sync::Mutex;

use foldhash::HashMap;
use kernelscope_cache::{Cache, CacheKey, Compiled, Lookup, RUN_VARIABLE, Settings, Ticket};
use kernelscope_wire::{BuildStep, Event};

use super::driver::{Driver, Query};
use super::ffi::*;
use crate::lock;
use crate::process::Process;
pub use answers::Question;
pub use exit::Exit;

pub struct Cached {
    cache: Cache,
    state: Mutex<State>,
    pub exit: Exit,
}

#[derive(Default)]
struct State {
    /// By the program's own handle.
    programs: HashMap<Handle, Followed>,
    /// That handle, for each twin and each kernel.
    owners: HashMap<Handle, Handle>,
}

struct Followed {
    driver: &'static Driver,
    context: Handle,
    /// The program's own references to it.
    references: u32,
    kernels: u32,
    stage: Stage,
}

/// In all but the first, the probe holds a reference to the program's object.
enum Stage {
    Building(Box<Ticket>),
    Unsaved(Box<Ticket>),
    Twinned(Twin),
}

#[derive(Clone)]
pub struct Twin {
    pub program: Handle,
    pub stored: Compiled,
    /// What it adds to its context's reference count.
    context_references: u32,
}

/// What is to become of a call that builds a program.
pub enum Verdict {
    Build,
    /// It has been built from the cache.
    Done,
    Refuse(Status),
}

impl Cached {
    pub fn if_asked_for() -> Option<Self> {
        let settings = Settings {
            directory: Some(std::env::var_os(RUN_VARIABLE)?)
                .filter(|d| !d.is_empty())
                .map(Into::into),
            memory_limit: Settings::MEMORY_LIMIT,
            disk_limit: Settings::DISK_LIMIT,
            publishes: true,
            warn: |warning| _ = Process::if_attached().inspect(|process| process.notice(warning)),
        };
        kernelscope_cache::opencl::first_settings();
        Some(Self { cache: Cache::new(settings), state: Mutex::default(), exit: Exit::default() })
    }

    /// `devices` is empty for all of the program's. `options` is `None` for a build in steps, which
    /// is not cached.
    pub fn before_build(
        &self,
        program: Handle,
        devices: &[Handle],
        options: Option<&[u8]>,
        driver: &'static Driver,
        process: &Process,
    ) -> Option<Verdict> {
        let tracked = process.opencl.programs.get(program);
        let all: Vec<Handle> =
            tracked.as_ref().and_then(|_| driver.list(Query::Program(program), PROGRAM_DEVICES))?;
        // The driver refuses this, and the earlier build stands.
        devices.iter().all(|device| all.contains(device)).then_some(())?;
        if lock(&self.state).programs.get(&program).is_some_and(|known| known.kernels > 0) {
            return Some(Verdict::Refuse(INVALID_OPERATION));
        }
        self.let_go(program, process);
        let is_whole = devices.is_empty() || all.iter().all(|device| devices.contains(device));
        let options = options
            .filter(|_| is_whole && !process.opencl.kernels.any(|k| k.program == program))?;
        let key = key_of(program, &all, options, driver)?;
        let is_same = Ticket::is_for(&key);
        self.save_where(process, |_, _, ticket| is_same(ticket));

        let context = driver.value(Query::Program(program), PROGRAM_CONTEXT)?;
        let load = |stored: &Compiled| load_twin(stored, context, &all, options, driver);
        let (stage, verdict) = match self.cache.look_up(&key, load) {
            Lookup::Miss(ticket) => {
                key.why_uncacheable().inspect(|why| {
                    // What follows a colon is from the source or the options, which no profile holds.
                    let why = why.split(':').next().unwrap_or_default();
                    process.notice(&format!("A program is not cached, because {why}."))
                });
                (Stage::Building(ticket), Verdict::Build)
            }
            Lookup::Hit(twin) => {
                driver.retain_program(program);
                lock(&self.state).owners.insert(twin.program, program);
                (Stage::Twinned(twin), Verdict::Done)
            }
        };
        let followed =
            Followed { driver, context, references: tracked?.references(), kernels: 0, stage };
        lock(&self.state).programs.insert(program, followed);
        Some(verdict)
    }

    pub fn built(&self, program: Handle, succeeded: bool) {
        let is_building = |known: &Followed| matches!(known.stage, Stage::Building(_));
        let mut state = lock(&self.state);
        let followed = state
            .programs
            .get(&program)
            .is_some_and(is_building)
            .then(|| state.programs.remove(&program));
        let Some(Some(Followed {
            stage: Stage::Building(mut ticket),
            driver,
            context,
            references,
            kernels,
        })) = followed
        else {
            return;
        };
        self.cache.compiled(&mut ticket);
        if succeeded && ticket.is_storable() {
            driver.retain_program(program);
            let stage = Stage::Unsaved(ticket);
            state
                .programs
                .insert(program, Followed { driver, context, references, kernels, stage });
            self.exit.arm();
        }
    }

    /// The twin of a program, or of a kernel's program, with the program's own handle.
    pub fn twin_of(&self, object: Handle) -> Option<(Handle, Twin)> {
        let state = lock(&self.state);
        let program = state.owners.get(&object).copied().unwrap_or(object);
        match &state.programs.get(&program)?.stage {
            Stage::Twinned(twin) => Some((program, twin.clone())),
            _ => None,
        }
    }

    pub fn holds_reference_to(&self, program: Handle) -> bool {
        lock(&self.state)
            .programs
            .get(&program)
            .is_some_and(|known| !matches!(known.stage, Stage::Building(_)))
    }

    pub fn references_to_context(&self, context: Handle) -> u32 {
        let of_twin = |known: &Followed| match &known.stage {
            Stage::Twinned(twin) if known.context == context => twin.context_references,
            _ => 0,
        };
        lock(&self.state).programs.values().map(of_twin).sum()
    }

    /// `program` is the one that the driver says the kernel is of. Returns the program's own handle.
    pub fn kernel_made(&self, kernel: Handle, program: Handle) -> Handle {
        let State { programs, owners } = &mut *lock(&self.state);
        let program = owners.get(&program).copied().unwrap_or(program);
        if let Some(known) = programs.get_mut(&program) {
            known.kernels += 1;
            owners.insert(kernel, program);
        }
        program
    }

    pub fn retained(&self, program: Handle) {
        lock(&self.state).programs.entry(program).and_modify(|known| known.references += 1);
    }

    /// Notes, before the driver does, that a reference to a program or the last to a kernel goes.
    /// Returns a program that nothing holds any more, to [`Self::let_go`] of afterwards.
    pub fn releasing(&self, object: Handle) -> Option<Handle> {
        let State { programs, owners } = &mut *lock(&self.state);
        let owner = owners.remove(&object);
        let known = programs.get_mut(&owner.unwrap_or(object))?;
        let count = if owner.is_some() { &mut known.kernels } else { &mut known.references };
        *count = count.saturating_sub(1);
        (known.references == 0 && known.kernels == 0).then_some(owner.unwrap_or(object))
    }

    pub fn let_go(&self, program: Handle, process: &Process) {
        let mut state = lock(&self.state);
        let Some(Followed { driver, stage, kernels, .. }) = state.programs.remove(&program) else {
            return;
        };
        if let Stage::Twinned(twin) = &stage {
            state.owners.remove(&twin.program);
        } else if kernels > 0 {
            state.owners.retain(|_, owner| *owner != program);
        }
        drop(state);
        match stage {
            _ if driver.is_unloaded() => return,
            Stage::Building(_) => return,
            Stage::Twinned(twin) => driver.release_program(twin.program),
            Stage::Unsaved(ticket) => self.save(program, &ticket, driver, process),
        }
        driver.release_program(program);
    }

    /// Saves the programs that are waiting for it, by their handle, context and ticket.
    pub fn save_where(&self, process: &Process, is_due: impl Fn(Handle, Handle, &Ticket) -> bool) {
        let if_due = |(program, known): (&Handle, &Followed)| match &known.stage {
            Stage::Unsaved(ticket) if is_due(*program, known.context, ticket) => Some(*program),
            _ => None,
        };
        let due: Vec<_> = lock(&self.state).programs.iter().filter_map(if_due).collect();
        due.into_iter().for_each(|program| self.let_go(program, process));
    }

    fn save(&self, handle: Handle, ticket: &Ticket, driver: &Driver, process: &Process) {
        let start = process.clock.now();
        self.cache.store(ticket, || answers::gather(handle, driver));
        let (step, end) = (BuildStep::Store, process.clock.now());
        process.sender.send_ordered(Event::Build {
            cache: kernelscope_wire::OBSERVED,
            api: super::API,
            program: None,
            step,
            succeeded: true,
            start,
            end,
        });
    }
}

/// `None` for a program that has no source.
fn key_of(
    program: Handle,
    devices: &[Handle],
    options: &[u8],
    driver: &Driver,
) -> Option<CacheKey> {
    let source =
        driver.list::<u8>(Query::Program(program), PROGRAM_SOURCE).filter(|text| text.len() > 1)?;
    let platform = driver.value(Query::Device(*devices.first()?), DEVICE_PLATFORM)?;
    let version = driver.text(Query::Platform(platform), PLATFORM_VERSION)?;
    let device_info = |device, name| driver.list(Query::Device(device), name);
    let key = kernelscope_cache::opencl::key(
        &source,
        &String::from_utf8_lossy(options),
        devices,
        &version,
        device_info,
    );
    Some(match str::from_utf8(options) {
        // The library's entries lack the answers.
        Ok(_) => key.compiler("with answers").build(),
        Err(_) => key.uncacheable("its options are not UTF-8").build(),
    })
}

fn load_twin(
    stored: &Compiled,
    context: Handle,
    devices: &[Handle],
    options: &[u8],
    driver: &Driver,
) -> Option<Twin> {
    let binaries: Option<Vec<_>> =
        (0..devices.len()).map(|index| answers::binary(stored, index)).collect();
    let count =
        || driver.value::<u32>(Query::Context(context), CONTEXT_REFERENCE_COUNT).unwrap_or(0);
    let before = count();
    let program = driver.load_program(context, devices, &binaries?)?;
    let context_references = count().saturating_sub(before).min(1);
    if !driver.build_program(program, options) {
        driver.release_program(program);
        return None;
    }
    Some(Twin { program, stored: stored.clone(), context_references })
}
