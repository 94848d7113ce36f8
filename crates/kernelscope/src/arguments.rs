//! How much memory a `#[kernel]`'s arguments stand for, as far as their types tell.
#![allow(missing_docs, reason = "users never name these")]

use std::mem::needs_drop;
use std::slice::from_ref;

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

/// The bytes of the largest, unless one's size is unknown.
#[inline(always)]
pub fn largest<const N: usize>(ranges: [Range; N]) -> Option<usize> {
    ranges.into_iter().try_fold(0, |most, range| range.map(|(start, end, _)| most.max(end - start)))
}

/// Whether a `T` may hold a pointer. An owner of memory has a destructor. A reference has a value
/// that it never takes, where `Option` puts its `None`, and gives its struct a lifetime. A raw
/// pointer keeps its struct from being `Send`.
#[inline(always)]
fn may_point<T>(is_send: bool) -> bool {
    let is_named = |mark| std::any::type_name::<T>().bytes().any(|letter| letter == mark);
    let shows_one = || {
        size_of::<Option<T>>() == size_of::<T>()
            || is_named(b'\'')
            || is_named(b'&')
            || is_named(b'*')
            || !is_send && is_named(b':')
    };
    needs_drop::<T>() || align_of::<T>() >= align_of::<usize>() && shows_one()
}

#[inline(always)]
fn range_of<T>(elements: &[T], is_read_only: bool, is_send: bool) -> Range {
    let start = elements.as_ptr() as usize;
    (!may_point::<T>(is_send)).then(|| (start, start + size_of_val(elements), is_read_only))
}

/// A macro cannot see through a type's name, but method look-up can: on `&&&Probe` it prefers the
/// implementation with the most references.
pub struct Probe<'a, T>(pub &'a T);

pub trait IsSend {
    fn is_send(&self) -> bool;
}

impl<T: Send> IsSend for &Probe<'_, T> {
    #[inline(always)]
    fn is_send(&self) -> bool {
        true
    }
}

impl<T> IsSend for Probe<'_, T> {
    #[inline(always)]
    fn is_send(&self) -> bool {
        false
    }
}

pub trait HasBytes {
    fn bytes(&self, is_send: bool) -> Range;
}

macro_rules! has_bytes {
    ($level:tt $value:pat, $is_send:pat => $range:expr; $([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> HasBytes for at_level!($level $type) {
            #[inline(always)]
            fn bytes(&self, $is_send: bool) -> Range {
                let $value = self.0;
                $range
            }
        }
    )*};
}

macro_rules! at_level {
    (first $type:ty) => { &&Probe<'_, $type> };
    (second $type:ty) => { &Probe<'_, $type> };
    (last $type:ty) => { Probe<'_, $type> };
}

has_bytes!(first slice, is_send => range_of(&slice[..], true, is_send);
    [T] &[T], [T] &Vec<T>, [T] &Box<[T]>, [T, const N: usize] &[T; N]);
has_bytes!(first slice, is_send => range_of(&slice[..], false, is_send);
    [T] &mut [T], [T] Box<[T]>, [T] Vec<T>, [T] &mut Vec<T>, [T, const N: usize] &mut [T; N]);
has_bytes!(first text, _ => range_of(text.as_bytes(), true, true); [] &str);
has_bytes!(first slice, is_send => slice.map_or(NO_BYTES, |all| range_of(all, true, is_send));
    [T] Option<&[T]>);
// What a kernel takes from a pool is counted as it is lent.
has_bytes!(first _, _ => NO_BYTES; [M: PoolMemory] &Pool<M>, [] &KernelCache, [] &Parent);
has_bytes!(second value, is_send => range_of(from_ref(&**value), true, is_send); [T] &T);
has_bytes!(second value, is_send => range_of(from_ref(&**value), false, is_send); [T] &mut T);
has_bytes!(last _, is_send => NO_BYTES.filter(|_| !may_point::<T>(is_send)); [T] T);
