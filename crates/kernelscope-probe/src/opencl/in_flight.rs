//! The list of one queue's commands that have not been reported, and the order in which to poll them.
//!
//! The work of a poll follows the number of commands that have ended, and not the number that wait.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::command::Command;
use super::ffi::Handle;

/// Which commands to poll, besides the oldest.
#[derive(Clone, Copy, PartialEq)]
pub enum Also {
    Nothing,
    Event(Handle),
    All,
}

pub enum InFlight {
    /// The commands of each thread end in the order in which it enqueued them.
    Ordered(Vec<(usize, VecDeque<Command>)>),
    Unordered(Unordered),
}

#[derive(Default)]
pub struct Unordered {
    by_age: BTreeMap<u64, Command>,
    ages: HashMap<Handle, u64>,
    added: u64,
    /// How many were left by the last poll of all of them.
    left_by_full_poll: usize,
}

impl InFlight {
    pub fn new(is_ordered: bool) -> Self {
        if is_ordered { Self::Ordered(Vec::new()) } else { Self::Unordered(Unordered::default()) }
    }

    pub fn forget_order(&mut self) {
        if let Self::Ordered(threads) = self {
            let commands = std::mem::take(threads).into_iter().flat_map(|(_, commands)| commands);
            *self = Self::new(false);
            self.extend(0, commands);
        }
    }

    #[inline]
    pub fn extend(&mut self, thread: usize, new: impl Iterator<Item = Command>) {
        match self {
            Self::Ordered(threads) => match threads.iter_mut().rfind(|(owner, _)| *owner == thread)
            {
                Some((_, commands)) => commands.extend(new),
                None => threads.push((thread, new.collect())),
            },
            Self::Unordered(all) => new.for_each(|command| {
                all.added += 1;
                all.ages.insert(command.event, all.added);
                all.by_age.insert(all.added, command);
            }),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Ordered(threads) => threads.iter().all(|(_, commands)| commands.is_empty()),
            Self::Unordered(all) => all.by_age.is_empty(),
        }
    }

    pub fn contains(&self, event: Handle) -> bool {
        match self {
            Self::Ordered(threads) => threads
                .iter()
                .flat_map(|(_, commands)| commands.iter().rev())
                .any(|command| command.event == event),
            Self::Unordered(all) => all.ages.contains_key(&event),
        }
    }

    /// For a queue that may stay unused for long.
    pub fn shrink(&mut self) {
        if let Self::Ordered(threads) = self {
            threads.retain(|(_, commands)| !commands.is_empty());
        }
    }

    /// Calls `watch` once in the life of each command.
    pub fn watch_new(&mut self, mut watch: impl FnMut(Handle)) {
        let mut newest_first = |commands: &mut dyn Iterator<Item = &mut Command>| {
            for command in commands.take_while(|command| !command.is_watched) {
                command.is_watched = true;
                watch(command.event);
            }
        };
        match self {
            Self::Ordered(threads) => threads
                .iter_mut()
                .for_each(|(_, commands)| newest_first(&mut commands.iter_mut().rev())),
            Self::Unordered(all) => newest_first(&mut all.by_age.values_mut().rev()),
        }
    }

    /// Removes the commands for which `finish` returns true.
    #[inline]
    pub fn poll(&mut self, also: Also, mut finish: impl FnMut(&Command) -> bool) {
        match self {
            Self::Ordered(threads) => {
                for (_, commands) in threads.iter_mut() {
                    while commands.front().is_some_and(&mut finish) {
                        commands.pop_front();
                    }
                }
                // One thread's list is kept for its next commands.
                if threads.len() > 1 {
                    threads.retain(|(_, commands)| !commands.is_empty());
                }
            }
            Self::Unordered(all) => all.poll(also, &mut finish),
        }
    }
}

impl Unordered {
    fn poll(&mut self, also: Also, finish: &mut dyn FnMut(&Command) -> bool) {
        // Polling all of them each time their number doubles bounds both memory and work.
        if also == Also::All || self.by_age.len() > 2 * self.left_by_full_poll {
            let ended = self.by_age.extract_if(.., |_, command| finish(command));
            ended.for_each(|(_, command)| _ = self.ages.remove(&command.event));
            self.left_by_full_poll = self.by_age.len();
            return;
        }
        if let Also::Event(event) = also {
            self.remove_if(event, finish);
        }
        while let Some((_, oldest)) = self.by_age.first_key_value()
            && self.remove_if(oldest.event, finish)
        {}
        self.left_by_full_poll = self.left_by_full_poll.min(self.by_age.len());
    }

    fn remove_if(&mut self, event: Handle, finish: &mut dyn FnMut(&Command) -> bool) -> bool {
        let age = self.ages.get(&event).copied().filter(|age| finish(&self.by_age[age]));
        age.and_then(|age| self.by_age.remove(&age).and(self.ages.remove(&event))).is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::command::Work;
    use super::*;

    fn add(list: &mut InFlight, thread: usize, event: usize) {
        list.extend(thread, [Command::new(Handle(event), 0, 0, Work::Other)].into_iter());
    }

    #[test]
    fn commands_that_are_stuck_are_not_polled_again_at_each_wait() {
        const STUCK: usize = 10_000;
        for is_ordered in [false, true] {
            let (mut list, mut polls) = (InFlight::new(is_ordered), 0);
            (1..=STUCK).for_each(|event| add(&mut list, 1, event));
            for event in STUCK + 1..=2 * STUCK {
                add(&mut list, 2, event);
                list.poll(Also::Event(Handle(event)), |command| {
                    polls += 1;
                    command.event.0 > STUCK
                });
                assert!(is_ordered || !list.contains(Handle(event)));
            }
            assert!(polls < 4 * STUCK, "{polls}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each step enqueues from a thread, or ends one of the commands and tells of that.
        #[test]
        fn each_command_is_reported_once_and_by_the_time_that_its_end_is_known(
            is_ordered: bool,
            steps in prop::collection::vec((0..5usize, any::<prop::sample::Index>()), 0..200),
        ) {
            let mut list = InFlight::new(is_ordered);
            let (mut running, mut ended, mut reported) = (Vec::new(), BTreeSet::new(), Vec::new());
            for (event, (thread, which)) in (1..).zip(steps) {
                if thread < 3 || running.is_empty() {
                    add(&mut list, thread, event);
                    running.push(event);
                    continue;
                }
                let last = which.index(running.len());
                let known = running[last];
                ended.extend(running.drain(if is_ordered { 0 } else { last }..=last));
                list.poll(Also::Event(Handle(known)), |command| {
                    let has_ended = ended.contains(&command.event.0);
                    reported.extend(has_ended.then_some(command.event.0));
                    has_ended
                });
                reported.sort_unstable();
                prop_assert!(reported.iter().eq(&ended));
            }
            prop_assert_eq!(list.is_empty(), running.is_empty());
        }
    }
}
