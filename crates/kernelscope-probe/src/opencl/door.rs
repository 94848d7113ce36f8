//! The C side of a hook, written once.

use super::driver::SLOTS;

pub struct Hook {
    pub entry: Entry,
    /// The function to install, for each driver slot.
    pub shims: [*const (); SLOTS],
}

#[derive(Clone, Copy)]
pub struct Entry {
    /// Its place in the dispatch table.
    pub index: usize,
    pub name: &'static str,
}

/// Defines `HOOKS` from entries of the form
///
/// ```text
/// 47 clFinish(queue: Handle) -> Status = |call, real()| body;
/// ```
///
/// `real` calls the driver with the program's arguments. Those that are named in its brackets are
/// given by the body instead.
macro_rules! hooks {
    ($(
        $index:literal $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty
            = |$call:ident, $real:ident($($replaced:ident),*)| $body:expr;
    )*) => {
        #[allow(unsafe_code, clippy::too_many_arguments, clippy::unused_unit)]
        pub const HOOKS: &[$crate::opencl::door::Hook] = &[$({
            use $crate::opencl::{call::Call, door::{Entry, Hook}, driver::Driver};
            type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
            const ENTRY: Entry = Entry { index: $index, name: stringify!($name) };

            #[inline(never)]
            fn hook($($arg: $type,)* driver: &'static Driver) -> $result {
                // SAFETY: a shim is installed only where its slot holds the real function, whose
                // signature the OpenCL specification gives.
                let function = unsafe { std::mem::transmute::<usize, Real>(driver.entry($index)) };
                let Some($call) = &Call::enter(&ENTRY, driver) else {
                    // SAFETY: this is the program's own call, unchanged.
                    return unsafe { function($($arg),*) };
                };
                // SAFETY: this is the program's own call; a body replaces an argument only with
                // one that is as valid.
                let $real = |$($replaced),*| unsafe { function($($arg),*) };
                $body
            }

            // "C-unwind", because the program's callbacks may throw, and its threads be cancelled.
            extern "C-unwind" fn shim<const SLOT: usize>($($arg: $type),*) -> $result {
                hook($($arg,)* Driver::in_slot(SLOT))
            }

            Hook {
                entry: ENTRY,
                shims: $crate::opencl::door::for_slots!(shim: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
            }
        }),*];
    };
}

macro_rules! for_slots {
    ($shim:ident: $($slot:literal)*) => { [$($shim::<$slot> as *const ()),*] };
}

pub(super) use {for_slots, hooks};
