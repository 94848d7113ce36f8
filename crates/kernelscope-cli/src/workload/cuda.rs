//! CUDA's devices, and the least work that shows whether one can be profiled.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use anyhow::{Result, ensure};
use dlopen2::raw::Library;

use super::CHECK_LAUNCHES;

const NOTHING: &CStr =
    c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry nothing() { ret; }";

/// Calls a function of the driver whose arguments are all integers or pointers.
macro_rules! call {
    ($driver:expr, $name:literal $(, $argument:expr)*) => {{
        // SAFETY: each use passes what `cuda.h` asks for, and pointers to locals that outlive it.
        let status: c_int = unsafe {
            $driver.symbol::<unsafe extern "C" fn($(call!(@any $argument)),*) -> c_int>($name)?($($argument),*)
        };
        ensure!(status == 0, "{} gave error {status}", $name);
    }};
    (@any $argument:expr) => { _ };
}

fn started() -> Result<&'static Library> {
    let driver = Box::leak(Box::new(Library::open("libcuda.so.1")?));
    call!(driver, "cuInit", 0u32);
    Ok(driver)
}

/// Their names, or why there are none.
pub fn devices() -> Result<Vec<String>> {
    let (driver, mut count) = (started()?, 0 as c_int);
    call!(driver, "cuDeviceGetCount", &raw mut count);
    let name_of = |ordinal| {
        let (mut device, mut name) = (0 as c_int, [0u8; 256]);
        call!(driver, "cuDeviceGet", &raw mut device, ordinal);
        call!(driver, "cuDeviceGetName", name.as_mut_ptr(), 256 as c_int, device);
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    };
    (0..count).map(name_of).collect()
}

pub fn check(ordinal: usize) -> Result<()> {
    let (driver, mut device) = (started()?, 0 as c_int);
    let [mut context, mut module, mut function, null] = [0usize; 4];
    call!(driver, "cuDeviceGet", &raw mut device, ordinal as c_int);
    call!(driver, "cuDevicePrimaryCtxRetain", &raw mut context, device);
    call!(driver, "cuCtxSetCurrent", context);
    call!(driver, "cuModuleLoadData", &raw mut module, NOTHING.as_ptr());
    call!(driver, "cuModuleGetFunction", &raw mut function, module, c"nothing".as_ptr());
    for _ in 0..CHECK_LAUNCHES {
        call!(
            driver,
            "cuLaunchKernel",
            function,
            1u32,
            1u32,
            1u32,
            1u32,
            1u32,
            1u32,
            0u32,
            null,
            null,
            null
        );
    }
    call!(driver, "cuStreamSynchronize", null);
    Ok(())
}
