//! The commands of one queue whose end has not been reported yet.
//!
//! The probe holds a reference to each one's event and never waits for it. It polls when the
//! program has learnt that something ended, and now and then in case the program never asks.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kernelscope_wire::HandOver;
use kernelscope_wire::transport::Stream;
use rtrb::{Consumer, Producer, RingBuffer};

use super::command::{Command, Work};
use super::device::Device;
use super::driver::{Driver, Query};
use super::ffi::*;
use super::in_flight::{Also, InFlight};
use super::polling::{self, Polling};
use crate::lock;

/// A program may never synchronise, so its queue is polled after this many commands.
const COMMANDS_PER_POLL: u64 = 256;
/// Or when this many lanes are new, as when each of many threads adds only a few.
const LANES_PER_POLL: usize = 64;
/// How long a thread waits for the list while its holder reports nothing. The holder may be stuck on
/// a lock that the driver holds around a callback, so inside one the wait is short.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT_IN_CALLBACK: Duration = Duration::from_millis(50);

/// How far to poll, and what is known to have ended.
#[derive(Clone, Copy)]
pub enum Reach {
    /// The oldest commands, unless another thread is polling.
    InPassing,
    Oldest,
    /// This event has ended. Its status is given if asking for that might block.
    Through(Handle, Option<i32>),
    /// This event has probably ended, but its handle may have come to mean another.
    Dependency(Handle),
    /// All that was enqueued before this moment has ended.
    Before(u64),
    All,
}

/// An event in a wait list, and its queue.
pub type Dependency = (Handle, Handle);

/// Where a poll's results go.
pub struct Output<'a> {
    stream: &'a mut Stream,
    /// What the reported commands had waited for, which has therefore ended too.
    pub dependencies: Vec<Dependency>,
    is_in_callback: bool,
}

impl<'a> Output<'a> {
    #[inline(always)]
    pub fn new(stream: &'a mut Stream, is_in_callback: bool) -> Self {
        Self { stream, dependencies: Vec::new(), is_in_callback }
    }
}

pub struct Pending {
    driver: &'static Driver,
    device: Device,
    queue: u32,
    has_lost_order: AtomicBool,
    /// Never locked across a call to the driver, so that a launch cannot be held up.
    new_lanes: Mutex<Vec<(usize, Consumer<Command>)>>,
    has_new_lanes: AtomicBool,
    /// By the event of the command that waits.
    dependencies: Mutex<HashMap<Handle, Vec<Dependency>>>,
    list: HandOver<List, Reach>,
    /// How many commands were ever reported.
    reported: AtomicU64,
}

/// One thread's way of adding commands to a queue's list without a lock.
#[derive(Default)]
pub struct Lane {
    producer: Option<Producer<Command>>,
    added: u64,
}

struct List {
    /// Each with its thread.
    lanes: Vec<(usize, Consumer<Command>)>,
    commands: InFlight,
}

impl Pending {
    pub fn new(driver: &'static Driver, device: Device, queue: u32, in_order: bool) -> Self {
        // A callback names its command, which must then be found.
        let commands = InFlight::new(in_order && device.polling != Polling::Callback);
        Self {
            driver,
            device,
            queue,
            has_lost_order: false.into(),
            new_lanes: Mutex::default(),
            has_new_lanes: false.into(),
            dependencies: Mutex::default(),
            list: HandOver::new(List { lanes: Vec::new(), commands }),
            reported: 0.into(),
        }
    }

    pub fn forget_order(&self) {
        self.has_lost_order.store(true, Relaxed);
    }

    /// For a command that is about to be added.
    pub fn set_dependencies(&self, command: &mut Command, dependencies: Vec<Dependency>) {
        command.has_dependencies = true;
        lock(&self.dependencies).insert(command.event, dependencies);
    }

    /// Takes over one reference to the command's event. `thread` identifies the lane's owner.
    /// Returns whether it is time to poll.
    #[inline(always)]
    pub fn add(&self, command: Command, lane: &mut Lane, thread: usize) -> bool {
        let is_full = lane.producer.as_mut().is_none_or(|producer| producer.push(command).is_err());
        let is_crowded = is_full && self.open_lane(command, lane, thread) >= LANES_PER_POLL;
        lane.added += 1;
        is_crowded || lane.added.is_multiple_of(COMMANDS_PER_POLL)
    }

    /// Lanes start small, for programs that make a queue for every few commands. Returns how many
    /// are new.
    #[cold]
    fn open_lane(&self, first: Command, lane: &mut Lane, thread: usize) -> usize {
        let room = if lane.added == 0 { 16 } else { 2 * COMMANDS_PER_POLL };
        let (mut producer, consumer) = RingBuffer::new(room as usize);
        let _ = producer.push(first);
        lane.producer = Some(producer);
        let mut new_lanes = lock(&self.new_lanes);
        new_lanes.push((thread, consumer));
        self.has_new_lanes.store(true, Relaxed);
        new_lanes.len()
    }

    /// Reports the commands within reach that have ended, and releases their events. Returns whether
    /// none is left.
    #[inline]
    pub fn report(&self, reach: Reach, output: &mut Output) -> bool {
        self.poll_and(reach, output, |commands| commands.is_empty()).unwrap_or(false)
    }

    /// The reference count of `event` without the probe's reference.
    pub fn references_to(&self, event: Handle, output: &mut Output) -> Option<u32> {
        self.poll_and(Reach::Oldest, output, |commands| {
            let all: u32 = self.driver.value(Query::Event(event), EVENT_REFERENCE_COUNT)?;
            Some(all.saturating_sub(commands.contains(event).into()))
        })?
    }

    /// Calls `watch` once with the event of each command that is left. Returns false if it could not.
    pub fn watch_all(&self, output: &mut Output, mut watch: impl FnMut(Handle)) -> bool {
        let watch_all = |commands: &mut InFlight| {
            commands.watch_new(&mut watch);
            commands.shrink();
        };
        self.poll_and(Reach::Oldest, output, watch_all).is_some()
    }

    /// Polls, and runs `then` before it unlocks the list. If it cannot lock the list in time, the
    /// holder polls in its stead.
    #[inline]
    fn poll_and<R>(
        &self,
        reach: Reach,
        output: &mut Output,
        mut then: impl FnMut(&mut InFlight) -> R,
    ) -> Option<R> {
        if self.driver.is_unloaded() {
            return None;
        }
        let longest = if output.is_in_callback { LONGEST_WAIT_IN_CALLBACK } else { LONGEST_WAIT };
        let mut progress = None;
        loop {
            let mut result = None;
            let outcome = self.list.try_serve(reach, |list, reach| {
                self.poll(list, reach, output);
                result.get_or_insert_with(|| then(&mut list.commands));
            });
            if outcome || matches!(reach, Reach::InPassing) {
                return result;
            }
            if self.stalled_for(&mut progress) > longest {
                self.list.leave(reach.for_later(), |list, reach| self.poll(list, reach, output));
                return None;
            }
        }
    }

    /// Pauses, and returns how long it has been since a command was reported.
    #[cold]
    fn stalled_for(&self, progress: &mut Option<(u64, Instant)>) -> Duration {
        const SPINNING: Duration = Duration::from_micros(200);
        let reported = self.reported.load(Relaxed);
        progress.take_if(|(earlier, _)| *earlier != reported);
        let stalled = progress.get_or_insert_with(|| (reported, Instant::now())).1.elapsed();
        if stalled < SPINNING {
            std::thread::yield_now()
        } else {
            std::thread::sleep(SPINNING)
        }
        stalled
    }

    #[inline]
    fn poll(&self, List { lanes, commands }: &mut List, reach: Reach, output: &mut Output) {
        if self.has_new_lanes.load(Relaxed) {
            let mut new_lanes = lock(&self.new_lanes);
            self.has_new_lanes.store(false, Relaxed);
            lanes.append(&mut new_lanes);
        }
        if self.has_lost_order.load(Relaxed) {
            commands.forget_order();
        }
        lanes.retain_mut(|(thread, lane)| {
            let is_abandoned = lane.is_abandoned();
            // Pairs with the release in the producer's drop, so that its last commands show.
            fence(Acquire);
            if !lane.is_empty() {
                commands.extend(*thread, std::iter::from_fn(|| lane.pop().ok()));
            }
            !is_abandoned
        });
        let also = match reach {
            Reach::InPassing | Reach::Oldest => Also::Nothing,
            Reach::Through(event, _) | Reach::Dependency(event) => Also::Event(event),
            Reach::Before(_) | Reach::All => Also::All,
        };
        commands.poll(
            also,
            #[inline(always)]
            |command| self.finish(command, reach, output),
        );
    }

    /// Reports `command` and releases its event, if it has ended.
    #[inline(always)]
    fn finish(&self, command: &Command, reach: Reach, output: &mut Output) -> bool {
        let (Self { driver, device, .. }, event) = (self, command.event);
        let ask = || driver.value(Query::Event(event), EVENT_EXECUTION_STATUS);
        let status = match reach {
            _ if driver.is_unloaded() => return false,
            Reach::Through(ended, status) if ended == event => status.or_else(ask),
            Reach::Before(moment) if command.at < moment => ask(),
            _ if device.polling.may_ask(driver, event) => ask(),
            _ => return false,
        };
        if status.is_some_and(|status| status > COMPLETE) {
            return false;
        }
        super::sampling::report();
        // A driver that is shutting down gives no status. The command stays unfinished.
        if let Some(outcome) = status.and_then(
            #[inline(always)]
            |status| polling::outcome(driver, command, status, device.id, self.queue),
        ) {
            output.stream.send(outcome);
        }
        if command.has_dependencies {
            output
                .dependencies
                .extend(lock(&self.dependencies).remove(&event).into_iter().flatten());
        }
        if let Work::Span { opener: opener @ Handle(1..), .. } = command.work {
            driver.release_event(opener);
        }
        driver.release_event(event);
        self.reported.store(self.reported.load(Relaxed) + 1, Relaxed);
        true
    }
}

impl Reach {
    /// By then the event may have been released, and its handle given to an unfinished one. So its
    /// status is asked for again.
    fn for_later(self) -> Self {
        if let Self::Through(event, _) = self { Self::Through(event, None) } else { self }
    }
}
