//! The probe as a loader's layer (`OPENCL_LAYERS`). Each loader in a process initialises it anew.

use std::panic::catch_unwind;

use super::{hooks_for, is_hooked, notice, own_path, restore_list};
use crate::opencl::driver::{CORE_ENTRIES, Driver};
use crate::opencl::ffi::*;
use crate::process::keep_reachable;

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(name: u32, room: usize, value: Out<u8>, size: Out<usize>) -> Status {
    let answer: &[u8] = match name {
        LAYER_API_VERSION => &100u32.to_ne_bytes(),
        LAYER_NAME => b"kernelscope\0",
        _ => return INVALID_VALUE,
    };
    answer_query(answer, room, value, size)
}

#[unsafe(no_mangle)]
extern "C" fn clInitLayer(
    count: u32,
    target: In<usize>,
    count_out: Out<u32>,
    table_out: Out<usize>,
) -> Status {
    let table = catch_unwind(|| {
        restore_list("OPENCL_LAYERS");
        let target = target.slice((count as usize).min(CORE_ENTRIES));
        if is_hooked(target) {
            notice(&format!(
                "The OpenCL library leads back to kernelscope's own, {}, so that is used only once.",
                own_path()
            ));
            return None;
        }
        let mut table = target.to_vec();
        // SAFETY: a loader passes the dispatch table of what lies below this layer.
        for (index, shim) in unsafe { hooks_for(target, false) }? {
            table[index] = shim;
        }
        Some(keep_reachable(table))
    });
    let Ok(Some(table)) = table else { return INVALID_VALUE };
    count_out.write_as(0, table.len() as u32);
    table_out.write_as(0, table.as_ptr() as usize);
    SUCCESS
}

/// Newer loaders skip, in silence, a layer that lacks this or `clDeinitLayer`.
#[unsafe(no_mangle)]
extern "C" fn clInitLayerWithProperties(
    count: u32,
    target: In<usize>,
    count_out: Out<u32>,
    table_out: Out<usize>,
    _properties: Opaque,
) -> Status {
    clInitLayer(count, target, count_out, table_out)
}

/// Loaders are pinned, so this comes only at exit, just before they unload their drivers.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> Status {
    Driver::all().iter().for_each(Driver::mark_unloaded);
    SUCCESS
}
