//! The allocations that a launch's arguments point into.
//!
//! CUDA gives the size of each parameter and no type, so every aligned word is taken for a pointer
//! if it lies in a live allocation.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use kernelscope_cupti::layout::*;

use super::calls::Call;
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
    /// The keys of the allocations, and a hash of all the other values. It is `None` if no argument
    /// can be matched to an allocation of its own.
    pub fn read(&mut self, arguments: Arguments, call: &Call) -> Option<(&[u64], u64)> {
        let (session, context) = (call.session, call.about.context);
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
        let sizes = self.sizes.entry(arguments.function).or_insert_with(|| {
            let function = arguments.function;
            session
                .queries
                .ask(move |driver| driver.parameter_sizes(function, context))
                .unwrap_or_default()
        });
        let separate = (0..)
            .zip(&*sizes)
            .filter_map(|(index, size)| Lent(arguments.pointers.word(index)?).bytes(*size));

        let (live, mut values) = (session.allocations.live(), FixedState::default().build_hasher());
        self.keys.clear();
        for bytes in separate.chain(packed(arguments.extra)) {
            let (words, rest) = bytes.as_chunks();
            for word in words.iter().copied().map(u64::from_ne_bytes) {
                match live.find(word) {
                    Some((key, _)) => self.keys.push(key),
                    None => values.write_u64(word),
                }
            }
            values.write(rest);
        }
        self.keys.sort_unstable();
        self.keys.dedup();
        (1..=MAX_MEMORY_KEYS).contains(&self.keys.len()).then(|| (&self.keys[..], values.finish()))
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
