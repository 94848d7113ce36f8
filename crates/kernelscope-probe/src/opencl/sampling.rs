//! Samples the threads on which CPU devices run kernels. The collector matches samples to kernels.
//!
//! No driver names its threads, so it takes those that began after the driver was loaded and that
//! launch nothing, and gives up on any that it never finds in a kernel. A thread that launches is
//! sampled only while it waits, which is when Intel's runtime puts it to work.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use kernelscope_sampler::{self as sampler, Reader, Sampler};
use kernelscope_wire::Event;

use crate::libraries::mappings;
use crate::lock;
use crate::process::Process;

/// In ticks, which are a nanosecond or somewhat less.
const BETWEEN_CHECKS: u64 = 500_000;
const MOST_BETWEEN_SEARCHES: u64 = 1 << 30;
const SAMPLES_BEFORE_GIVING_UP: u32 = 256;

static REPORTED: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Sampling {
    next_check: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    left_alone: HashSet<i32>,
    threads: HashMap<i32, Sampled>,
    next_search: u64,
    between_searches: u64,
    /// Executable memory, and whether it holds kernels.
    mappings: Vec<(Range<u64>, bool)>,
}

struct Sampled {
    sampler: Arc<Sampler>,
    /// `None` once it has been found in a kernel.
    misses: Option<u32>,
}

/// A thread's own sampler, from its first launch on a CPU device.
#[derive(Default)]
pub struct Launcher {
    has_launched: bool,
    sampler: Option<Arc<Sampler>>,
}

impl Launcher {
    #[inline(always)]
    pub fn launch(&mut self, now: u64, process: &Process) {
        let sampling = &process.opencl.sampling;
        if !self.has_launched {
            *self = Self { has_launched: true, sampler: sampling.add_launcher(process) };
        }
        if now >= sampling.next_check.load(Relaxed) {
            sampling.check(now, process);
        }
    }

    #[inline(always)]
    pub fn begin_wait(&self) {
        self.sampler.iter().for_each(|sampler| sampler.resume());
    }

    #[inline(always)]
    pub fn end_wait(&self) {
        self.sampler.iter().for_each(|sampler| sampler.pause());
    }
}

fn threads() -> HashSet<i32> {
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect()
}

impl Sampling {
    pub fn new() -> Self {
        // ocl-icd starts PoCL's threads while it sorts platforms, before it loads any layer.
        let may_be_pocls = mappings().contains("/libpocl");
        let left_alone = if may_be_pocls {
            [std::process::id() as i32].into_iter().collect()
        } else {
            threads()
        };
        Self { state: State { left_alone, ..State::default() }.into(), ..Self::default() }
    }

    #[cold]
    fn add_launcher(&self, process: &Process) -> Option<Arc<Sampler>> {
        let (mut state, thread) = (lock(&self.state), sampler::this_thread());
        state.left_alone.insert(thread);
        state.threads.remove(&thread);
        let sampler = Arc::new(Sampler::new(thread, process.clock)?);
        state.threads.insert(thread, Sampled { sampler: Arc::clone(&sampler), misses: None });
        Some(sampler)
    }

    #[cold]
    fn check(&self, now: u64, process: &Process) {
        self.next_check.store(now + BETWEEN_CHECKS, Relaxed);
        let Ok(mut state) = self.state.try_lock() else { return };
        let state = &mut *state;
        if !state.threads.is_empty() && !sampler::is_ours() {
            self.next_check.store(u64::MAX, Relaxed);
            return state.threads.clear();
        }
        if now < state.next_search {
            return;
        }
        state.between_searches =
            (2 * state.between_searches).clamp(BETWEEN_CHECKS, MOST_BETWEEN_SEARCHES);
        state.next_search = now + state.between_searches;
        let alive = threads();
        state.left_alone.retain(|thread| alive.contains(thread));
        state.threads.retain(|thread, _| alive.contains(thread));
        // The newest first, in case there are more than can be sampled.
        let mut candidates: Vec<_> = alive.difference(&state.left_alone).collect();
        candidates.sort_unstable();
        for thread in candidates.into_iter().rev() {
            if !state.threads.contains_key(thread)
                && let Some(sampler) = Sampler::new(*thread, process.clock)
            {
                sampler.resume();
                state.threads.insert(*thread, Sampled { sampler: sampler.into(), misses: Some(0) });
            }
        }
    }
}

/// Sends the samples so far. They must arrive before the end of the kernel that they are from.
#[inline(always)]
pub fn report() {
    if sampler::taken() != REPORTED.load(Acquire) {
        Process::if_attached().inspect(|process| send(process));
    }
}

#[cold]
fn send(process: &Process) {
    let State { threads, left_alone, mappings, .. } = &mut *lock(&process.opencl.sampling.state);
    let (taken, mut reader, mut are_fresh) = (sampler::taken(), Reader::default(), false);
    threads.retain(|thread, Sampled { sampler, misses }| {
        while let Some(sample) = sampler.next() {
            let find = |mappings: &[(Range<u64>, bool)]| {
                mappings
                    .iter()
                    .find(|(range, _)| range.contains(&sample.address))
                    .map(|found| found.1)
            };
            if find(mappings).is_none() && !std::mem::replace(&mut are_fresh, true) {
                *mappings = executable_mappings();
            }
            if find(mappings) == Some(false) {
                *misses = misses.map(|misses| misses + 1);
                continue;
            }
            *misses = None;
            let code = reader.code_at(sample.address).into();
            process.sender.send_ordered(Event::Sample {
                at: sample.at,
                cpu_ms: sample.cpu_ms,
                code,
            });
        }
        let is_idle = *misses >= Some(SAMPLES_BEFORE_GIVING_UP);
        if is_idle {
            left_alone.insert(*thread);
        } else if !left_alone.contains(thread) {
            sampler.resume();
        }
        !is_idle
    });
    REPORTED.store(taken, Release);
}

fn executable_mappings() -> Vec<(Range<u64>, bool)> {
    let maps = mappings();
    // Anonymous code is otherwise some language's own.
    let has_intels = maps.contains("libintelocl");
    let parse = |line: &str| {
        let [range, permissions, _, _, _, path] = *line.splitn(6, ' ').collect::<Vec<_>>() else {
            return None;
        };
        let (start, end) = range.split_once('-').filter(|_| permissions.contains('x'))?;
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
        Some((start?..end?, holds_kernels(path.trim().trim_end_matches(" (deleted)"), has_intels)))
    };
    maps.lines().filter_map(parse).collect()
}

/// Intel's kernels are anonymous and call its maths library. PoCL's are `NAME/SIZES/NAME.so`.
fn holds_kernels(path: &str, has_intels: bool) -> bool {
    let file = Path::new(path);
    let is_pocls = file.extension().is_some_and(|ending| ending == "so")
        && file.ancestors().nth(2).and_then(Path::file_name) == file.file_stem();
    (has_intels && path.is_empty()) || path.contains("ocl_svml") || is_pocls
}
