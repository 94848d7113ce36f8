//! NVTX's C side: filling its tables, and reading its arguments. Layouts and places are those of
//! `nvtxTypes.h` and `nvToolsExt.h`, version 3.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};

use libc::wchar_t;

use super::ranges::{self, Text};
use crate::process::Process;

type Slot = *mut *const ();

#[repr(C)]
struct Callbacks {
    size: usize,
    table_of: unsafe extern "C" fn(module: i32, table: *mut *const Slot, size: *mut u32) -> i32,
}

#[repr(C)]
struct Attributes {
    /// Version, size, category, colour and payload.
    unused: [u64; 4],
    message_type: i32,
    message: *const c_void,
}

/// Each library that embeds NVTX calls this once. 0 leaves its NVTX switched off.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> i32 {
    const CALLBACKS: u32 = 1;
    const CORE: i32 = 1;
    const DOMAINS: i32 = 5;
    let hooks = [
        (CORE, 4, start_ex as *const ()),
        (CORE, 5, start::<c_char> as _),
        (CORE, 6, start::<wchar_t> as _),
        (CORE, 7, end as _),
        (CORE, 8, push_ex as _),
        (CORE, 9, push::<c_char> as _),
        (CORE, 10, push::<wchar_t> as _),
        (CORE, 11, pop as _),
        (DOMAINS, 2, start_in as _),
        (DOMAINS, 3, end_in as _),
        (DOMAINS, 4, push_in as _),
        (DOMAINS, 5, pop_in as _),
        (DOMAINS, 10, register_in::<c_char> as _),
        (DOMAINS, 11, register_in::<wchar_t> as _),
        (DOMAINS, 12, register::<c_char> as _),
        (DOMAINS, 13, register::<wchar_t> as _),
    ];
    // SAFETY: NVTX passes its own export function, and its tables have `size` slots, each null or
    // the place of a function with the signature that the hook has.
    unsafe {
        let Some(callbacks) = Process::current().and_then(|_| export(CALLBACKS).as_ref()) else {
            return 0;
        };
        for (module, index, hook) in hooks {
            let (mut table, mut size) = (std::ptr::null(), 0);
            if (callbacks.table_of)(module, &mut table, &mut size) != 0
                && index < size
                && let Some(slot) = (*table.add(index as usize)).as_mut()
            {
                *slot = hook;
            }
        }
    }
    1
}

trait Character {
    /// # Safety
    /// `text` must be null or end in a 0, and outlive the result.
    unsafe fn read<'a>(text: *const Self) -> Cow<'a, str>;
}

impl Character for c_char {
    unsafe fn read<'a>(text: *const Self) -> Cow<'a, str> {
        // SAFETY: the caller vouches for it.
        if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
    }
}

impl Character for wchar_t {
    unsafe fn read<'a>(text: *const Self) -> Cow<'a, str> {
        // SAFETY: the caller vouches for it, and nothing past the 0 is read.
        let units = (0..).map_while(|at| (!text.is_null()).then(|| unsafe { *text.add(at) }));
        let units = units.take_while(|unit| *unit != 0);
        units.map(|unit| char::from_u32(unit as _).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// NVTX requires the program to pass null or a C string, and so this type is made by it alone.
#[repr(transparent)]
struct CText<C>(*const C);

impl<C: Character> CText<C> {
    fn read(&self) -> Cow<'_, str> {
        // SAFETY: see the type's comment.
        unsafe { C::read(self.0) }
    }
}

fn message(attributes: Option<&Attributes>) -> Cow<'_, str> {
    let Some(Attributes { message_type, message, .. }) = attributes else { return "".into() };
    // SAFETY: the type says what the pointer is, and a registered string is one of our handles.
    unsafe {
        match message_type {
            1 => c_char::read(message.cast()),
            2 => wchar_t::read(message.cast()),
            3 => message.cast::<String>().as_ref().map_or("", |text| text).into(),
            _ => "".into(),
        }
    }
}

extern "C" fn register<C: Character>(text: CText<C>) -> Text {
    ranges::register(&text.read())
}

extern "C" fn register_in<C: Character>(_domain: Text, text: CText<C>) -> Text {
    register(text)
}

extern "C" fn push<C: Character>(text: CText<C>) -> i32 {
    ranges::push(None, &text.read())
}

extern "C" fn push_ex(attributes: Option<&Attributes>) -> i32 {
    push_in(None, attributes)
}

extern "C" fn push_in(domain: Text, attributes: Option<&Attributes>) -> i32 {
    ranges::push(domain, &message(attributes))
}

extern "C" fn pop() -> i32 {
    pop_in(None)
}

extern "C" fn pop_in(domain: Text) -> i32 {
    ranges::pop(domain)
}

extern "C" fn start<C: Character>(text: CText<C>) -> u64 {
    ranges::start(None, &text.read())
}

extern "C" fn start_ex(attributes: Option<&Attributes>) -> u64 {
    start_in(None, attributes)
}

extern "C" fn start_in(domain: Text, attributes: Option<&Attributes>) -> u64 {
    ranges::start(domain, &message(attributes))
}

extern "C" fn end(id: u64) {
    ranges::end(id);
}

extern "C" fn end_in(_domain: Text, id: u64) {
    end(id);
}
