//! Kernels and operations, whoever timed them.

use std::sync::atomic::Ordering::Relaxed;

use kernelscope_wire::totals::{Counter, Header, Subject, Writer};
use kernelscope_wire::{Code, Sampling};

use crate::heap::uncounted;
use crate::stack::Stack;
use crate::thread::with_stack;
use crate::{Name, Store, lock};

pub struct Execution<'a> {
    pub device: Name<'a>,
    pub kernel: Name<'a>,
    /// `None` if it failed.
    pub duration_ns: Option<u64>,
    /// In the store's nanoseconds; `None` for work that the program timed itself.
    pub launched_at: Option<u64>,
    /// Its time is part of another kernel's, which the scope gets.
    pub is_nested: bool,
    /// What the figure is based on, and the bytes that it used.
    pub memory: Option<(&'static str, u64)>,
    /// For a kernel that ran on this thread.
    pub buffers: Option<Buffers>,
    /// Says how this thread is sampled.
    pub sampling: fn() -> Option<Sampling>,
}

pub struct Buffers {
    /// Its memory in size classes.
    pub rounded_bytes: u64,
    /// Of the heap that it held, the part that it gave back.
    pub transient_bytes: u64,
    pub counts: [(Counter, u64); 8],
}

#[inline(always)]
pub fn record_execution(execution: Execution) {
    with_stack(
        None,
        #[inline(always)]
        |stack| {
            let Stack { store, branches, .. } = stack;
            let at = execution.launched_at.unwrap_or_else(|| store.now_ns());
            let device = branches.device(store, execution.device)?;
            let kernel = branches.child(store, device, Subject::Kernel, execution.kernel)?;
            let note_time = |series: Writer| {
                if series.get(Counter::FirstAt) == 0 {
                    series.add(Counter::FirstAt, at);
                }
                series.raise(Counter::LastAt, at);
            };
            store.totals().series(kernel.series)?.update(|series| {
                note_time(series);
                match execution.duration_ns {
                    None => series.add(Counter::Failures, 1),
                    Some(ns) if series.get(Counter::HAS_SUCCEEDED) != 0 => series.record(ns),
                    Some(ns) => {
                        let bit = (execution.sampling)().map_or(0, |method| 1 << method as u32);
                        store.totals().header(Header::Sampling).fetch_or(bit, Relaxed);
                        record_first(store, kernel.path, series, at, ns);
                    }
                }
            });
            if let Some((basis, bytes)) = execution.memory {
                let memory =
                    branches.child(store, kernel.path, Subject::Memory, Name::Fixed(basis))?;
                store.totals().series(memory.series)?.update(|series| {
                    note_time(series);
                    series.record(bytes);
                });
            }
            if let Some(Buffers { rounded_bytes, transient_bytes, counts }) = execution.buffers {
                store.watch_c_heap(at, transient_bytes);
                let buffers =
                    branches.child(store, kernel.path, Subject::Buffers, Name::Fixed("buffers"))?;
                store.totals().series(buffers.series)?.update(|series| {
                    counts
                        .into_iter()
                        .filter(|(_, count)| *count > 0)
                        .for_each(|(counter, count)| series.add(counter, count));
                    series.record(rounded_bytes);
                });
            }
            let counter = if execution.launched_at.is_some() {
                Counter::DeviceNs
            } else {
                Counter::ReportedNs
            };
            add_to_scope(stack, counter, execution.duration_ns.filter(|_| !execution.is_nested)?)
        },
    );
}

/// For a thread's first success, which is the warm-up unless another thread has had that.
#[cold]
fn record_first(store: &Store, kernel: u32, series: Writer, at: u64, ns: u64) {
    series.add(Counter::HAS_SUCCEEDED, 1);
    let reset_at = store.totals().header(Header::ResetAt).load(Relaxed);
    if uncounted(|| lock(&store.warmed_up).insert(kernel, reset_at)) == Some(reset_at) {
        return series.record(ns);
    }
    series.add(Counter::WarmUpAt, at);
    series.add(Counter::WarmUpNs, ns);
}

pub fn record_sample(device: Name, kernel: Name, code: Code, cpu_ms: u32) {
    let code = u32::from(code).to_string();
    with_stack(None, |stack| {
        let Stack { store, branches, .. } = stack;
        let device = branches.device(store, device)?;
        let kernel = branches.child(store, device, Subject::Kernel, kernel)?;
        let samples = branches.child(store, kernel.path, Subject::Code, Name::Made(&code))?;
        store
            .totals()
            .series(samples.series)?
            .update(|series| series.add(Counter::Samples, cpu_ms.into()));
        Some(())
    });
}

pub fn record_operation(
    device: Name,
    kind: &'static str,
    is_device_time: bool,
    ns: u64,
    bytes: Option<u64>,
) {
    with_stack(None, |stack| {
        let device = stack.branches.device(&stack.store, device)?;
        let operation =
            stack.branches.child(&stack.store, device, Subject::Operation, Name::Fixed(kind))?;
        stack.series(operation)?.update(|series| {
            series.add(Counter::Bytes, bytes.unwrap_or(0));
            series.add(Counter::Unsized, bytes.is_none().into());
            series.record(ns);
        });
        add_to_scope(stack, Counter::ReportedNs, is_device_time.then_some(ns)?)
    });
}

#[inline(always)]
fn add_to_scope(stack: &Stack, counter: Counter, ns: u64) -> Option<()> {
    stack.series(stack.frames.last()?.branch)?.update(|series| series.add(counter, ns));
    Some(())
}
