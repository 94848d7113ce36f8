//! The allocations that a launch's arguments point into.
//!
//! CUDA gives the size of each parameter and no type, so every aligned word is taken for a pointer
//! if it lies in a live allocation.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use kernelscope_cupti::layout::*;

use super::Session;
use super::cupti::Lent;
use crate::libraries::mappings;
use crate::limits::MAX_MEMORY_KEYS;

/// Their arguments point into large blocks that they share out, which say nothing of one kernel.
const OWN_ALLOCATORS: [&str; 7] = [
    "/libc10_cuda",
    "xla_cuda",
    "/libtensorflow",
    "/cupy/",
    "/librmm",
    "/libonnxruntime",
    "/libggml",
];

/// A launch has one list or the other.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub function: usize,
    pub pointers: Lent,
    pub extra: Lent,
}

#[derive(Default)]
pub struct Reader {
    sizes: HashMap<usize, Vec<usize>>,
    unloads: u64,
    keys: Vec<u64>,
}

impl Reader {
    /// `None` if no argument can be matched to an allocation of its own.
    pub fn keys(&mut self, arguments: Arguments, session: &Session) -> Option<&[u64]> {
        let has_own_allocator = || {
            let maps = mappings();
            OWN_ALLOCATORS.iter().any(|library| maps.contains(library))
        };
        if *session.has_own_allocator.get_or_init(has_own_allocator) {
            return None;
        }
        let unloads = session.unloads.load(Relaxed);
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.sizes.clear();
        }
        let sizes = self
            .sizes
            .entry(arguments.function)
            .or_insert_with(|| session.driver.parameter_sizes(arguments.function));
        let separate = (0..)
            .zip(&*sizes)
            .filter_map(|(index, size)| Lent(arguments.pointers.word(index)?).bytes(*size));
        let words = separate.chain(packed(arguments.extra)).flat_map(|bytes| bytes.as_chunks().0);

        let live = session.allocations.live();
        self.keys.clear();
        self.keys.extend(words.filter_map(|word| Some(live.find(u64::from_ne_bytes(*word))?.0)));
        self.keys.sort_unstable();
        self.keys.dedup();
        Some(&self.keys[..]).filter(|keys| (1..=MAX_MEMORY_KEYS).contains(&keys.len()))
    }
}

/// `extra` has pairs of a name and a value, up to a name of 0.
fn packed<'callback>(extra: Lent) -> Option<&'callback [u8]> {
    let pairs = || {
        (0..).map_while(|pair| {
            extra.word(2 * pair).filter(|name| *name != 0).zip(Some(2 * pair + 1))
        })
    };
    let value = |wanted| extra.word(pairs().find(|(name, _)| *name == wanted)?.1).map(Lent);
    value(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)?
        .bytes(value(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)?.word(0)?)
}
