//! What `#[kernel]` expands to.
#![allow(missing_docs, reason = "users never name these")]

use std::cell::Cell;

use kernelscope_core::profile::{CPU_DEVICE, UsageBasis};
use kernelscope_scopes::{Execution, Name, record_execution};

use crate::Timer;
use crate::timer::timer;

/// One call of a kernel. It is recorded when dropped, so that a panic counts as a failure.
pub struct Launch {
    name: Name<'static>,
    argument_bytes: u64,
    scope: Timer,
    is_nested: bool,
    pub succeeded: bool,
}

thread_local! {
    static IS_IN_KERNEL: Cell<bool> = const { Cell::new(false) };
}

/// From the first address to the one past the last.
type Range = (usize, usize);

impl Launch {
    #[inline(always)]
    pub fn begin<const N: usize>(
        name: Name<'static>,
        arguments: impl FnOnce() -> [Range; N],
    ) -> Self {
        let argument_bytes = if crate::is_enabled() { union(arguments()) } else { 0 };
        let scope = timer(name);
        let is_nested = scope.is_running() && IS_IN_KERNEL.replace(true);
        Self { name, argument_bytes, scope, is_nested, succeeded: false }
    }

    #[inline(never)]
    fn record(&mut self) {
        IS_IN_KERNEL.set(self.is_nested);
        let Some(ended) = self.scope.end() else { return };
        let basis = match ended.peak_bytes {
            Some(_) => const { UsageBasis::ArgumentsAndHeap.name() },
            None => const { UsageBasis::Arguments.name() },
        };
        record_execution(Execution {
            device: Name::Fixed(CPU_DEVICE),
            kernel: self.name,
            duration_ns: self.succeeded.then_some(ended.duration_ns),
            is_nested: self.is_nested,
            launched_at: Some(ended.began_at),
            memory: Some((basis, self.argument_bytes + ended.peak_bytes.unwrap_or(0))),
        });
    }
}

impl Drop for Launch {
    #[inline(always)]
    fn drop(&mut self) {
        if self.scope.is_running() {
            self.record();
        }
    }
}

#[inline(always)]
fn union<const N: usize>(mut ranges: [Range; N]) -> u64 {
    ranges.sort_unstable();
    let (mut bytes, mut reached) = (0, 0);
    for (start, end) in ranges {
        bytes += end.saturating_sub(start.max(reached));
        reached = reached.max(end);
    }
    bytes as u64
}

/// A macro cannot see through a type's name, but method look-up can: on `&Probe` it prefers the
/// traits that are implemented for `Probe` itself to those for a reference to it.
pub struct Probe<'a, T>(pub &'a T);

pub trait HasBytes {
    fn bytes(&self) -> Range;
}

macro_rules! has_bytes {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> HasBytes for Probe<'_, $type> {
            #[inline(always)]
            fn bytes(&self) -> Range {
                let elements = &self.0[..];
                let start = elements.as_ptr() as usize;
                (start, start + size_of_val(elements))
            }
        }
    )*};
}

has_bytes!(
    [T] &[T], [T] &mut [T], [T] Box<[T]>, [] &str,
    [T] Vec<T>, [T] &Vec<T>, [T] &mut Vec<T>,
    [T, const N: usize] &[T; N], [T, const N: usize] &mut [T; N]
);

pub trait HasNoBytes {
    #[inline(always)]
    fn bytes(&self) -> Range {
        (0, 0)
    }
}

impl<T> HasNoBytes for &Probe<'_, T> {}

pub trait CanFail {
    fn is_success(&self) -> bool;
}

impl<T, E> CanFail for Probe<'_, Result<T, E>> {
    #[inline(always)]
    fn is_success(&self) -> bool {
        self.0.is_ok()
    }
}

pub trait CannotFail {
    #[inline(always)]
    fn is_success(&self) -> bool {
        true
    }
}

impl<T> CannotFail for &Probe<'_, T> {}
