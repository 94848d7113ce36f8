//! A profiler that is cheap enough to leave on: a scope costs little more than reading the clock
//! twice, and memory does not grow with the length of the run.
//!
//! ```
//! #[global_allocator]
//! static ALLOC: kernelscope::TrackingAllocator = kernelscope::TrackingAllocator::system();
//!
//! #[kernelscope::kernel]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     for (y, x) in y.iter_mut().zip(x) {
//!         *y += a * x;
//!     }
//! }
//!
//! #[kernelscope::profile]
//! fn step() {
//!     let (x, mut y) = {
//!         kernelscope::scope!("load");
//!         (vec![1.0; 1000], vec![2.0; 1000])
//!     };
//!     saxpy(0.5, &x, &mut y);
//! }
//!
//! fn main() {
//!     (0..10).for_each(|_| step());
//!     let report = kernelscope::report();
//!     assert_eq!(report.kernel("saxpy").unwrap().total_executions, 10);
//!     assert_eq!(report.scope("load").unwrap().parents, ["step"]);
//!     assert_eq!(report.scope("step").unwrap().total_allocations, Some(10 * 8000));
//!     println!("{report}");
//! }
//! ```
//!
//! Under `kernelscope run` the same figures go into that run's profile, even if the program is
//! killed, and OpenCL work appears under the scope that issued it.
//!
//! | To | Use |
//! |---|---|
//! | time a block, a function or a future | [`scope!`], [`macro@profile`], [`Timer`], [`InScope`] |
//! | keep work on other threads under its scope | [`Parent`] |
//! | count allocations | [`TrackingAllocator`] |
//! | vectorize and measure a loop | [`macro@kernel`] |
//! | add work that was timed elsewhere | [`record_execution`], [`record_operation`] |
//! | compile a kernel once, and reuse buffers | [`KernelCache`], [`Pool`] |
//! | read the figures | [`report()`], [`isolated`], [`Report`] |
//! | control recording | [`set_enabled`], [`reset`], [`set_tag`] |
//!
//! # Features
//!
//! - `opencl3` and `cudarc` add the modules `opencl` and `cuda`: the cache and the pool for those crates.
//! - `tracing` adds `TracingLayer`, which turns existing spans into scopes.
//! - `off` compiles all recording away. Kernels keep their SIMD dispatch, and reports are empty.
#![warn(missing_docs)]

mod allocator;
mod arguments;
mod cache;
mod control;
#[cfg(feature = "cudarc")]
pub mod cuda;
mod kernels;
#[cfg(feature = "opencl3")]
pub mod opencl;
mod parent;
mod pool;
mod record;
mod sampling;
mod task;
mod timer;
#[cfg(feature = "tracing")]
mod tracing;

pub use allocator::TrackingAllocator;
pub use cache::{KernelCache, KernelCacheBuilder};
pub use control::{is_enabled, isolated, report, reset, set_enabled, set_tag};
pub use kernelscope_cache::{CacheKey, Compiled, KeyBuilder};
pub use kernelscope_core::profile::{Lost, Operation, PeakBuffer, UsageBasis};
pub use kernelscope_core::report::{
    AccessPattern, AllocatorStatistics, CallTreeNode, Consistency, DeviceMemory, DeviceSummary,
    ExecutionStatistics, Finding, FindingKind, FragmentationBasis, HostSummary,
    KernelCacheStatistics, MemoryUsageAnalysis, OperationStatistics, PoolStatistics,
    ProcessSummary, ProfilerStats, ProgramStatistics, RankSpread, Report, RunSummary,
    VariantStatistics,
};
pub use parent::Parent;
pub use pool::{HostBlock, HostMemory, Pool, PoolMemory, Pooled};
pub use record::{Device, Outcome, record_execution, record_operation};
pub use task::{InScope, Scoped};
pub use timer::Timer;
#[cfg(feature = "tracing")]
pub use tracing::TracingLayer;

/// Makes every call of a function a scope, named after the function: `step`, or `Grid::step` for
/// a method. `name = "..."` gives it another name.
///
/// On an `async fn` the scope lasts from the first poll to the end, on whichever threads poll it,
/// and [`polled_ms`](ProfilerStats::polled_ms) tells its work from its waiting. A [`scope!`] in its
/// body may stay open across an `.await`.
///
/// ```
/// struct Grid;
///
/// impl Grid {
///     #[kernelscope::profile]
///     fn step(&self) {}
/// }
///
/// #[kernelscope::profile(name = "request")]
/// async fn handle() {
///     kernelscope::scope!("waiting");
///     tokio::task::yield_now().await;
///     Grid.step();
/// }
///
/// #[tokio::main]
/// async fn main() {
///     tokio::spawn(handle()).await.unwrap();
///     let report = kernelscope::report();
///     assert_eq!(report.scope("Grid::step").unwrap().parents, ["waiting"]);
///     assert!(report.scope("request").unwrap().polled_ms.is_some());
/// }
/// ```
pub use kernelscope_macros::profile;

/// Makes a plain function a kernel: it is compiled for each vector instruction set, runs the
/// widest that the processor has, and is recorded as a kernel on the device `CPU` and as a scope.
///
/// - Results are bit-identical on every instruction set, because Rust neither fuses nor reorders
///   floating-point operations. For the same reason a serial floating-point sum stays scalar.
/// - A call fails if it returns `Err` or panics.
/// - Its memory is the union of its slice, array and `Vec` arguments. With a [`TrackingAllocator`]
///   the most that the calling thread's heap grew is added.
/// - Functions that it calls get the wide code only if they are inlined.
/// - A closure gets it if it has a loop of its own, also on rayon's threads. So prefer
///   `par_chunks` to `par_iter`, whose loop is rayon's and stays as it was.
/// - It may be generic, and takes `name = "..."`. It cannot be a method, `async` or `const`.
///
/// ```
/// use rayon::prelude::*;
///
/// #[kernelscope::kernel]
/// fn square<T: Copy + Send + std::ops::MulAssign>(values: &mut [T]) -> Result<(), &'static str> {
///     if values.is_empty() {
///         return Err("nothing to do");
///     }
///     values.par_chunks_mut(4096).for_each(|chunk| chunk.iter_mut().for_each(|x| *x *= *x));
///     Ok(())
/// }
///
/// square(&mut [3.0f32; 1024]).unwrap();
/// square::<u8>(&mut []).unwrap_err();
/// let report = kernelscope::report();
/// assert_eq!(report.kernel("square").unwrap().success_rate, Some(0.5));
/// assert_eq!(report.kernel_memory("square").unwrap().peak_memory_usage, Some(4096));
/// ```
pub use kernelscope_macros::kernel;

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use kernelscope_scopes::Name;
    pub use multiversion::multiversion;

    pub use crate::arguments::{HasBytes, IsSend, Probe, largest};
    pub use crate::kernels::{CanFail, CannotFail, Launch};
    pub use crate::sampling::Sampled;
    pub use crate::task::{TaskTimer, task};
    pub use crate::timer::{formatted_timer, timer};
}
