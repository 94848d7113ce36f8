//! Keeping the probe out of the reports of the checkers that a program may run under.
//!
//! ThreadSanitizer sees the probe's calls to `malloc` and `memcpy`, but not Rust's locks and
//! atomics around them, and so would report races that are none. Valgrind takes a hash table, which
//! is held by a pointer into its middle, for a possible leak.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use dlmalloc::GlobalDlmalloc;

use crate::libraries::Library;

type Annotation = extern "C" fn(file: *const c_char, line: c_int);

struct Checkers {
    /// ThreadSanitizer's calls that begin and end a stretch in which it ignores a thread's accesses.
    ignoring: Option<(Annotation, Annotation)>,
    has_valgrind: bool,
}

/// It allocates nothing.
#[inline(always)]
fn checkers() -> &'static Checkers {
    static CHECKERS: OnceLock<Checkers> = OnceLock::new();
    CHECKERS.get_or_init(|| {
        let find = |name| {
            let address = Library::program()?.symbol(name)?;
            // SAFETY: the signature is the one in ThreadSanitizer's interface.
            Some(unsafe { std::mem::transmute::<usize, Annotation>(address) })
        };
        // SAFETY: the result is null or a C string.
        let preloaded = unsafe {
            libc::getenv(c"LD_PRELOAD".as_ptr()).as_ref().map(|text| CStr::from_ptr(text))
        };
        let has_valgrind = preloaded
            .is_some_and(|list| memchr::memmem::find(list.to_bytes(), b"/vgpreload_").is_some());
        if has_valgrind {
            // SAFETY: nothing has been allocated yet.
            unsafe { dlmalloc::enable_alloc_after_fork() };
        }
        Checkers {
            ignoring: find(c"AnnotateIgnoreWritesBegin").zip(find(c"AnnotateIgnoreWritesEnd")),
            has_valgrind,
        }
    })
}

/// The look-up takes the dynamic linker's lock, which is safe while that is loading the probe.
#[used]
#[unsafe(link_section = ".init_array")]
static FIND_WHEN_OPENED: extern "C" fn() = {
    extern "C" fn find() {
        checkers();
    }
    find
};

/// Runs the probe's own code, which must not unwind.
#[inline(always)]
pub fn unwatched<R>(work: impl FnOnce() -> R) -> R {
    let ignoring = checkers().ignoring;
    ignoring.inspect(|(begin, _)| begin(c"kernelscope".as_ptr(), 0));
    let result = work();
    ignoring.inspect(|(_, end)| end(c"kernelscope".as_ptr(), 0));
    result
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[inline(always)]
fn with_heap<R>(work: impl FnOnce(&dyn GlobalAlloc) -> R) -> R {
    unwatched(|| if checkers().has_valgrind { work(&GlobalDlmalloc) } else { work(&System) })
}

// SAFETY: each call goes, as it came, to the one allocator that is chosen before the first.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        with_heap(|heap| unsafe { heap.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        with_heap(|heap| unsafe { heap.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: see above.
        with_heap(|heap| unsafe { heap.realloc(block, layout, bytes) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        with_heap(|heap| unsafe { heap.dealloc(block, layout) })
    }
}
