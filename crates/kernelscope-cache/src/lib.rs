//! Compiled kernels by key, in memory and on disk.
//!
//! A stale binary is the one result that must never happen, so whatever is in doubt is compiled and
//! not kept. No failure of the cache fails its caller.

mod cache;
mod directory;
mod disk;
mod entry;
mod includes;
mod key;
mod memory;
pub mod opencl;
mod options;

pub use cache::{Cache, Lookup, Settings, Ticket};
pub use directory::default_directory;
pub use disk::{Disk, Stored};
pub use entry::Compiled;
pub use includes::Includes;
pub use key::{CacheKey, KeyBuilder};

/// The environment variable by which `run --cache` tells the probe where the cache is.
pub const RUN_VARIABLE: &str = "KERNELSCOPE_RUN_CACHE";
