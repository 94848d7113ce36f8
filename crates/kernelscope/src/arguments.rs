//! How much memory a `#[kernel]`'s arguments stand for, as far as their types tell.
#![allow(missing_docs, reason = "users never name these")]

use std::mem::needs_drop;

use kernelscope_core::rounded_to_class;

use crate::pool::{Pool, PoolMemory};
use crate::{KernelCache, Parent};

/// From the first address to the one past the last, and whether it is behind a shared reference.
/// It is `None` for an argument that may lead to memory of unknown size.
pub type Range = Option<(usize, usize, bool)>;

const NO_BYTES: Range = Some((0, 0, false));

#[derive(Default)]
pub struct Arguments {
    pub bytes: u64,
    pub rounded_bytes: u64,
    pub has_read_only: bool,
    pub is_unknown: bool,
}

#[inline(always)]
pub fn union<const N: usize>(mut ranges: [Range; N]) -> Arguments {
    ranges.sort_unstable();
    let (mut all, mut reached) =
        (Arguments { is_unknown: ranges.contains(&None), ..Arguments::default() }, 0);
    for (start, end, is_read_only) in ranges.into_iter().flatten() {
        let bytes = end.saturating_sub(start.max(reached)) as u64;
        all.bytes += bytes;
        all.rounded_bytes += rounded_to_class(bytes);
        all.has_read_only |= is_read_only;
        reached = reached.max(end);
    }
    all
}

/// Whether any of them is enough data for sampling to cost next to nothing beside its work.
#[inline(always)]
pub fn is_any_large<const N: usize>(ranges: [Range; N]) -> bool {
    ranges.iter().any(|range| range.is_none_or(|(start, end, _)| end - start >= 1024))
}

/// Whether a `T` may hold a pointer. One that owns memory has a destructor, and one that borrows it
/// has a value that it never takes, where `Option` puts its `None`.
const fn may_point<T>() -> bool {
    needs_drop::<T>()
        || align_of::<T>() >= align_of::<usize>() && size_of::<Option<T>>() == size_of::<T>()
}

#[inline(always)]
fn range_of<T>(elements: &[T], is_read_only: bool) -> Range {
    let start = elements.as_ptr() as usize;
    (!may_point::<T>()).then(|| (start, start + size_of_val(elements), is_read_only))
}

/// A macro cannot see through a type's name, but method look-up can: on `&&&Probe` it prefers the
/// implementation with the most references.
pub struct Probe<'a, T>(pub &'a T);

pub trait HasBytes {
    fn bytes(&self) -> Range;
}

macro_rules! has_bytes {
    ($level:tt $value:ident => $range:expr; $([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> HasBytes for has_bytes!($level $type) {
            #[inline(always)]
            fn bytes(&self) -> Range {
                let $value = self.0;
                $range
            }
        }
    )*};
    (first $type:ty) => { &&Probe<'_, $type> };
    (second $type:ty) => { &Probe<'_, $type> };
    (last $type:ty) => { Probe<'_, $type> };
}

has_bytes!(first slice => range_of(&slice[..], true); [T] &[T], [T] &Vec<T>, [T] &Box<[T]>, [T, const N: usize] &[T; N]);
has_bytes!(first slice => range_of(&slice[..], false); [T] &mut [T], [T] Box<[T]>, [T] Vec<T>, [T] &mut Vec<T>, [T, const N: usize] &mut [T; N]);
has_bytes!(first text => range_of(text.as_bytes(), true); [] &str);
has_bytes!(first slice => slice.map_or(NO_BYTES, |slice| range_of(slice, true)); [T] Option<&[T]>);
has_bytes!(first _pointer => None; [T: ?Sized] *const T, [T: ?Sized] *mut T);
// What a kernel takes from a pool is counted as it is lent.
has_bytes!(first _ours => NO_BYTES; [M: PoolMemory] &Pool<M>, [] &KernelCache, [] &Parent);
has_bytes!(second value => range_of(std::slice::from_ref(&**value), true); [T] &T);
has_bytes!(second value => range_of(std::slice::from_ref(&**value), false); [T] &mut T);
has_bytes!(second _value => NO_BYTES.filter(|_| !may_point::<T>()); [T] Option<T>);
has_bytes!(last _value => NO_BYTES.filter(|_| !may_point::<T>()); [T] T);
