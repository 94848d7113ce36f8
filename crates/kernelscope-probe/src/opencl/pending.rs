//! The commands of one queue whose end has not been reported yet.
//!
//! The probe holds a reference to each one's event and never waits for it. It looks when the
//! program has learnt that something ended, and now and then in case the program never asks.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use kernelscope_wire::transport::Stream;
use kernelscope_wire::{Event, Transfer};

use super::driver::{Driver, Query};
use super::ffi::*;
use crate::lock;

/// Where commands end out of order, this many unfinished ones end a look.
const PATIENCE: usize = 256;
/// A thread that looks may be stuck on a lock that the driver holds around one of the program's
/// callbacks. Waiting for it without limit, inside that callback, would be a deadlock.
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Work {
    Kernel {
        site: u32,
    },
    /// Its timestamps are known not to cover its work.
    UntimedKernel {
        site: u32,
    },
    Transfer {
        kind: Transfer,
        bytes: Option<u64>,
    },
    /// A marker or the like: it only shows that earlier commands have ended.
    Other,
}

#[derive(Clone, Copy)]
pub struct Command {
    pub event: Handle,
    pub work: Work,
}

/// How far to look for commands that have ended.
#[derive(Clone, Copy)]
pub enum Reach {
    /// Among the oldest, unless another thread is looking.
    InPassing,
    Oldest,
    /// Up to an event that has ended, with its status if asking for that might block.
    Through(Handle, Option<i32>),
    All,
}

pub struct Pending {
    driver: &'static Driver,
    device: u32,
    /// Commands end in the order in which they are listed here.
    in_order: AtomicBool,
    /// Never locked across a call to the driver, so that a launch cannot be held up.
    arrivals: Mutex<Vec<Command>>,
    held: Mutex<Held>,
    added: AtomicU64,
    reported: AtomicU64,
}

#[derive(Default)]
struct Held {
    commands: VecDeque<Command>,
    /// The events of `commands`, kept only when they are not in order.
    events: Option<HashSet<Handle>>,
    /// How many were left by the last look at all of them.
    left_by_full_look: usize,
}

impl Pending {
    pub fn new(driver: &'static Driver, device: u32, in_order: bool) -> Self {
        Self {
            driver,
            device,
            in_order: in_order.into(),
            arrivals: Mutex::default(),
            held: Mutex::default(),
            added: 0.into(),
            reported: 0.into(),
        }
    }

    pub fn forget_order(&self) {
        self.in_order.store(false, Relaxed);
    }

    /// Takes over one reference to the command's event. Returns how many were ever added.
    #[inline(always)]
    pub fn add(&self, command: Command) -> u64 {
        let mut arrivals = lock(&self.arrivals);
        arrivals.push(command);
        let added = self.added.load(Relaxed) + 1;
        self.added.store(added, Relaxed);
        added
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.reported.load(Acquire) == self.added.load(Relaxed)
    }

    /// Reports the commands within reach that have ended, and lets go of their events.
    #[inline]
    pub fn report(&self, reach: Reach, stream: &mut Stream) {
        if !self.is_empty()
            && let Some(mut held) = self.hold(!matches!(reach, Reach::InPassing))
        {
            self.look(&mut held, reach, stream);
        }
    }

    /// The reference count of `event` without the probe's reference.
    pub fn references_to(&self, event: Handle, stream: &mut Stream) -> Option<u32> {
        let mut held = self.hold(true)?;
        self.look(&mut held, Reach::Oldest, stream);
        let ours = held.commands.iter().rev().any(|command| command.event == event);
        let all: u32 = self.driver.value(Query::Event(event), EVENT_REFERENCE_COUNT)?;
        Some(all.saturating_sub(ours.into()))
    }

    /// Calls `visit` with the events whose end would mean that all have ended.
    pub fn for_last_events(&self, visit: impl FnMut(Handle)) {
        if let Some(held) = self.hold(true) {
            let last = if held.events.is_none() { 1 } else { usize::MAX };
            held.commands.iter().rev().take(last).map(|command| command.event).for_each(visit);
        }
    }

    #[inline]
    fn hold(&self, may_wait: bool) -> Option<MutexGuard<'_, Held>> {
        if self.driver.is_unloaded() {
            return None;
        }
        let mut held = match self.held.try_lock() {
            Err(TryLockError::WouldBlock) if may_wait => self.wait_for_lock()?,
            outcome => outcome.ok()?,
        };
        let mut arrivals = lock(&self.arrivals);
        if !self.in_order.load(Relaxed) {
            let Held { commands, events, .. } = &mut *held;
            let events = events.get_or_insert_with(|| commands.iter().map(|c| c.event).collect());
            events.extend(arrivals.iter().map(|command| command.event));
        }
        if held.commands.is_empty() {
            *arrivals =
                std::mem::replace(&mut held.commands, std::mem::take(&mut *arrivals).into()).into();
        } else {
            held.commands.extend(arrivals.drain(..));
        }
        Some(held)
    }

    #[cold]
    fn wait_for_lock(&self) -> Option<MutexGuard<'_, Held>> {
        let began = Instant::now();
        while began.elapsed() < LONGEST_LOCK_WAIT {
            if let Ok(held) = self.held.try_lock() {
                return Some(held);
            }
            std::thread::yield_now();
        }
        None
    }

    #[inline]
    fn look(&self, held: &mut Held, reach: Reach, stream: &mut Stream) {
        let before = held.commands.len();
        if held.events.is_some() {
            self.look_out_of_order(held, reach, stream);
        } else {
            while held.commands.front().is_some_and(|oldest| self.finish(oldest, reach, stream)) {
                held.commands.pop_front();
            }
        }
        let reported = self.reported.load(Relaxed) + (before - held.commands.len()) as u64;
        self.reported.store(reported, Release);
    }

    #[inline(never)]
    fn look_out_of_order(&self, held: &mut Held, reach: Reach, stream: &mut Stream) {
        let Held { commands, events: Some(events), left_by_full_look } = held else { return };
        // Looking at all of them each time their number doubles bounds both memory and work.
        let at_all = matches!(reach, Reach::All) || commands.len() > 2 * *left_by_full_look;
        // What an event depended on was enqueued before it.
        let mut sought = match reach {
            Reach::Through(event, _) => Some(event).filter(|event| events.contains(event)),
            _ => None,
        };
        let mut unfinished = Vec::new();
        while (at_all || sought.is_some() || unfinished.len() < PATIENCE)
            && let Some(command) = commands.pop_front()
        {
            sought.take_if(|event| *event == command.event);
            if self.finish(&command, reach, stream) {
                events.remove(&command.event);
            } else {
                unfinished.push(command);
            }
        }
        unfinished.into_iter().rev().for_each(|command| commands.push_front(command));
        *left_by_full_look =
            if at_all { commands.len() } else { commands.len().min(*left_by_full_look) };
    }

    /// Reports `command` and releases its event, if it has ended.
    #[inline(always)]
    fn finish(
        &self,
        &Command { event, work }: &Command,
        reach: Reach,
        stream: &mut Stream,
    ) -> bool {
        let status = match reach {
            Reach::Through(ended, Some(status)) if ended == event => Some(status),
            _ => self.driver.value(Query::Event(event), EVENT_EXECUTION_STATUS),
        };
        if status.is_some_and(|status| status > COMPLETE) {
            return false;
        }
        let time = |name| self.driver.value(Query::Profiling(event), name).unwrap_or(0);
        match (work, status) {
            // A driver that is shutting down does not answer. The command stays unfinished.
            (Work::Other, _) | (_, None) => {}
            (Work::Kernel { site }, Some(COMPLETE)) => stream.send(Event::Completed {
                site,
                queued_ns: time(PROFILING_QUEUED),
                start_ns: time(PROFILING_START),
                end_ns: time(PROFILING_END),
            }),
            (Work::Transfer { kind, bytes }, Some(COMPLETE)) => stream.send(Event::Transferred {
                device: self.device,
                kind,
                bytes,
                start_ns: time(PROFILING_START),
                end_ns: time(PROFILING_END),
            }),
            (_, Some(status)) => stream.send(work.without_times(self.device, status == COMPLETE)),
        }
        self.driver.release_event(event);
        true
    }
}

impl Work {
    /// The report of a command that has no timestamps.
    #[cold]
    pub fn without_times(self, device: u32, succeeded: bool) -> Event<'static> {
        match self {
            Self::Kernel { site } | Self::UntimedKernel { site } if succeeded => {
                Event::Completed { site, queued_ns: 0, start_ns: 0, end_ns: 0 }
            }
            Self::Kernel { site } | Self::UntimedKernel { site } => Event::Failed { site },
            Self::Transfer { kind, bytes } if succeeded => {
                Event::Transferred { device, kind, bytes, start_ns: 0, end_ns: 0 }
            }
            Self::Transfer { .. } | Self::Other => Event::TransferFailed {},
        }
    }
}
