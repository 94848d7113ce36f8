//! One thread's series, and its quick ways of finding them. When the thread ends, the next one
//! goes on adding to the same series, so memory follows the most threads that ran at once.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use kernelscope_wire::totals::{Header, MODULE_MARK, ROOT, Subject};

use crate::heap::uncounted;
use crate::{Store, lock};

#[derive(Clone, Copy)]
pub enum Name<'a> {
    /// Found by its address.
    Fixed(&'static str),
    /// The `type_name` of an item inside a function, which stands for that function.
    Function(&'static str),
    Made(&'a str),
}

/// A series, and the path that it is for.
#[derive(Clone, Copy, Default)]
pub struct Branch {
    pub path: u32,
    pub series: u32,
}

const SLOT_BITS: u32 = 9;

pub struct Branches {
    /// The latest look-ups of names that have an address.
    slots: Box<[Slot; 1 << SLOT_BITS]>,
    by_name: HashMap<(u32, Subject), HashMap<Box<str>, Branch>>,
    by_path: HashMap<u32, Branch>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    address: usize,
    /// The parent, the subject and the name's length.
    rest: u64,
    branch: Branch,
}

impl Default for Branches {
    fn default() -> Self {
        Self {
            slots: Box::new([Slot::default(); _]),
            by_name: HashMap::default(),
            by_path: HashMap::default(),
        }
    }
}

impl Branches {
    #[inline(always)]
    pub fn child(
        &mut self,
        store: &Store,
        parent: u32,
        subject: Subject,
        name: Name,
    ) -> Option<Branch> {
        let (Name::Fixed(text) | Name::Function(text)) = name else {
            return self.by_text(store, parent, subject, name).map(|(branch, _)| branch);
        };
        let address = text.as_ptr() as usize;
        let rest = u64::from(parent) ^ (subject as u64) << 32 ^ (text.len() as u64) << 40;
        let hash = (address as u64 ^ rest.rotate_left(20)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = (hash >> (64 - SLOT_BITS)) as usize;
        let slot = &self.slots[index];
        if slot.address == address && slot.rest == rest {
            return Some(slot.branch);
        }
        let (branch, is_its_own) = self.by_text(store, parent, subject, name)?;
        if is_its_own {
            self.slots[index] = Slot { address, rest, branch };
        }
        Some(branch)
    }

    /// Also says whether the branch is the name's own, and not the one for names over the limit.
    #[inline(never)]
    fn by_text(
        &mut self,
        store: &Store,
        parent: u32,
        subject: Subject,
        name: Name,
    ) -> Option<(Branch, bool)> {
        let (Name::Fixed(text) | Name::Function(text) | Name::Made(text)) = name;
        if let Some(branch) = self.by_name.get(&(parent, subject)).and_then(|names| names.get(text))
        {
            return Some((*branch, true));
        }
        uncounted(|| {
            let shown = if let Name::Function(item) = name {
                Cow::Owned(function_name(item))
            } else {
                text.into()
            };
            let totals = store.totals();
            let own = lock(&store.paths).child(totals, parent, subject, &shown);
            let path = own.or_else(|| {
                totals.header(Header::OverLimit).fetch_add(1, Relaxed);
                lock(&store.paths).overflow(totals, parent, subject)
            });
            let branch = self.of_path(store, path)?;
            // Longer names are cut, so there is no end to those that share a path.
            if own.is_some() && text.len() <= kernelscope_wire::totals::MAX_NAME_BYTES {
                self.by_name.entry((parent, subject)).or_default().insert(text.into(), branch);
            }
            Some((branch, own.is_some()))
        })
    }

    /// Counts a loss if there is no path, or no room for its series.
    pub fn of_path(&mut self, store: &Store, path: Option<u32>) -> Option<Branch> {
        let branch = path.and_then(|path| {
            self.by_path.get(&path).copied().or_else(|| {
                let branch = Branch { path, series: store.totals().add_series(path)? };
                uncounted(|| self.by_path.insert(path, branch));
                Some(branch)
            })
        });
        branch.or_else(|| store.count_dropped())
    }

    pub fn device(&mut self, store: &Store, name: Name) -> Option<u32> {
        self.child(store, ROOT, Subject::Device, name).map(|device| device.path)
    }
}

/// `app::Grid<T>::step::{{closure}}::here` is `Grid::step` of the module `app`, and
/// `app::main::step::here` is `step` of `app::main`.
fn function_name(item: &str) -> String {
    let mut depth = 0;
    let mut plain = String::new();
    // A leading bracket opens `<Type as Trait>`, and any other a list of generic arguments.
    for c in item.replace("->", "").replace("::<impl ", "::<").chars() {
        match c {
            '<' if depth == 0 && (plain.is_empty() || plain.ends_with("::")) => {}
            '<' => depth += 1,
            '>' if depth > 0 => depth -= 1,
            '>' => {}
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    let mut plain = plain.rsplit_once("::").map_or("", |(function, _)| function);
    while let Some(outer) = plain.strip_suffix("::{{closure}}") {
        plain = outer;
    }
    let (owner, function) = plain.rsplit_once("::").unwrap_or(("", plain));
    let owner = owner.rsplit_once(" as ").map_or(owner, |(owner, _)| owner);
    let owner = owner.rsplit(' ').next().unwrap_or_default().trim_start_matches('&');
    match owner.rsplit_once("::").unwrap_or(("", owner)) {
        (module, owner) if owner.starts_with(char::is_uppercase) => {
            format!("{owner}::{function}{MODULE_MARK}{module}")
        }
        _ => format!("{function}{MODULE_MARK}{owner}"),
    }
}
