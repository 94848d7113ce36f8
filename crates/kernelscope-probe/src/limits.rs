//! What keeps the probe's tables and events small, whatever the API.

use kernelscope_wire::transport::MAX_TEXT_BYTES;
use xxhash_rust::xxh3::xxh3_64;

/// Further kernels share one name.
pub const MAX_KERNELS: usize = 250_000;
/// A kernel's further launch sizes share one site for each device.
pub const MAX_SITES_PER_KERNEL: usize = 64;
/// A launch with more gives no sample of its arguments.
pub const MAX_MEMORY_KEYS: usize = 1024;

/// Names that differ only in the part that is cut stay apart.
pub fn fit_name(name: &mut String) {
    if name.len() > MAX_TEXT_BYTES {
        let hash = xxh3_64(name.as_bytes());
        name.truncate(name.floor_char_boundary(MAX_TEXT_BYTES - 20));
        *name += &format!("…{hash:016x}");
    }
}
