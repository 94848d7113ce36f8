//! The two tiers together.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use kernelscope_scopes::lock;
use kernelscope_wire::totals::{CacheFigures, MissReason};
use lru::LruCache;

use crate::disk::{self, Disk, Found, Ledger};
use crate::entry::Compiled;
use crate::key::{CacheKey, Digest, Resolved};
use crate::memory::Memory;

/// How many programs' latest keys are remembered, to explain misses where there is no disk.
const REMEMBERED_PROGRAMS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub struct Settings {
    /// `None` for the memory tier alone.
    pub directory: Option<PathBuf>,
    pub memory_limit: u64,
    pub disk_limit: u64,
    /// Whether its figures go into the process's reports.
    pub publishes: bool,
    /// Hears, once, why the disk is not being used.
    pub warn: fn(&str),
}

impl Settings {
    pub const MEMORY_LIMIT: u64 = 256 << 20;
    pub const DISK_LIMIT: u64 = 1 << 30;
}

pub struct Cache {
    settings: Settings,
    disk: OnceLock<Option<Disk>>,
    /// Entries are still read.
    has_stopped_writing: AtomicBool,
    memory: Mutex<Memory>,
    latest_keys: Mutex<LruCache<(&'static str, u64), Resolved>>,
    /// A turn for each key that some thread is fetching or compiling.
    turns: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
}

pub enum Lookup<T> {
    Hit(T),
    Miss(Box<Ticket>),
}

/// A miss whose result may be stored.
pub struct Ticket {
    key: CacheKey,
    /// `None` if it must not be.
    resolved: Option<Resolved>,
    began: Instant,
    compile_ns: u64,
}

impl Ticket {
    pub fn is_storable(&self) -> bool {
        self.resolved.is_some()
    }

    /// A test for the tickets of `key`, which reads its included files only once.
    pub fn is_for(key: &CacheKey) -> impl Fn(&Self) -> bool {
        let resolved = key.resolve().ok();
        move |ticket| resolved.is_some() && ticket.resolved == resolved
    }
}

fn elapsed_ns(since: Instant) -> u64 {
    since.elapsed().as_nanos() as u64
}

impl Cache {
    pub fn new(settings: Settings) -> Self {
        Self {
            disk: OnceLock::new(),
            has_stopped_writing: false.into(),
            memory: Memory::new(settings.memory_limit, settings.publishes).into(),
            latest_keys: LruCache::sparse(REMEMBERED_PROGRAMS).into(),
            turns: Mutex::default(),
            settings,
        }
    }

    /// Opened on first use, so that a program that builds nothing gets no warning.
    fn disk(&self) -> Option<&Disk> {
        let open = || {
            Disk::open(self.settings.directory.as_ref()?).map_err(|e| self.stop_writing(&e)).ok()
        };
        self.disk.get_or_init(open).as_ref()
    }

    fn stop_writing(&self, error: &std::io::Error) {
        if !self.has_stopped_writing.swap(true, Relaxed)
            && let Some(directory) = &self.settings.directory
        {
            (self.settings.warn)(&format!(
                "Compiled kernels are kept in memory only, because {} cannot be used: {error}. Mend \
                 that, or set KERNELSCOPE_CACHE_DIR to another folder.",
                directory.display()
            ));
        }
    }

    /// The quickest way, for a binary that needs no loading and is probably in memory.
    #[inline]
    pub fn in_memory(&self, key: &CacheKey) -> Option<Compiled> {
        let resolved = key.resolve().ok()?;
        let mut memory = lock(&self.memory);
        let compiled = memory.get(&resolved)?;
        memory.note(key.kernel_type, |figures| {
            figures.memory_hits += 1;
            figures.saved_ns += compiled.compile_ns;
        });
        Some(compiled)
    }

    /// Looks in both tiers. `load` may refuse a binary, as a driver can, which makes it a miss.
    pub fn look_up<T>(
        &self,
        key: &CacheKey,
        load: impl FnOnce(&Compiled) -> Option<T>,
    ) -> Lookup<T> {
        let (began, resolved) = (Instant::now(), key.resolve().ok());
        let reason = match resolved.map(|resolved| self.fetch(resolved, began, load)) {
            Some(Ok(loaded)) => return Lookup::Hit(loaded),
            Some(Err(reason)) => reason,
            None => MissReason::Uncacheable,
        };
        lock(&self.memory).note(key.kernel_type, |figures| figures.misses[reason as usize] += 1);
        Lookup::Miss(
            Ticket { key: key.clone(), resolved, began: Instant::now(), compile_ns: 0 }.into(),
        )
    }

    fn fetch<T>(
        &self,
        key: Resolved,
        began: Instant,
        load: impl FnOnce(&Compiled) -> Option<T>,
    ) -> Result<T, MissReason> {
        let previous = lock(&self.latest_keys).put((key.kernel_type, key.family), key);
        let held = lock(&self.memory).get(&key);
        let was_in_memory = held.is_some();
        let compiled = match held.map(Found::Entry).or_else(|| Some(self.disk()?.read(&key))) {
            Some(Found::Entry(compiled)) => compiled,
            Some(Found::Corrupt) => return Err(MissReason::Corrupt),
            Some(Found::Nothing) | None => {
                let stored = self.disk().into_iter().flat_map(|disk| disk.relatives(&key));
                return Err(key.change_from(stored.chain(previous.map(|previous| previous.parts))));
            }
        };
        let Some(loaded) = load(&compiled) else {
            lock(&self.memory).remove(&key);
            return Err(MissReason::Refused);
        };
        let ledger = self.disk().filter(|_| !was_in_memory).and_then(Disk::ledger);
        let mut memory = lock(&self.memory);
        memory.note(key.kernel_type, |figures| {
            *if was_in_memory { &mut figures.memory_hits } else { &mut figures.disk_hits } += 1;
            figures.saved_ns += compiled.compile_ns;
            figures.loading_ns += elapsed_ns(began);
        });
        if !was_in_memory {
            memory.insert(key, compiled, true);
        }
        if let Some(ledger) = ledger {
            note_disk(&mut memory, ledger);
        }
        Ok(loaded)
    }

    /// Notes that a miss's compile has ended, well or not.
    pub fn compiled(&self, ticket: &mut Ticket) {
        ticket.compile_ns = elapsed_ns(ticket.began);
        lock(&self.memory).note(ticket.key.kernel_type, |f| f.compile_ns += ticket.compile_ns);
        // If a file was edited meanwhile, nobody knows which text the compiler read.
        ticket.resolved.take_if(|before| Ok(*before) != ticket.key.resolve());
    }

    /// Keeps what `fetch` gets from the compiler, and counts the time that all of this takes.
    pub fn store(
        &self,
        ticket: &Ticket,
        fetch: impl FnOnce() -> Option<Compiled>,
    ) -> Option<Compiled> {
        let (key, began) = (ticket.resolved?, Instant::now());
        let compiled = fetch().map(|compiled| compiled.with_compile_ns(ticket.compile_ns));
        compiled.as_ref().inspect(|compiled| self.keep(key, compiled));
        lock(&self.memory).note(key.kernel_type, |figures| figures.storing_ns += elapsed_ns(began));
        compiled
    }

    fn keep(&self, key: Resolved, compiled: &Compiled) {
        let in_use = || lock(&self.memory).keys().collect();
        let written =
            self.disk().filter(|_| !self.has_stopped_writing.load(Relaxed)).and_then(|disk| {
                let written = disk.write(&key, compiled, self.settings.disk_limit, in_use);
                written.map_err(|error| self.stop_writing(&error)).ok()
            });
        let (is_on_disk, evicted) = written.unwrap_or_default();
        let ledger = self.disk().and_then(Disk::ledger);
        let mut memory = lock(&self.memory);
        memory.insert(key, compiled.clone(), is_on_disk);
        evicted.iter().for_each(|kind| memory.note(kind, |figures| figures.disk_evictions += 1));
        if let Some(disk) = self.disk().filter(|_| !evicted.is_empty()) {
            memory.recheck_copies(|key| disk.has(key));
        }
        if let Some(ledger) = ledger {
            note_disk(&mut memory, ledger);
        }
    }

    /// Threads that miss together take turns, so that the first compiles and the others hit.
    pub fn get_or_compile<T, E>(
        &self,
        key: &CacheKey,
        load: impl FnOnce(&Compiled) -> Option<T>,
        compile: impl FnOnce() -> Result<T, E>,
        fetch: impl FnOnce(&T) -> Option<Compiled>,
    ) -> Result<T, E> {
        let turn = key.resolve().ok().map(|resolved| Turn::new(self, resolved.digest));
        let _mine = turn.as_ref().map(|turn| lock(&turn.lock));
        let mut ticket = match self.look_up(key, load) {
            Lookup::Hit(loaded) => return Ok(loaded),
            Lookup::Miss(ticket) => ticket,
        };
        let built = compile();
        self.compiled(&mut ticket);
        built.inspect(|built| _ = self.store(&ticket, || fetch(built)))
    }

    /// The figures of each kernel type, with the disk counted afresh.
    pub fn figures(&self) -> Vec<(String, CacheFigures)> {
        let ledger = self.disk().map(|disk| disk::count(&disk.scan()));
        let mut memory = lock(&self.memory);
        if let Some((disk, ledger)) = self.disk().zip(ledger) {
            memory.recheck_copies(|key| disk.has(key));
            note_disk(&mut memory, ledger);
        }
        memory.figures().collect()
    }
}

fn note_disk(memory: &mut Memory, ledger: Ledger) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    memory.note_disk(ledger, now.as_nanos() as u64);
}

struct Turn<'a> {
    cache: &'a Cache,
    digest: Digest,
    lock: Arc<Mutex<()>>,
}

impl<'a> Turn<'a> {
    fn new(cache: &'a Cache, digest: Digest) -> Self {
        Self { cache, digest, lock: Arc::clone(lock(&cache.turns).entry(digest).or_default()) }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut turns = lock(&self.cache.turns);
        drop(std::mem::take(&mut self.lock));
        if turns.get(&self.digest).is_some_and(|turn| Arc::strong_count(turn) == 1) {
            turns.remove(&self.digest);
        }
    }
}
