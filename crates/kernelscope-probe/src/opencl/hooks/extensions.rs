//! Extension functions bypass the dispatch table, so their look-up hands out the hooks.
#![allow(unsafe_code)]

use crate::opencl::call::Call;
use crate::opencl::door::hooks;
use crate::opencl::driver::CORE_ENTRIES;
use crate::opencl::ffi::*;

hooks! {
    65 clGetExtensionFunctionAddress(name: In<u8>) -> usize
        = |call, real()| look_up(call, name, real);
    107 clGetExtensionFunctionAddressForPlatform(platform: Handle, name: In<u8>) -> usize
        = |call, real()| look_up(call, name, real);
}

fn look_up(call: &Call, name: In<u8>, real: impl FnOnce() -> usize) -> usize {
    let function = call.plain(real);
    if function == 0 {
        return 0;
    }
    let shim = call.note(|_| {
        let mut extensions = super::all().filter(|hook| hook.entry.index >= CORE_ENTRIES);
        let hook = extensions.find(|hook| hook.entry.name.as_bytes() == name.c_string())?;
        // SAFETY: the driver gave this address for the hook's name.
        let slot = unsafe { call.driver.slot_with(hook.entry.index, function) };
        if slot.is_none() {
            call.process().notice(crate::opencl::entry::TOO_MANY);
        }
        Some(hook.shims[slot?] as usize)
    });
    shim.flatten().unwrap_or(function)
}
