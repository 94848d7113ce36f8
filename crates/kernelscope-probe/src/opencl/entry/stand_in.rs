//! The way in for loaders without layers, such as NVIDIA's.
//!
//! The probe is named in `OCL_ICD_FILENAMES`, so the loader takes it for a driver. It offers no
//! platform, and the program sees none that it would not have seen. But when asked for them, it
//! opens the drivers that the loader is about to open, and puts the hooks into their own tables.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::panic::catch_unwind;
use std::ptr::null_mut;
use std::{env, fs, mem};

use super::{chosen_file, hooks_for, is_hooked, notice, own_path, restore_list};
use crate::libraries::{self, Library};
use crate::opencl::driver::{CORE_ENTRIES, LOADER_MANAGED, NEEDED, table_of};
use crate::opencl::ffi::*;

type LookUp = unsafe extern "C" fn(*const c_char) -> usize;

#[unsafe(no_mangle)]
extern "C" fn clGetExtensionFunctionAddress(name: In<u8>) -> usize {
    if let Ok(Some(driver)) = catch_unwind(chosen_file::driver) {
        return look_up_in(&driver, name.c_string()).unwrap_or(0);
    }
    match name.c_string() {
        b"clIcdGetPlatformIDsKHR" => no_platforms as *const () as usize,
        _ => 0,
    }
}

fn look_up_in(driver: &Library, name: &[u8]) -> Option<usize> {
    let (name, look_up) =
        (CString::new(name).ok()?, driver.symbol(c"clGetExtensionFunctionAddress")?);
    // SAFETY: this is the call that the loader would have made, with `cl_khr_icd`'s signature.
    let found = unsafe { mem::transmute::<usize, LookUp>(look_up)(name.as_ptr()) };
    Some(found).filter(|found| *found != 0).or_else(|| driver.symbol(&name))
}

extern "C" fn no_platforms(_room: u32, _platforms: Opaque, count: Out<u32>) -> Status {
    let _ = catch_unwind(|| {
        restore_list("OCL_ICD_FILENAMES");
        if !caller_has_layers() {
            driver_paths().iter().for_each(|path| _ = patch_driver(path));
        }
    });
    count.write_as(0, 0u32);
    PLATFORM_NOT_FOUND
}

/// No call tells; but a loader with layers has the name of their variable in it.
fn caller_has_layers() -> bool {
    // If in doubt, patch: a call that a layer has seen is not counted again.
    libraries::calling_files()
        .next()
        .is_some_and(|loader| libraries::file_contains(&loader, b"OPENCL_LAYERS\0"))
}

/// The libraries that such a loader opens, in its order.
fn driver_paths() -> Vec<Vec<u8>> {
    let own = own_path();
    let listed = env::var_os("OCL_ICD_FILENAMES").unwrap_or_default().into_vec();
    let listed = listed.split(|byte| *byte == b':').filter(|path| *path != own.as_bytes());
    let folder = env::var_os("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.as_os_str().as_bytes().ends_with(b".icd"));
    let named = files.filter_map(|file| fs::read(file).ok());
    let named = named.map(|text| text.strip_suffix(b"\n").unwrap_or(&text).to_vec());
    listed.map(<[u8]>::to_vec).chain(named).filter(|path| !path.is_empty()).collect()
}

fn patch_driver(path: &[u8]) -> Option<()> {
    type List = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> Status;
    let library = Library::open(path)?;
    let shown = String::from_utf8_lossy(path);
    let look_up = library.symbol(c"clGetExtensionFunctionAddress")?;
    if libraries::file_of(look_up) == libraries::own_file() {
        notice(&format!(
            "The OpenCL driver {shown} leads back to kernelscope's own library, and is skipped. \
             Name the real driver in its .icd file."
        ));
        return None;
    }
    // SAFETY: these are the calls that the loader is about to make, with `cl_khr_icd`'s
    // signatures, and the list has the stated room.
    let platforms = unsafe {
        let list = mem::transmute::<usize, LookUp>(look_up)(c"clIcdGetPlatformIDsKHR".as_ptr());
        let list = mem::transmute::<usize, Option<List>>(list)?;
        let mut count = 0;
        (list(0, null_mut(), &mut count) == SUCCESS).then_some(())?;
        let mut platforms = vec![Handle::NULL; count as usize];
        (list(count, platforms.as_mut_ptr(), null_mut()) == SUCCESS).then_some(platforms)?
    };
    for platform in platforms.into_iter().filter_map(Handle::non_null) {
        if let Err(error) = patch_platform(platform) {
            notice(&format!(
                "The OpenCL driver {shown} cannot be hooked: {error}. Use an OpenCL loader that has layers."
            ));
        }
    }
    Some(())
}

fn patch_platform(platform: Handle) -> std::io::Result<()> {
    // SAFETY: the driver has just listed this platform, and `table_length` knows its version.
    let table = unsafe { table_of(platform, table_length(platform)?) };
    let (address, table) = (table.as_ptr() as usize, table.to_vec());
    if is_hooked(&table) {
        return Ok(());
    }
    let maps = libraries::mappings();
    // SAFETY: this is a driver's dispatch table.
    for (index, shim) in unsafe { hooks_for(&table, true) }.unwrap_or_default() {
        // SAFETY: the entry is within the table, and the shim has its signature.
        unsafe { libraries::overwrite(address + index * size_of::<usize>(), shim, &maps) }?;
    }
    Ok(())
}

/// A driver's table ends with the last function of the version that it implements.
fn table_length(platform: Handle) -> std::io::Result<usize> {
    type Info = unsafe extern "C" fn(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    let mut version = [0; 1024];
    // SAFETY: every table has these first entries, and the buffer has the stated room.
    unsafe {
        let table = table_of(platform, NEEDED[0] + 1);
        if table[0] == LOADER_MANAGED {
            return Err(std::io::Error::other("it leaves its dispatch table to the loader"));
        }
        if let Some(info) = mem::transmute::<usize, Option<Info>>(table[NEEDED[0]]) {
            info(platform, PLATFORM_VERSION, version.len(), version.as_mut_ptr(), null_mut());
        }
    }
    Ok(match version.strip_prefix(b"OpenCL ").unwrap_or_default() {
        [b'3'..=b'9', ..] => CORE_ENTRIES,
        [b'2', b'.', b'2', ..] => 146,
        [b'2', b'.', b'1', ..] => 144,
        [b'2', ..] => 136,
        [b'1', b'.', b'2', ..] => 109,
        [b'1', b'.', b'1', ..] => 89,
        _ => 66,
    })
}
