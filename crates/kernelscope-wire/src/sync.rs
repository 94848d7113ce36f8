//! What the lock-free code is built from. With `--cfg loom` it is the model checker's.

#[cfg(loom)]
pub use loom::{
    sync::Mutex,
    sync::atomic::{AtomicU64, fence},
    thread::yield_now,
};
#[cfg(not(loom))]
pub use std::{
    sync::Mutex,
    sync::atomic::{AtomicU64, fence},
    thread::yield_now,
};
