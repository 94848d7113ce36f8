//! What a sampled thread's signal handler and its reader share. It is static and all atomics, so
//! that a late signal finds nothing freed and the handler takes no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use crate::Sample;

const MAX_THREADS: usize = 256;
const ROOM: usize = 1024;
/// The period doubles whenever this many more are unread, so that the room lasts two minutes.
const SAMPLES_PER_DOUBLING: usize = 128;
/// After this many, the period is twice as long for good.
const EAGER_SAMPLES: usize = 256;

pub struct Station {
    is_claimed: AtomicBool,
    pub timer: AtomicI32,
    /// The CPU time that the next sample will stand for.
    pub period_ms: AtomicU32,
    pub tick_at_ns: AtomicU64,
    pub is_wanted: AtomicBool,
    pub is_armed: AtomicBool,
    written: AtomicUsize,
    read: AtomicUsize,
    samples: [[AtomicU64; 3]; ROOM],
}

static STATIONS: [Station; MAX_THREADS] = [const {
    Station {
        is_claimed: AtomicBool::new(false),
        tick_at_ns: AtomicU64::new(0),
        timer: AtomicI32::new(0),
        period_ms: AtomicU32::new(0),
        is_wanted: AtomicBool::new(false),
        is_armed: AtomicBool::new(false),
        written: AtomicUsize::new(0),
        read: AtomicUsize::new(0),
        samples: [const { [const { AtomicU64::new(0) }; _] }; _],
    }
}; _];

/// How many have ever been claimed. The pages of the others are never touched.
static USED: AtomicUsize = AtomicUsize::new(0);
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// How many samples all threads have taken: a cheap way to see that there are new ones.
#[inline(always)]
pub fn taken() -> u64 {
    TAKEN.load(Acquire)
}

impl Station {
    pub fn claim() -> Option<&'static Self> {
        let index = STATIONS.iter().position(|station| !station.is_claimed.swap(true, Acquire))?;
        USED.fetch_max(index + 1, Release);
        let station = &STATIONS[index];
        station.is_armed.store(false, Relaxed);
        Some(station)
    }

    pub fn release(&self) {
        self.is_wanted.store(false, Relaxed);
        self.is_claimed.store(false, Release);
    }

    /// The station with this address, if it is one of this copy of the code.
    pub fn at(address: usize) -> Option<&'static Self> {
        let offset = address.checked_sub(STATIONS.as_ptr() as usize)?;
        STATIONS.get(offset / size_of::<Self>())
    }

    /// How many of the shortest periods to wait, or `None` if there is no room for a sample.
    pub fn periods(&self) -> Option<u32> {
        let written = self.written.load(Relaxed);
        let unread = written.wrapping_sub(self.read.load(Acquire));
        (unread < ROOM)
            .then(|| 1 << (unread / SAMPLES_PER_DOUBLING).max((written >= EAGER_SAMPLES).into()))
    }

    /// Only the sampled thread's handler may call it.
    pub fn write(&self, address: u64, at_ns: u64) -> Option<()> {
        self.periods()?;
        let (cpu_ms, index) = (self.period_ms.load(Relaxed), self.written.load(Relaxed));
        let words = self.samples[index % ROOM].iter().zip([address, at_ns, cpu_ms.into()]);
        words.for_each(|(slot, word)| slot.store(word, Relaxed));
        self.written.store(index.wrapping_add(1), Release);
        TAKEN.fetch_add(1, Release);
        Some(())
    }

    /// One thread at a time may call it.
    pub fn read_all() -> impl Iterator<Item = Sample> {
        let used = &STATIONS[..USED.load(Acquire)];
        used.iter().flat_map(|station| std::iter::from_fn(|| station.read()))
    }

    #[inline(always)]
    pub fn read(&self) -> Option<Sample> {
        let index = self.read.load(Relaxed);
        (index != self.written.load(Acquire)).then(|| {
            let [address, at_ns, cpu_ms] =
                self.samples[index % ROOM].each_ref().map(|w| w.load(Relaxed));
            self.read.store(index.wrapping_add(1), Release);
            Sample { address, at_ns, cpu_ms: cpu_ms as u32 }
        })
    }
}
