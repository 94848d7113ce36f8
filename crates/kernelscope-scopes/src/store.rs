//! One set of totals: the process's own, or one that a test keeps apart.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use kernelscope_wire::totals::{Header, Totals, TraceScope, WORDS};
use kernelscope_wire::{Calibration, Clock, TickScale};

use crate::branches::Branches;
use crate::paths::Paths;
use crate::{PerProcess, after_fork, c_heap, heap, link, lock, thread};

pub struct Store {
    memory: Memory,
    pub(crate) clock: Clock,
    pub(crate) scale: TickScale,
    pub(crate) tracks_heap: bool,
    pub(crate) trace: Option<TraceScope>,
    pub(crate) c_heap: c_heap::Watch,
    forks: u64,
    pub(crate) paths: Mutex<Paths>,
    /// The paths of the kernels that have had their warm-up, each with the reset that it followed.
    pub(crate) warmed_up: Mutex<BTreeMap<u32, u64>>,
    /// Left by threads that have ended.
    pub(crate) idle: Mutex<Vec<Branches>>,
    tags: Mutex<BTreeMap<String, String>>,
}

enum Memory {
    Own(Box<[AtomicU64]>),
    Shared(&'static [AtomicU64]),
}

static GLOBAL: PerProcess<Arc<Store>> = PerProcess::new();
static FORKS: AtomicU64 = AtomicU64::new(0);
/// What all stores have taken from the heap.
pub(crate) static OWN_BYTES: AtomicU64 = AtomicU64::new(0);

impl Store {
    pub fn global() -> &'static Arc<Self> {
        GLOBAL.get_or_init(|| {
            heap::uncounted(|| {
                // Not a `Once`, which a fork in another thread could leave locked for good.
                static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
                if !WATCHES_FORKS.swap(true, Relaxed) {
                    after_fork(forked);
                }
                let (shared, trace) = link::meet_probe().unzip();
                let trace = trace.flatten().filter(|_| {
                    shared.is_some_and(|words| {
                        Totals(words).header(Header::WantsTrace).load(Relaxed) != 0
                    })
                });
                let uses_counter =
                    |words| Totals(words).header(Header::UsesCounterClock).load(Relaxed);
                let clock =
                    shared.map_or_else(Clock::best, |words| Clock::from(uses_counter(words) != 0));
                let calibration = Calibration::start(clock);
                calibration.settle();
                Self::new(
                    shared.map_or_else(Memory::own, Memory::Shared),
                    clock,
                    calibration.scale(),
                    trace,
                )
            })
        })
    }

    /// A store that only those who are given a place in it write to.
    pub fn apart() -> Arc<Self> {
        let global = Self::global();
        heap::uncounted(|| Self::new(Memory::own(), global.clock, global.scale, None))
    }

    fn new(memory: Memory, clock: Clock, scale: TickScale, trace: Option<TraceScope>) -> Arc<Self> {
        let store = Self {
            trace,
            memory,
            clock,
            scale: scale.starting_at(clock.now()),
            tracks_heap: heap::is_tracked(),
            c_heap: Default::default(),
            forks: FORKS.load(Relaxed),
            paths: Mutex::default(),
            warmed_up: Mutex::default(),
            idle: Mutex::default(),
            tags: Mutex::default(),
        };
        let origin = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        store.totals().header(Header::Origin).store(origin.as_nanos() as u64, Relaxed);
        store.totals().header(Header::TracksHeap).store(store.tracks_heap.into(), Relaxed);
        Arc::new(store)
    }

    #[inline(always)]
    pub fn totals(&self) -> Totals<'_> {
        Totals(match &self.memory {
            Memory::Own(words) => words,
            Memory::Shared(words) => words,
        })
    }

    /// Nanoseconds since [`Header::Origin`], and never 0.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.scale.instant_ns(self.clock.now()).max(1)
    }

    /// It was made before a fork, and is the parent's.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    #[cold]
    pub fn count_dropped<T>(&self) -> Option<T> {
        self.totals().header(Header::Dropped).fetch_add(1, Relaxed);
        None
    }

    pub fn reset(&self) {
        let totals = self.totals();
        totals.header(Header::ResetAt).store(self.now_ns(), Relaxed);
        [Header::OverLimit, Header::Dropped]
            .into_iter()
            .for_each(|word| totals.header(word).store(0, Relaxed));
        totals.reset();
    }

    /// A tag that there is no room for is counted as a name over the limit.
    pub fn set_tag(&self, key: &str, value: &str) {
        let mut tags = lock(&self.tags);
        let others = tags.iter().map(|(k, v)| (k.as_str(), v.as_str())).filter(|(k, _)| *k != key);
        if self.totals().set_tags(others.chain([(key, value)])) {
            tags.insert(key.into(), value.into());
        } else {
            self.totals().header(Header::OverLimit).fetch_add(1, Relaxed);
        }
    }

    pub fn tags(&self) -> BTreeMap<String, String> {
        lock(&self.tags).clone()
    }
}

impl Memory {
    fn own() -> Self {
        OWN_BYTES.fetch_add(8 * WORDS as u64, Relaxed);
        Self::Own(bytemuck::zeroed_slice_box(WORDS))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Self::Own(_) = self {
            OWN_BYTES.fetch_sub(8 * WORDS as u64, Relaxed);
        }
    }
}

extern "C" fn forked() {
    FORKS.fetch_add(1, Relaxed);
    GLOBAL.start_afresh();
    thread::forget();
}
