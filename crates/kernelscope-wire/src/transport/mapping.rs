//! Shared memory, seen as atomic words so that no other process can make reading it unsound.
#![allow(unsafe_code)]

use std::arch::asm;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::fs::{
    MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, ftruncate, memfd_create,
};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};

pub struct Mapping {
    start: *mut AtomicU64,
    words: usize,
}

// SAFETY: the memory is only ever reached through atomics.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Anonymous memory, because a file on a small or full mount faults when it is touched.
    pub fn create(words: usize) -> io::Result<(Self, OwnedFd)> {
        let bytes = words as u64 * 8;
        // Passing this limit would raise SIGXFSZ in the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes) {
            let needed = bytes.div_ceil(1 << 20);
            return Err(io::Error::other(format!(
                "the file size limit (ulimit -f) is below {needed} MiB"
            )));
        }
        let file = memfd_create("kernelscope", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, bytes)?;
        fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok((Self::new(&file, words)?, file))
    }

    /// Maps what another process has created.
    pub fn received(file: impl AsFd, words: usize) -> io::Result<Self> {
        if !fcntl_get_seals(&file)?.contains(SealFlags::SHRINK) {
            return Err(io::Error::other("shared memory could shrink while it is read"));
        }
        Self::new(file, words)
    }

    pub fn new(file: impl AsFd, words: usize) -> io::Result<Self> {
        let bytes = words * 8;
        if words == 0 || rustix::fs::fstat(&file)?.st_size != bytes as i64 {
            return Err(io::Error::other("shared memory has the wrong size"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let start = unsafe { mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, file, 0)? };
        // SAFETY: the range is the one just mapped, and the advice only keeps it out of the
        // program's core dumps, which is why a refusal does not matter.
        let _ = unsafe { madvise(start, bytes, Advice::LinuxDontDump) };
        Ok(Self { start: start.cast(), words })
    }

    /// The same memory in the width that a futex needs. A mapping uses one view only.
    pub fn half_words(&self) -> &[AtomicU32] {
        // SAFETY: as for `deref`; the smaller type needs no more alignment.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.words * 2) }
    }
}

impl Deref for Mapping {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: `new` mapped this many page-aligned words, which stay until `drop`.
        unsafe { std::slice::from_raw_parts(self.start, self.words) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), self.words * 8) };
    }
}

/// Claims the cache line `lines` past `word` for writing, without waiting for it. The collector's
/// core read it last, and a store that had to fetch it would hold up the program's next lock.
#[inline(always)]
pub fn claim_ahead(word: &AtomicU64, lines: usize) {
    let line = ptr::from_ref(word).wrapping_add(8 * lines);
    // SAFETY: a prefetch changes no memory and cannot fault, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }
}
