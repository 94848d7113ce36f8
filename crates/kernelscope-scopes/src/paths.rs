//! The paths of one store, shared by its threads.
//!
//! Recursion is folded, or a recursive descent would make paths without end: a scope whose name is
//! already among its ancestors is a leaf, and what it calls goes beside it. Every path still has
//! the right set of names above it, and knows its direct caller.

use foldhash::HashMap;
use kernelscope_wire::OVER_LIMIT_NAME;
use kernelscope_wire::totals::{MAX_NAME_BYTES, ROOT, Subject, Totals};

/// Beyond this many, new ones are counted together.
const MAX_PATHS: usize = 50_000;

#[derive(Default)]
pub struct Paths {
    names: HashMap<Box<str>, u32>,
    by_key: HashMap<Key, u32>,
    by_offset: HashMap<u32, Known>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    subject: Subject,
    parent: u32,
    caller_name: Option<u32>,
    name: u32,
}

#[derive(Clone, Copy)]
struct Known {
    key: Key,
    is_recursive: bool,
}

impl Paths {
    /// The path of `name` under `caller`, if there is room for it.
    pub fn child(
        &mut self,
        totals: Totals,
        caller: u32,
        subject: Subject,
        name: &str,
    ) -> Option<u32> {
        self.find(totals, caller, subject, name, self.by_key.len() < MAX_PATHS)
    }

    /// Where to count what [`Self::child`] had no room for.
    pub fn overflow(&mut self, totals: Totals, caller: u32, subject: Subject) -> Option<u32> {
        let caller = if subject == Subject::Scope { ROOT } else { caller };
        self.find(totals, caller, subject, OVER_LIMIT_NAME, true)
    }

    fn find(
        &mut self,
        totals: Totals,
        caller: u32,
        subject: Subject,
        text: &str,
        may_add: bool,
    ) -> Option<u32> {
        let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
        let name = match self.names.get(text) {
            Some(name) => *name,
            None => may_add.then_some(self.names.len() as u32)?,
        };
        let known = self.by_offset.get(&caller);
        let parent =
            known.filter(|known| known.is_recursive).map_or(caller, |known| known.key.parent);
        let key = Key { subject, parent, caller_name: known.map(|known| known.key.name), name };
        if let Some(path) = self.by_key.get(&key) {
            return Some(*path);
        }
        let path = may_add.then(|| totals.add_path(subject, parent, caller, text))??;
        let is_new_name = self.names.insert(text.into(), name).is_none();
        let up = |known: &&Known| self.by_offset.get(&known.key.parent);
        let mut ancestors = std::iter::successors(self.by_offset.get(&parent), up);
        let is_recursive = subject == Subject::Scope
            && !is_new_name
            && ancestors.any(|known| known.key.name == name);
        self.by_key.insert(key, path);
        self.by_offset.insert(path, Known { key, is_recursive });
        Some(path)
    }
}
