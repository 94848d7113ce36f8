//! What `#[kernel]` expands to.
#![allow(missing_docs, reason = "users never name these")]

use std::cell::Cell;

use kernelscope_core::profile::{CPU_DEVICE, UsageBasis};
use kernelscope_core::report::LEAST_UNMAPPED_BYTES;
use kernelscope_core::rounded_to_class;
use kernelscope_scopes::{Buffers, Execution, Name, record_execution};
use kernelscope_wire::totals::Counter;

use crate::pool::Loans;
use crate::timer::timer;
use crate::{Timer, sampling};

/// One call of a kernel. It is recorded when dropped, so that a panic counts as a failure.
pub struct Launch {
    name: Name<'static>,
    arguments: Arguments,
    loans_before: Loans,
    scope: Timer,
    is_nested: bool,
    pub succeeded: bool,
}

#[derive(Default)]
struct Arguments {
    bytes: u64,
    rounded_bytes: u64,
    has_read_only: bool,
}

thread_local! {
    static IS_IN_KERNEL: Cell<bool> = const { Cell::new(false) };
}

/// From the first address to the one past the last, and whether it is behind a shared reference.
type Range = (usize, usize, bool);

impl Launch {
    #[inline(always)]
    pub fn begin<const N: usize>(
        name: Name<'static>,
        arguments: impl FnOnce() -> [Range; N],
    ) -> Self {
        let (arguments, loans_before, (is_nested, scope)) = match crate::is_enabled() {
            true => (union(arguments()), Loans::so_far(), enter(name)),
            false => (Arguments::default(), Loans::NONE, (false, Timer::IDLE)),
        };
        Self { name, arguments, loans_before, scope, is_nested, succeeded: false }
    }

    #[inline(never)]
    fn record(&mut self) {
        leave(self.is_nested);
        let Some(ended) = self.scope.end() else { return };
        if !self.is_nested {
            sampling::hand_to(self.name);
        }
        let (loans, heap_bytes) =
            (Loans::so_far().since(self.loans_before), ended.peak_bytes.unwrap_or(0));
        let transient_bytes = ended.transient_bytes.saturating_sub(loans.requested_bytes);
        let churns = transient_bytes >= LEAST_UNMAPPED_BYTES;
        let counts = [
            (Counter::Churned, churns.into()),
            (Counter::ChurnedBytes, if churns { transient_bytes } else { 0 }),
            (Counter::Allocations, loans.requests + ended.allocations),
            (Counter::PoolHits, loans.hits),
            (Counter::AllocatedBytes, loans.rounded_bytes),
            (Counter::Bytes, loans.requested_bytes),
            (Counter::ReadOnly, self.arguments.has_read_only.into()),
            (Counter::Fresh, (ended.allocations > 0 || loans.requests > loans.hits).into()),
        ];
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
            memory: Some((basis, self.arguments.bytes + heap_bytes)),
            buffers: Some(Buffers {
                rounded_bytes: self.arguments.rounded_bytes + rounded_to_class(heap_bytes),
                transient_bytes,
                counts,
            }),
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

/// Also says whether another kernel is running on this thread. The outermost one gets the samples.
#[inline(never)]
fn enter(name: Name) -> (bool, Timer) {
    let is_nested = IS_IN_KERNEL.replace(true);
    // Before the clock is read, because it may have to set a timer.
    if !is_nested {
        sampling::begin();
    }
    let scope = timer(name);
    if !scope.is_running() {
        leave(is_nested);
    }
    (is_nested, scope)
}

#[inline(always)]
fn leave(is_nested: bool) {
    IS_IN_KERNEL.set(is_nested);
    if !is_nested {
        sampling::pause();
    }
}

#[inline(always)]
fn union<const N: usize>(mut ranges: [Range; N]) -> Arguments {
    ranges.sort_unstable();
    let (mut all, mut reached) = (Arguments::default(), 0);
    for (start, end, is_read_only) in ranges {
        let bytes = end.saturating_sub(start.max(reached)) as u64;
        all.bytes += bytes;
        all.rounded_bytes += rounded_to_class(bytes);
        all.has_read_only |= is_read_only;
        reached = reached.max(end);
    }
    all
}

/// A macro cannot see through a type's name, but method look-up can: on `&Probe` it prefers the
/// traits that are implemented for `Probe` itself to those for a reference to it.
pub struct Probe<'a, T>(pub &'a T);

pub trait HasBytes {
    fn bytes(&self) -> Range;
}

macro_rules! has_bytes {
    ($is_read_only:literal: $([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> HasBytes for Probe<'_, $type> {
            #[inline(always)]
            fn bytes(&self) -> Range {
                let elements = &self.0[..];
                let start = elements.as_ptr() as usize;
                (start, start + size_of_val(elements), $is_read_only)
            }
        }
    )*};
}

has_bytes!(true: [T] &[T], [] &str, [T] &Vec<T>, [T, const N: usize] &[T; N]);
has_bytes!(false: [T] &mut [T], [T] Box<[T]>, [T] Vec<T>, [T] &mut Vec<T>, [T, const N: usize] &mut [T; N]);

pub trait HasNoBytes {
    #[inline(always)]
    fn bytes(&self) -> Range {
        (0, 0, false)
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
