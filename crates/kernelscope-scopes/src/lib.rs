//! Records a call tree into [`kernelscope_wire::totals`], each thread adding to totals of its own
//! with no lock. The Rust library records its scopes with it, and the probe its NVTX ranges.
//!
//! Only a scope's own share of time and memory is stored. What its children add is worked out from
//! the tree, which is right under recursion and across threads alike.

mod board;
mod branches;
mod c_heap;
pub mod heap;
mod link;
mod paths;
mod per_process;
mod stack;
mod store;
mod thread;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use board::Board;
pub use branches::Name;
pub use per_process::{PerProcess, after_fork};
pub use stack::{Ended, Token};
pub use store::Store;
pub use thread::{Paused, Place, discard, enter, exit};
pub use work::{Buffers, Execution, record_execution, record_operation, record_sample};

/// Nothing that is guarded here can be left half changed by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
