//! CUPTI's functions, and reading the memory that it and its callbacks point to.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use kernelscope_cupti::layout::*;

use crate::libraries::Library;

/// An address that CUPTI has passed to a callback, or that was read through one. It is null, or
/// valid for what CUPTI's headers say is there until that callback returns.
#[derive(Clone, Copy)]
pub struct Lent(pub usize);

impl Lent {
    pub fn bytes<'callback>(self, length: usize) -> Option<&'callback [u8]> {
        // SAFETY: see the type's comment; a test holds each length against the headers.
        (self.0 != 0).then(|| unsafe { std::slice::from_raw_parts(self.0 as *const u8, length) })
    }

    #[inline(always)]
    pub fn read<L: Layout>(self) -> Option<L> {
        L::read(self.bytes(L::BYTES)?)
    }

    /// The word at `index` of an array.
    pub fn word(self, index: usize) -> Option<usize> {
        Some(usize::from_ne_bytes(*self.bytes(8 * (index + 1))?.last_chunk()?))
    }

    pub fn status(self) -> Option<c_int> {
        Some(c_int::from_ne_bytes(*self.bytes(4)?.first_chunk()?))
    }

    #[inline(always)]
    pub fn text<'callback>(self) -> &'callback CStr {
        if self.0 == 0 {
            c"(unnamed kernel)"
        } else {
            // SAFETY: see the type's comment.
            unsafe { CStr::from_ptr(self.0 as *const c_char) }
        }
    }
}

pub type OnCall = extern "C" fn(data: usize, domain: u32, id: u32, about: usize);
pub type OnRequest = extern "C" fn(buffer: &mut usize, bytes: &mut usize, most_records: &mut usize);
pub type OnComplete =
    extern "C" fn(context: usize, stream: u32, buffer: usize, bytes: usize, valid: usize);

/// Declares a table of C functions that return a status. Each may be missing from its library.
macro_rules! functions {
    ($name:ident { $($field:ident = $symbol:literal ($($type:ty),*);)* }) => {
        struct $name {
            $($field: Option<extern "C" fn($($type),*) -> c_int>,)*
        }

        impl $name {
            fn of(library: Option<&Library>) -> Self {
                Self {$(
                    // SAFETY: the signature is the one in NVIDIA's header, with references for the
                    // pointers that must be valid. Libraries stay loaded for good.
                    $field: unsafe {
                        let address = library.and_then(|library| library.symbol($symbol)).unwrap_or(0);
                        std::mem::transmute::<usize, Option<extern "C" fn($($type),*) -> c_int>>(address)
                    },
                )*}
            }
        }
    };
}
pub(super) use functions;

functions!(Functions {
    subscribe = c"cuptiSubscribe" (&mut usize, OnCall, usize);
    unsubscribe = c"cuptiUnsubscribe" (usize);
    enable_callback = c"cuptiEnableCallback" (u32, usize, u32, u32);
    callback_state = c"cuptiGetCallbackState" (&mut u32, usize, u32, u32);
    callback_name = c"cuptiGetCallbackName" (u32, u32, &mut usize);
    last_error = c"cuptiGetLastError" ();
    device_id = c"cuptiGetDeviceId" (usize, &mut u32);
    now = c"cuptiGetTimestamp" (&mut u64);
    set_buffers = c"cuptiActivityRegisterCallbacks" (OnRequest, OnComplete);
    enable = c"cuptiActivityEnable" (u32);
    disable = c"cuptiActivityDisable" (u32);
    flush = c"cuptiActivityFlushAll" (u32);
    next_record = c"cuptiActivityGetNextRecord" (*const u8, usize, &mut *const u8);
    dropped = c"cuptiActivityGetNumDroppedRecords" (usize, u32, &mut usize);
});

pub struct Cupti {
    functions: Functions,
    subscriber: usize,
    pub path: CString,
}

pub enum Refusal {
    Unloadable,
    Status(c_int),
}

fn checked(status: Option<c_int>) -> Result<(), Refusal> {
    match status.ok_or(Refusal::Unloadable)? {
        CUPTI_SUCCESS => Ok(()),
        status => Err(Refusal::Status(status)),
    }
}

impl Cupti {
    pub fn subscribe(path: &Path, on_call: OnCall) -> Result<Self, Refusal> {
        let path = path.as_os_str().as_bytes();
        let functions = Functions::of(Library::open(path).as_ref());
        let mut subscriber = 0;
        checked(functions.subscribe.map(|subscribe| subscribe(&mut subscriber, on_call, 0)))?;
        Ok(Self { functions, subscriber, path: CString::new(path).unwrap_or_default() })
    }

    pub fn unsubscribe(&self) {
        self.functions.unsubscribe.map(|unsubscribe| unsubscribe(self.subscriber));
    }

    /// By the clock of its records. Giving it one of ours would spoil the records of a program
    /// that later gives it its own.
    pub fn now_ns(&self) -> u64 {
        let mut now = 0;
        self.functions.now.map(|read| read(&mut now));
        now
    }

    pub fn set_buffers(
        &self,
        on_request: OnRequest,
        on_complete: OnComplete,
    ) -> Result<(), Refusal> {
        checked(self.functions.set_buffers.map(|set| set(on_request, on_complete)))
    }

    pub fn enable_records(&self, kind: u32) -> Result<(), Refusal> {
        checked(self.functions.enable.map(|enable| enable(kind)))
    }

    pub fn disable_records(&self, kind: u32) {
        self.functions.disable.map(|disable| disable(kind));
    }

    pub fn enable_callback(&self, domain: u32, id: u32) {
        self.functions.enable_callback.map(|enable| enable(1, self.subscriber, domain, id));
    }

    /// False once the program has shut CUPTI down.
    pub fn is_subscribed(&self) -> bool {
        let (domain, id, mut state) =
            (CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, 0);
        let status =
            self.functions.callback_state.map(|ask| ask(&mut state, self.subscriber, domain, id));
        checked(status).is_ok() && state != 0
    }

    pub fn callback_name(&self, domain: u32, id: u32) -> Option<&'static str> {
        let mut name = 0;
        checked(Some(self.functions.callback_name?(domain, id, &mut name))).ok()?;
        Lent(name).text().to_str().ok()
    }

    /// Of whoever called CUPTI on this thread. Reading it clears it.
    pub fn last_error(&self) -> Option<c_int> {
        Some(self.functions.last_error?())
    }

    pub fn device_of(&self, context: usize) -> Option<u32> {
        let mut device = 0;
        checked(Some(self.functions.device_id?(context, &mut device))).ok().map(|()| device)
    }

    pub fn flush(&self, flags: u32) {
        self.functions.flush.map(|flush| flush(flags));
    }

    /// Since the last call.
    pub fn dropped(&self, context: usize, stream: u32) -> u64 {
        let mut count = 0;
        self.functions.dropped.map(|dropped| dropped(context, stream, &mut count));
        count as u64
    }

    /// Hands `visit` each record, with all that follows it, since records carry no length.
    /// Returns whether it reached the end.
    #[inline(always)]
    pub fn walk(&self, buffer: &[u8], mut visit: impl FnMut(&[u8])) -> bool {
        let (Some(next), mut record) = (self.functions.next_record, ptr::null()) else {
            return false;
        };
        loop {
            let status = next(buffer.as_ptr(), buffer.len(), &mut record);
            match buffer.get((record as usize).wrapping_sub(buffer.as_ptr() as usize)..) {
                Some(rest) if status == CUPTI_SUCCESS => visit(rest),
                _ => return status == CUPTI_ERROR_MAX_LIMIT_REACHED,
            }
        }
    }
}
