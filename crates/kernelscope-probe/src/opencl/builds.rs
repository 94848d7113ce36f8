//! Programs and their builds. Only a hash of a program's text leaves the process.

use std::borrow::Cow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use kernelscope_cache::Includes;
use kernelscope_wire::{BuildStep, Event};
use xxhash_rust::xxh3::Xxh3Default;

use super::driver::{Driver, Query};
use super::ffi::*;
use crate::lock;
use crate::process::Process;

pub struct Program {
    text_hash: u64,
    /// Of a source that may have any.
    includes: Option<Includes>,
    /// A hash of the specialization constants that have been set.
    constants: AtomicU64,
    /// What building it amounts to.
    step: BuildStep,
    /// The hash of its text and options, once it has been built.
    built_as: Mutex<Option<u64>>,
}

fn hash<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = Xxh3Default::new();
    pieces.into_iter().for_each(|piece| hasher.update(piece));
    hasher.digest()
}

impl Program {
    pub fn new<'a>(step: BuildStep, text: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self {
            text_hash: hash(text),
            includes: None,
            constants: 0.into(),
            step,
            built_as: Mutex::default(),
        }
    }

    pub fn from_source<'a>(text: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut pieces = text.into_iter().map(Cow::Borrowed);
        let first = pieces.next().unwrap_or_default();
        let text = pieces.fold(first, |mut all, piece| {
            all.to_mut().extend(&*piece);
            all
        });
        let includes = memchr::memmem::find(&text, b"include").map(|_| Includes::of(&text));
        Self { includes, ..Self::new(BuildStep::Compile, [&text[..]]) }
    }

    pub fn set_constant(&self, id: u32, value: &[u8]) {
        let before = self.constants.load(Relaxed).to_le_bytes();
        self.constants.store(hash([&before[..], &id.to_le_bytes(), value]), Relaxed);
    }

    /// What decides its binary besides its text and options. It is empty for most programs.
    fn other_inputs(&self, options: &[u8], process: &Process) -> Vec<u8> {
        let Some(includes) = &self.includes else {
            let constants = Some(self.constants.load(Relaxed)).filter(|hash| *hash != 0);
            return constants.iter().flat_map(|hash| hash.to_le_bytes()).collect();
        };
        // A build whose inputs are in doubt repeats no other.
        includes
            .hash(&String::from_utf8_lossy(options))
            .unwrap_or_else(|| process.opencl.doubtful_builds.next().to_le_bytes().into())
    }

    pub fn built_as(&self) -> Option<u64> {
        *lock(&self.built_as)
    }
}

/// A build in progress. It ends when its callback runs or, without one, when its call returns.
pub struct Build {
    pub driver: &'static Driver,
    key: u64,
    step: BuildStep,
    start: u64,
    reported: AtomicBool,
    /// A link makes a new program, which its callback may see before the call returns.
    program_is_entered: AtomicBool,
}

impl Build {
    fn new(key: u64, step: BuildStep, driver: &'static Driver, process: &Process) -> Self {
        let program_is_entered = (step != BuildStep::Link).into();
        Self {
            driver,
            key,
            step,
            start: process.clock.now(),
            reported: false.into(),
            program_is_entered,
        }
    }

    pub fn of(
        program: Handle,
        headers: &[Handle],
        options: &[u8],
        driver: &'static Driver,
        process: &Process,
    ) -> Option<Self> {
        let programs = &process.opencl.programs;
        let program = programs.get(program)?;
        let headers = headers.iter().filter_map(|header| programs.get(*header));
        let texts = [program.text_hash].into_iter().chain(headers.map(|header| header.text_hash));
        let texts: Vec<_> = texts.flat_map(u64::to_le_bytes).collect();
        Some(Self::new(
            hash([&texts, options, &program.other_inputs(options, process)]),
            program.step,
            driver,
            process,
        ))
    }

    pub fn link(inputs: &[Handle], driver: &'static Driver, process: &Process) -> Self {
        let keys =
            inputs.iter().filter_map(|input| process.opencl.programs.get(*input)?.built_as());
        let key = match keys.collect::<Vec<_>>()[..] {
            // Compiling one source and linking it is one build to the user.
            [only] => only,
            ref keys => {
                hash([&keys.iter().flat_map(|key| key.to_le_bytes()).collect::<Vec<_>>()[..]])
            }
        };
        Self::new(key, BuildStep::Link, driver, process)
    }

    fn enter_program(&self, program: Handle, process: &Process) {
        if program != Handle::NULL && !self.program_is_entered.swap(true, Relaxed) {
            let linked = Program {
                text_hash: self.key,
                built_as: Some(self.key).into(),
                ..Program::new(self.step, [])
            };
            process.opencl.programs.insert(program, linked);
        }
    }

    pub fn returned(&self, program: Handle, status: Status, has_callback: bool, process: &Process) {
        /// The errors of a build that was tried, as opposed to a call that was refused.
        const FAILURES: [Status; 7] = [-11, -15, -17, -42, -43, -66, -67];
        self.enter_program(program, process);
        if FAILURES.contains(&status) || (status == SUCCESS && !has_callback) {
            self.report(program, status == SUCCESS, process);
        }
    }

    pub fn called_back(&self, program: Handle, process: &Process) {
        self.enter_program(program, process);
        if process.opencl.cached.as_ref().is_some_and(|cached| cached.twin_of(program).is_some()) {
            return self.report(program, true, process);
        }
        let devices =
            self.driver.list(Query::Program(program), PROGRAM_DEVICES).unwrap_or_default();
        let status_on =
            |device| self.driver.value(Query::Build { program, device }, PROGRAM_BUILD_STATUS);
        let statuses: Vec<i32> = devices.into_iter().filter_map(status_on).collect();
        if statuses.iter().any(|status| *status != BUILD_NONE) {
            self.report(program, !statuses.contains(&BUILD_ERROR), process);
        }
    }

    fn report(&self, handle: Handle, succeeded: bool, process: &Process) {
        if self.reported.swap(true, Relaxed) {
            return;
        }
        if let Some(program) = process.opencl.programs.get(handle) {
            *lock(&program.built_as) = succeeded.then_some(self.key);
        }
        process.opencl.cached.as_ref().inspect(|cached| cached.built(handle, succeeded));
        let Self { key: program, step, start, .. } = *self;
        let end = process.clock.now();
        process.sender.send_ordered(Event::Build {
            cache: kernelscope_wire::OBSERVED,
            api: super::API,
            program: Some(program),
            step,
            succeeded,
            start,
            end,
        });
    }
}
