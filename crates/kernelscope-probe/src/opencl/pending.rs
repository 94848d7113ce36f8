//! The commands of one queue whose end has not been reported yet.
//!
//! The probe holds a reference to each one's event and never waits for it. It looks when the
//! program has learnt that something ended, and now and then in case the program never asks.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use kernelscope_wire::transport::Stream;
use kernelscope_wire::{Event, Issue};
use rtrb::{Consumer, Producer, RingBuffer};

use super::command::{Command, Work};
use super::driver::{Driver, Query};
use super::ffi::*;
use crate::lock;

/// A program may never synchronise, so its queue is looked at after this many commands.
const COMMANDS_PER_LOOK: u64 = 256;
/// Or when this many lanes are new, as when each of many threads adds only a few.
const LANES_PER_LOOK: usize = 64;
/// Where commands end out of order, this many unfinished ones end a look.
const PATIENCE: usize = 256;
/// A thread that looks may be stuck on a lock that the driver holds around one of the program's
/// callbacks. Waiting for it without limit, inside that callback, would be a deadlock. So this is
/// how long it may go without reporting anything.
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(50);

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
    queue: u32,
    /// Commands end in the order in which they are listed here.
    in_order: AtomicBool,
    first_thread: OnceLock<usize>,
    /// Never locked across a call to the driver, so that a launch cannot be held up.
    new_lanes: Mutex<Vec<Consumer<Command>>>,
    has_new_lanes: AtomicBool,
    held: Mutex<Held>,
    /// How many commands were ever reported, and how many of those with all that they depended on.
    reported: AtomicU64,
    covered: AtomicU64,
}

/// One thread's way of adding commands to a queue's list without a lock.
#[derive(Default)]
pub struct Lane {
    producer: Option<Producer<Command>>,
    added: u64,
}

#[derive(Default)]
struct Held {
    lanes: Vec<Consumer<Command>>,
    commands: VecDeque<Command>,
    /// The events of `commands`, kept only when they are not in order.
    events: Option<HashSet<Handle>>,
    /// How many were left by the last look at all of them.
    left_by_full_look: usize,
}

impl Pending {
    pub fn new(driver: &'static Driver, device: u32, queue: u32, in_order: bool) -> Self {
        Self {
            driver,
            device,
            queue,
            in_order: in_order.into(),
            first_thread: OnceLock::new(),
            new_lanes: Mutex::default(),
            has_new_lanes: false.into(),
            held: Mutex::default(),
            reported: 0.into(),
            covered: 0.into(),
        }
    }

    pub fn forget_order(&self) {
        self.in_order.store(false, Relaxed);
    }

    /// Takes over one reference to the command's event. `thread` identifies the lane's owner.
    /// Returns whether it is time for a look.
    #[inline(always)]
    pub fn add(&self, command: Command, lane: &mut Lane, thread: usize) -> bool {
        let is_full = lane.producer.as_mut().is_none_or(|producer| producer.push(command).is_err());
        let is_crowded = is_full && self.open_lane(command, lane, thread) >= LANES_PER_LOOK;
        lane.added += 1;
        is_crowded || lane.added.is_multiple_of(COMMANDS_PER_LOOK)
    }

    /// Lanes start small, for programs that make a queue for every few commands. Returns how many
    /// are new.
    #[cold]
    fn open_lane(&self, first: Command, lane: &mut Lane, thread: usize) -> usize {
        // Two threads may list their commands in another order than the driver took them.
        if *self.first_thread.get_or_init(|| thread) != thread {
            self.forget_order();
        }
        let room = if lane.added == 0 { 16 } else { 2 * COMMANDS_PER_LOOK };
        let (mut producer, consumer) = RingBuffer::new(room as usize);
        let _ = producer.push(first);
        lane.producer = Some(producer);
        let mut new_lanes = lock(&self.new_lanes);
        new_lanes.push(consumer);
        self.has_new_lanes.store(true, Relaxed);
        new_lanes.len()
    }

    /// Calls `cover` to report what the reported commands depended on, unless that has been done.
    #[inline]
    pub fn cover_once(&self, cover: impl FnOnce()) {
        let reported = self.reported.load(Relaxed);
        if self.covered.load(Acquire) != reported {
            cover();
            self.covered.store(reported, Release);
        }
    }

    /// False also if another thread is looking.
    pub fn is_empty(&self) -> bool {
        self.hold(false).is_some_and(|held| held.commands.is_empty())
    }

    /// Reports the commands within reach that have ended, and lets go of their events.
    #[inline]
    pub fn report(&self, reach: Reach, stream: &mut Stream) {
        if let Some(mut held) = self.hold(!matches!(reach, Reach::InPassing)) {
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

    /// Calls `watch` once with the event of each command that is left.
    pub fn watch_all(&self, mut watch: impl FnMut(Handle)) {
        if let Some(mut held) = self.hold(true) {
            for command in held.commands.iter_mut().rev().take_while(|command| !command.is_watched)
            {
                command.is_watched = true;
                watch(command.event);
            }
            if held.commands.is_empty() {
                held.commands.shrink_to_fit();
            }
        }
    }

    /// Locks the list, and brings it up to date.
    #[inline]
    fn hold(&self, may_wait: bool) -> Option<MutexGuard<'_, Held>> {
        if self.driver.is_unloaded() {
            return None;
        }
        let mut held = match self.held.try_lock() {
            Err(TryLockError::WouldBlock) if may_wait => self.wait_for_lock()?,
            outcome => outcome.ok()?,
        };
        let Held { lanes, commands, events, .. } = &mut *held;
        if self.has_new_lanes.load(Relaxed) {
            let mut new_lanes = lock(&self.new_lanes);
            self.has_new_lanes.store(false, Relaxed);
            lanes.append(&mut new_lanes);
        }
        let known = if events.is_some() { commands.len() } else { 0 };
        lanes.retain_mut(|lane| {
            let is_abandoned = lane.is_abandoned();
            // Pairs with the release in the producer's drop, so that its last commands show.
            fence(Acquire);
            while let Ok(command) = lane.pop() {
                commands.push_back(command);
            }
            !is_abandoned
        });
        if !self.in_order.load(Relaxed) {
            events.get_or_insert_default().extend(commands.range(known..).map(|c| c.event));
        }
        Some(held)
    }

    #[cold]
    fn wait_for_lock(&self) -> Option<MutexGuard<'_, Held>> {
        let mut progress = (self.reported.load(Relaxed), Instant::now());
        while progress.1.elapsed() < LONGEST_LOCK_WAIT {
            if let Ok(held) = self.held.try_lock() {
                return Some(held);
            }
            std::thread::yield_now();
            if progress.0 != self.reported.load(Relaxed) {
                progress = (self.reported.load(Relaxed), Instant::now());
            }
        }
        None
    }

    #[inline]
    fn look(&self, held: &mut Held, reach: Reach, stream: &mut Stream) {
        if held.events.is_some() {
            self.look_out_of_order(held, reach, stream);
        } else {
            while held.commands.front().is_some_and(|oldest| self.finish(oldest, reach, stream)) {
                held.commands.pop_front();
            }
        }
    }

    #[inline(never)]
    fn look_out_of_order(&self, held: &mut Held, reach: Reach, stream: &mut Stream) {
        let Held { commands, events: Some(events), left_by_full_look, .. } = held else { return };
        // Looking at all of them each time their number doubles bounds both memory and work.
        let at_all = matches!(reach, Reach::All) || commands.len() > 2 * *left_by_full_look;
        // What an event depended on was enqueued before it.
        let mut sought = match reach {
            Reach::Through(event, _) => Some(event).filter(|event| events.contains(event)),
            _ => None,
        };
        let is_covered = self.covered.load(Acquire) == self.reported.load(Relaxed);
        if matches!(reach, Reach::Through(..)) && sought.is_none() && is_covered {
            return;
        }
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
        &Command { event, call, at, work, .. }: &Command,
        reach: Reach,
        stream: &mut Stream,
    ) -> bool {
        let status = match reach {
            _ if self.driver.is_unloaded() => return false,
            Reach::Through(ended, Some(status)) if ended == event => Some(status),
            _ => self.driver.value(Query::Event(event), EVENT_EXECUTION_STATUS),
        };
        if status.is_some_and(|status| status > COMPLETE) {
            return false;
        }
        super::sampling::report();
        let time_of = |event, name| self.driver.value(Query::Profiling(event), name).unwrap_or(0);
        let time = |name| time_of(event, name);
        let issue = |queued_ns| Issue { call, queue: self.queue, at, queued_ns };
        let (queued, start, end) = (PROFILING_QUEUED, PROFILING_START, PROFILING_END);
        match (work, status) {
            // A driver that is shutting down does not answer. The command stays unfinished.
            (Work::Other, _) | (_, None) => {}
            (Work::Kernel { site }, Some(COMPLETE)) => stream.send(Event::Completed {
                site,
                issue: issue(time(queued)),
                start_ns: time(start),
                end_ns: time(end),
            }),
            (Work::Span { site, opener }, Some(COMPLETE)) => stream.send(Event::Completed {
                site,
                issue: issue(time_of(opener, queued)),
                start_ns: time_of(opener, end),
                end_ns: time(end),
            }),
            (Work::Transfer { kind, bytes }, Some(COMPLETE)) => stream.send(Event::Transferred {
                device: self.device,
                issue: issue(time(queued)),
                kind,
                bytes,
                start_ns: time(start),
                end_ns: time(end),
            }),
            (_, Some(status)) => {
                stream.send(work.without_times(self.device, issue(0), status == COMPLETE))
            }
        }
        if let Work::Span { opener: opener @ Handle(1..), .. } = work {
            self.driver.release_event(opener);
        }
        self.driver.release_event(event);
        self.reported.store(self.reported.load(Relaxed) + 1, Relaxed);
        true
    }
}
