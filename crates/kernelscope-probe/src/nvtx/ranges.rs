//! Pushed and started ranges. Both are scopes of the thread that opened them, until they end.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex};

use foldhash::HashMap;
use kernelscope_scopes::{self as scopes, Name, Place, Store, Token, lock};
use kernelscope_wire::OVER_LIMIT_NAME;
use kernelscope_wire::totals::{Header, MAX_NAME_BYTES};

use crate::recorder::{Recorder, Thread};

/// The handle of a domain or of a registered string. It is valid for good, also across a fork.
pub type Text = Option<&'static String>;

const MAX_REGISTERED: usize = 100_000;
/// Ranges that are never ended must not take memory without end.
const MAX_OPEN: usize = 1 << 16;
/// What NVTX returns where it does not know a range's level.
const NO_LEVEL: i32 = -2;

#[derive(Default)]
pub struct Shared {
    registered: Mutex<HashMap<&'static str, &'static String>>,
    started: Mutex<HashMap<u64, Started>>,
}

struct Started {
    token: Token,
    place: Place,
    at_ns: u64,
    owner: Arc<Mailbox>,
}

/// A thread's ranges that others have ended.
#[derive(Default)]
struct Mailbox {
    tokens: Mutex<Vec<Token>>,
    has_any: AtomicBool,
}

/// One thread's ranges.
#[derive(Default)]
pub struct Open {
    /// A stack for each domain, by the domain's address.
    pushed: HashMap<usize, Pushed>,
    mailbox: Option<Arc<Mailbox>>,
    name: String,
}

#[derive(Default)]
struct Pushed {
    tokens: Vec<Option<Token>>,
    beyond_limit: usize,
}

impl Open {
    /// Drops the ranges that other threads have ended, so that nothing more goes under them.
    #[inline(always)]
    pub fn catch_up(&self) {
        if let Some(mailbox) = &self.mailbox
            && mailbox.has_any.load(Relaxed)
        {
            let mut tokens = lock(&mailbox.tokens);
            mailbox.has_any.store(false, Relaxed);
            tokens.drain(..).rev().for_each(scopes::discard);
        }
    }

    fn enter(&mut self, domain: Text, message: &str) -> Option<Token> {
        Store::global().totals().header(Header::HoldsRanges).store(1, Relaxed);
        let message = if message.is_empty() { "(unnamed range)" } else { message };
        let Some(domain) = domain else { return scopes::enter(Name::Made(message)) };
        // XLA has a range for each pass of each compile. A few hundred would fill the table of scopes.
        if domain == "TSL" && message.starts_with("XlaPass") {
            return None;
        }
        self.name.clear();
        self.name.extend([domain, ":", message]);
        scopes::enter(Name::Made(&self.name))
    }

    fn pushed(&mut self, domain: Text) -> &mut Pushed {
        self.pushed.entry(domain.map_or(0, |name| name.as_ptr() as usize)).or_default()
    }
}

fn note<R>(work: impl FnOnce(&mut Open, &Shared) -> Option<R>) -> Option<R> {
    Thread::current()?.note(|Recorder { nvtx, process, .. }| {
        nvtx.catch_up();
        work(nvtx, &process.nvtx)
    })?
}

pub fn register(text: &str) -> Text {
    static OVER_LIMIT: LazyLock<String> = LazyLock::new(|| OVER_LIMIT_NAME.into());
    let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
    note(|_, shared| {
        let mut registered = lock(&shared.registered);
        if let Some(known) = registered.get(text) {
            return Some(*known);
        }
        if registered.len() >= MAX_REGISTERED {
            Store::global().totals().header(Header::OverLimit).fetch_add(1, Relaxed);
            return Some(&OVER_LIMIT);
        }
        let kept: &'static String = Box::leak(Box::new(text.to_owned()));
        registered.insert(kept, kept);
        Some(kept)
    })
}

/// Returns the range's level in its domain, from 0.
pub fn push(domain: Text, message: &str) -> i32 {
    let level = note(|open, _| {
        if open.pushed(domain).tokens.len() >= MAX_OPEN {
            open.pushed(domain).beyond_limit += 1;
            return Store::global().count_dropped();
        }
        let token = open.enter(domain, message);
        let tokens = &mut open.pushed(domain).tokens;
        tokens.push(token);
        Some(tokens.len() as i32 - 1)
    });
    level.unwrap_or(NO_LEVEL)
}

pub fn pop(domain: Text) -> i32 {
    let level = note(|open, _| {
        let pushed = open.pushed(domain);
        if pushed.beyond_limit > 0 {
            pushed.beyond_limit -= 1;
            return None;
        }
        pushed.tokens.pop()?.and_then(scopes::exit);
        Some(pushed.tokens.len() as i32)
    });
    level.unwrap_or(NO_LEVEL)
}

/// Returns the range's id, or 0.
pub fn start(domain: Text, message: &str) -> u64 {
    // Not in `Shared`, so that a forked child does not give out its parent's ids again.
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let id = note(|open, shared| {
        if lock(&shared.started).len() >= MAX_OPEN {
            return Store::global().count_dropped();
        }
        let (token, place) = (open.enter(domain, message)?, Place::current());
        let owner = Arc::clone(open.mailbox.get_or_insert_default());
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        lock(&shared.started)
            .insert(id, Started { token, at_ns: place.store.now_ns(), place, owner });
        Some(id)
    });
    id.unwrap_or(0)
}

pub fn end(id: u64) {
    note(|_, shared| {
        let Started { token, place, at_ns, owner } = lock(&shared.started).remove(&id)?;
        if scopes::exit(token).is_none() {
            place.finish_call(place.store.now_ns().saturating_sub(at_ns));
            let mut tokens = lock(&owner.tokens);
            tokens.push(token);
            owner.has_any.store(true, Relaxed);
        }
        Some(())
    });
}
