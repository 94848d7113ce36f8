//! How full the C library's heap is, looked at now and then as a kernel ends.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use kernelscope_wire::totals::Header;

use crate::Store;
use crate::heap::uncounted;
use crate::store::OWN_BYTES;

const LEAST_BETWEEN_LOOKS_NS: u64 = 100_000_000;
/// A look walks the heap's free lists, and so can be slow.
const GAP_PER_COST: u64 = 500;

#[derive(Default)]
pub struct Watch {
    next_look_ns: AtomicU64,
    is_behind_rust: AtomicBool,
}

impl Store {
    /// `transient_bytes` were in use until a moment ago.
    #[inline(always)]
    pub(crate) fn watch_c_heap(&self, now_ns: u64, transient_bytes: u64) {
        if self.tracks_heap && now_ns >= self.c_heap.next_look_ns.load(Relaxed) {
            self.look_at_c_heap(transient_bytes);
        }
    }

    #[cold]
    fn look_at_c_heap(&self, transient_bytes: u64) {
        let (Watch { next_look_ns, is_behind_rust }, began) = (&self.c_heap, self.now_ns());
        next_look_ns.store(u64::MAX, Relaxed);
        let Some((in_use, held)) = in_use_and_held() else { return };
        if is_behind_rust.load(Relaxed) || feels_an_allocation(in_use) {
            is_behind_rust.store(true, Relaxed);
            let ours = OWN_BYTES.load(Relaxed);
            let (in_use, held) =
                (in_use.saturating_sub(ours) + transient_bytes, held.saturating_sub(ours));
            self.totals().header(Header::HeapInUse).fetch_max(in_use, Relaxed);
            self.totals().header(Header::HeapHeld).fetch_max(held.max(in_use), Relaxed);
        }
        let gap = LEAST_BETWEEN_LOOKS_NS.max(GAP_PER_COST * self.now_ns().saturating_sub(began));
        next_look_ns.store(began + gap, Relaxed);
    }
}

/// False under another allocator, such as mimalloc, and by chance while other threads allocate.
fn feels_an_allocation(in_use: u64) -> bool {
    const BYTES: u64 = 40_000;
    uncounted(|| {
        let _block = black_box(Vec::<u8>::with_capacity(BYTES as usize));
        in_use_and_held().is_some_and(|(after, _)| after.abs_diff(in_use + BYTES) < 64)
    })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn in_use_and_held() -> Option<(u64, u64)> {
    type Info = Option<extern "C" fn() -> libc::mallinfo2>;
    // SAFETY: the name is a C string, and the function has this signature. It is looked up because
    // glibc before 2.33 lacks it.
    let info = unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Info>(address)?()
    };
    Some(((info.uordblks + info.hblkhd) as u64, (info.arena + info.hblkhd) as u64))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn in_use_and_held() -> Option<(u64, u64)> {
    None
}
