//! What the probe knows about the program's objects, by handle.
//!
//! Drivers reuse handles. So an object is entered after the driver has made it, and leaves before
//! the driver frees it; and a thread's cached entry is good only while it is marked current.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::ffi::Handle;
use crate::lock;

pub struct Tracked<T> {
    value: T,
    /// The program's own references, without the driver's and the probe's.
    references: AtomicU32,
    current: AtomicBool,
}

impl<T> std::ops::Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Tracked<T> {
    pub fn references(&self) -> u32 {
        self.references.load(Relaxed)
    }

    pub fn is_released(&self) -> bool {
        self.references() == 0
    }

    /// Returns whether this was the program's last reference.
    pub fn release(&self) -> bool {
        self.references.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)) == Ok(1)
    }
}

pub struct Registry<T>(Mutex<HashMap<Handle, Arc<Tracked<T>>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Registry<T> {
    pub fn insert(&self, handle: Handle, value: T) -> Arc<Tracked<T>> {
        let tracked = Arc::new(Tracked { value, references: 1.into(), current: true.into() });
        if let Some(stale) = lock(&self.0).insert(handle, Arc::clone(&tracked)) {
            stale.current.store(false, Release);
        }
        tracked
    }

    pub fn get(&self, handle: Handle) -> Option<Arc<Tracked<T>>> {
        lock(&self.0).get(&handle).cloned()
    }

    pub fn any(&self, is_it: impl Fn(&T) -> bool) -> bool {
        lock(&self.0).values().any(|tracked| is_it(tracked))
    }

    /// For the registry of a parent process, whose lock may be held for ever.
    pub fn try_get(&self, handle: Handle) -> Option<Arc<Tracked<T>>> {
        self.0.try_lock().ok()?.get(&handle).cloned()
    }

    pub fn retain(&self, handle: Handle) {
        if let Some(tracked) = lock(&self.0).get(&handle) {
            tracked.references.fetch_add(1, Relaxed);
        }
    }

    /// Removes and returns the object if this was the program's last reference.
    pub fn release(&self, handle: Handle) -> Option<Arc<Tracked<T>>> {
        let mut objects = lock(&self.0);
        objects.get(&handle)?.release().then_some(())?;
        objects.remove(&handle).inspect(|tracked| tracked.current.store(false, Release))
    }
}

const CACHE_BITS: u32 = 8;

type Slots<T, Memo> = [Option<Cached<T, Memo>>; 1 << CACHE_BITS];

/// One thread's recently used objects, each with a `Memo` of the thread's own.
pub struct Cache<T, Memo>(Option<Box<Slots<T, Memo>>>);

pub struct Cached<T, Memo> {
    handle: Handle,
    pub object: Arc<Tracked<T>>,
    pub memo: Memo,
}

impl<T, Memo> Default for Cache<T, Memo> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T, Memo: Default> Cache<T, Memo> {
    #[inline(always)]
    pub fn get(
        &mut self,
        handle: Handle,
        find: impl FnOnce() -> Option<Arc<Tracked<T>>>,
    ) -> Option<&mut Cached<T, Memo>> {
        let hash = (handle.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
        let slot = &mut self.0.get_or_insert_with(Self::empty)[hash as usize];
        let is_good = |c: &Cached<T, Memo>| c.handle == handle && c.object.current.load(Acquire);
        if !slot.as_ref().is_some_and(is_good) {
            Self::fill(slot, handle, find);
        }
        slot.as_mut()
    }

    #[cold]
    fn empty() -> Box<Slots<T, Memo>> {
        // Built on the heap: a driver's thread may have little stack.
        let slots: Vec<_> = std::iter::repeat_with(|| None).take(1 << CACHE_BITS).collect();
        slots.try_into().ok().expect("the length is the array's")
    }

    #[cold]
    fn fill(
        slot: &mut Option<Cached<T, Memo>>,
        handle: Handle,
        find: impl FnOnce() -> Option<Arc<Tracked<T>>>,
    ) {
        *slot = find().map(|object| Cached { handle, object, memo: Memo::default() });
    }
}
