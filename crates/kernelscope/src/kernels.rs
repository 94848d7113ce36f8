//! What `#[kernel]` expands to.
#![allow(missing_docs, reason = "users never name these")]

use kernelscope_core::profile::{CPU_DEVICE, UsageBasis};
use kernelscope_core::report::LEAST_UNMAPPED_BYTES;
use kernelscope_core::rounded_to_class;
use kernelscope_scopes::{Buffers, Execution, Name, record_execution};
use kernelscope_wire::totals::Counter;

use crate::arguments::{Arguments, Probe, Range, union};
use crate::pool::Loans;
use crate::sampling::Sampled;
use crate::timer::timer;
use crate::{Timer, sampling};

/// One call of a kernel. It is recorded when dropped, so that a panic counts as a failure.
pub struct Launch {
    name: Name<'static>,
    sampled: &'static Sampled,
    arguments: Arguments,
    loans_before: Loans,
    scope: Timer,
    is_nested: bool,
    pub succeeded: bool,
}

impl Launch {
    #[inline(always)]
    pub fn begin<const N: usize>(
        name: Name<'static>,
        sampled: &'static Sampled,
        arguments: impl FnOnce() -> [Range; N],
    ) -> Self {
        let (arguments, loans_before, (is_nested, scope)) = match crate::is_enabled() {
            true => (union(arguments()), Loans::so_far(), enter(name, sampled)),
            false => (Arguments::default(), Loans::NONE, (false, Timer::IDLE)),
        };
        Self { name, sampled, arguments, loans_before, scope, is_nested, succeeded: false }
    }

    #[inline(never)]
    fn record(&mut self) {
        let ended = self.scope.end();
        self.sampled.leave(self.name, self.is_nested);
        let Some(ended) = ended else { return };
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
            memory: (!self.arguments.is_unknown)
                .then(|| (basis, self.arguments.bytes + heap_bytes)),
            sampling: sampling::method,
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

#[inline(never)]
fn enter(name: Name, sampled: &Sampled) -> (bool, Timer) {
    // Before the clock is read, because it may have to set a timer.
    let is_nested = sampled.enter();
    let scope = timer(name);
    if !scope.is_running() {
        sampled.leave(name, is_nested);
    }
    (is_nested, scope)
}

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
