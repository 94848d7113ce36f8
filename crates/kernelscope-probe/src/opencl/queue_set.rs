//! The queues that have had commands lately, so that a sweep need not visit idle ones.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::queue::Queue;
use super::registry::Tracked;
use crate::lock;

/// A queue stays in a set for this many visits. Two, because a launch tests its membership without
/// a fence, so the first visit may not see a command that was being added.
const VISITS: u8 = 2;

/// The visits that a queue has left in each of the two sets.
pub type Memberships = [AtomicU8; 2];

/// `WHICH` is its place in [`Memberships`].
#[derive(Default)]
pub struct QueueSet<const WHICH: usize> {
    members: Mutex<Vec<Arc<Tracked<Queue>>>>,
    /// How many members the last visit left, and how many of those it was not done with.
    left: AtomicUsize,
    unfinished: AtomicUsize,
}

impl<const WHICH: usize> QueueSet<WHICH> {
    #[inline(always)]
    pub fn insert(&self, queue: &Arc<Tracked<Queue>>) {
        let visits = &queue.memberships[WHICH];
        if visits.load(Relaxed) != VISITS && visits.swap(VISITS, Relaxed) == 0 {
            lock(&self.members).push(Arc::clone(queue));
        }
    }

    pub fn len(&self) -> usize {
        lock(&self.members).len()
    }

    /// Whether enough queues are new to pay for a visit.
    pub fn has_grown(&self) -> bool {
        self.len() > self.left.load(Relaxed) + self.unfinished.load(Relaxed) + 16
    }

    /// `None` if the set is locked, as it may be for good when a signal handler exits.
    pub fn try_is_empty(&self) -> Option<bool> {
        Some(self.members.try_lock().ok()?.is_empty())
    }

    pub fn prune(&self, is_gone: impl Fn(&Tracked<Queue>) -> bool) {
        lock(&self.members).retain(|queue| !is_gone(queue));
    }

    /// A queue stays as long as `is_done` says that it is not.
    pub fn visit(&self, mut is_done: impl FnMut(&Arc<Tracked<Queue>>) -> bool) {
        let mut members = lock(&self.members);
        let visited = members.clone();
        members.retain(|queue| queue.memberships[WHICH].fetch_sub(1, Relaxed) > 1);
        drop(members);
        let unfinished = visited.iter().filter(|queue| !is_done(queue));
        self.unfinished.store(unfinished.inspect(|queue| self.insert(queue)).count(), Relaxed);
        self.left.store(self.len(), Relaxed);
    }
}
