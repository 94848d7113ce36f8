//! One call by the program, while it is inside a hook.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use kernelscope_wire::{Event, Role};

use super::door::Entry;
use super::driver::{Driver, ENTRIES};
use super::ffi::{Handle, SUCCESS, Status};
use crate::process::Process;
use crate::recorder::{Inside, Recorder, Thread};
use crate::scopes::Scope;

pub struct Call<'hook> {
    entry: &'static Entry,
    pub driver: &'static Driver,
    pub thread: &'hook Thread,
    was_inside: Inside,
}

/// What an entry point returns.
pub trait Outcome: Copy {
    fn succeeded(self) -> bool;
}

impl Outcome for Status {
    fn succeeded(self) -> bool {
        self == SUCCESS
    }
}

/// A pointer.
impl Outcome for usize {
    fn succeeded(self) -> bool {
        self != 0
    }
}

impl Outcome for Handle {
    fn succeeded(self) -> bool {
        self.0.succeeded()
    }
}

impl Outcome for () {
    fn succeeded(self) -> bool {
        true
    }
}

/// A call that has returned.
#[derive(Clone, Copy)]
pub struct Returned<R> {
    pub result: R,
    /// The id of the call's name.
    pub name: u32,
    pub start: u64,
    pub end: u64,
}

impl Call<'_> {
    /// `None` if the call is to pass unseen: the probe made it, or a layer has already seen it.
    #[inline(always)]
    pub fn enter(entry: &'static Entry, driver: &'static Driver) -> Option<Self> {
        let thread = Thread::current().filter(|thread| !thread.is_noting())?;
        let was_inside = thread.inside.get();
        if driver.is_patched() && was_inside == Inside::Layer {
            return None;
        }
        thread.inside.set(if driver.is_patched() { Inside::PatchedDriver } else { Inside::Layer });
        Some(Self { entry, driver, thread, was_inside })
    }

    #[inline(always)]
    pub fn note<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        self.thread.note(work)
    }

    pub fn process(&self) -> &'static Process {
        self.thread.process
    }

    /// The id of this call in the call tree, and the scope that made it.
    #[inline(always)]
    fn name(&self, role: Role, recorder: &mut Recorder) -> (u32, Option<Scope>) {
        recorder.call_id(self.entry.name, role, |process| {
            process.opencl.call_names.id(self.entry, role, process)
        })
    }

    /// Times the real call, and then lets `after` note what it did.
    #[inline(always)]
    pub fn timed<R: Outcome>(
        &self,
        role: Role,
        real: impl FnOnce() -> R,
        after: impl FnOnce(&mut Recorder, Returned<R>),
    ) -> R {
        let clock = self.process().clock;
        let start = clock.now();
        if matches!(role, Role::Wait | Role::Build) {
            self.note(|recorder| {
                let (name, _) = self.name(role, recorder);
                if role == Role::Wait {
                    recorder.opencl.launcher.begin_wait();
                }
                recorder.stream.send(Event::Enter { name, at: start })
            });
        }
        let result = real();
        let end = clock.now();
        self.note(
            #[inline(always)]
            |recorder| {
                if role == Role::Wait {
                    recorder.opencl.launcher.end_wait();
                }
                let did_nothing =
                    matches!(role, Role::Allocate | Role::Free) && !result.succeeded();
                let (name, scope) =
                    self.name(if did_nothing { Role::Other } else { role }, recorder);
                recorder.called((name, scope), start, end);
                after(recorder, Returned { result, name, start, end });
            },
        );
        result
    }

    /// Times a call that means nothing more.
    #[inline(always)]
    pub fn plain<R: Outcome>(&self, real: impl FnOnce() -> R) -> R {
        self.timed(Role::Other, real, |_, _| {})
    }

    /// Times a call, and lets `after` note what it did if it succeeded.
    #[inline(always)]
    pub fn then<R: Outcome>(
        &self,
        real: impl FnOnce() -> R,
        after: impl FnOnce(&mut Recorder, R),
    ) -> R {
        self.timed(Role::Other, real, |recorder, Returned { result, .. }| {
            if result.succeeded() {
                after(recorder, result);
            }
        })
    }

    /// Like [`Self::then`], also once recording has stopped: `--cache` depends on what it notes.
    pub fn then_always<R: Outcome>(
        &self,
        real: impl FnOnce() -> R,
        after: impl FnOnce(&mut Recorder, R),
    ) -> R {
        let result = self.plain(real);
        if result.succeeded() {
            self.thread.consult(|recorder| after(recorder, result));
        }
        result
    }

    /// Like [`Self::then`], for calls that cost less than reading the clock twice.
    #[inline(always)]
    pub fn counted(
        &self,
        real: impl FnOnce() -> Status,
        after: impl FnOnce(&mut Recorder),
    ) -> Status {
        let status = real();
        self.note(
            #[inline(always)]
            |recorder| {
                let (name, _) = self.name(Role::Other, recorder);
                recorder.stream.send(Event::Counted { name });
                if status == SUCCESS {
                    after(recorder);
                }
            },
        );
        status
    }
}

impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.inside.set(self.was_inside);
    }
}

const UNDEFINED: u32 = u32::MAX;

/// The id of each entry point in each role outside any scope, defined on first use.
pub struct Names([[AtomicU32; Role::ALL.len()]; ENTRIES]);

impl Default for Names {
    fn default() -> Self {
        Self([const { [const { AtomicU32::new(UNDEFINED) }; _] }; _])
    }
}

impl Names {
    #[inline(always)]
    fn id(&self, entry: &Entry, role: Role, process: &Process) -> u32 {
        match self.0[entry.index][role as usize].load(Acquire) {
            UNDEFINED => self.define(entry, role, process),
            id => id,
        }
    }

    /// Two threads may both get here; the collector joins names that are the same.
    #[cold]
    fn define(&self, entry: &Entry, role: Role, process: &Process) -> u32 {
        let id = process.define_name(None, role, entry.name);
        self.0[entry.index][role as usize].store(id, Release);
        id
    }
}
