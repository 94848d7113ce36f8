//! Keeping ocl-icd 2.3.5 working for a program that chooses its driver by the path of an `.icd` file.
//!
//! That loader gives up if `OCL_ICD_VENDORS` is such a path and it has opened a library of
//! `OCL_ICD_FILENAMES`, which the probe is. It looks at the path's ending only after it has opened
//! the probe. So the probe spoils the ending while it is being opened, puts it back when the loader
//! first calls, and passes that loader's questions on to the chosen driver.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs};

use crate::libraries::{self, Library};

const LIST: &str = "OCL_ICD_FILENAMES";

/// The address of the path's last letter, while that is spoilt.
static SPOILT: AtomicUsize = AtomicUsize::new(0);
static DRIVER_NAME: OnceLock<Vec<u8>> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static WHEN_OPENED: extern "C" fn() = {
    extern "C" fn opened() {
        let _ = std::panic::catch_unwind(step_aside);
    }
    opened
};

fn step_aside() -> Option<()> {
    // SAFETY: the result is null or a C string, which stays while the loader reads it too.
    let path = unsafe {
        CStr::from_ptr(std::ptr::NonNull::new(libc::getenv(c"OCL_ICD_VENDORS".as_ptr()))?.as_ptr())
    };
    let path =
        Some(path.to_bytes()).filter(|path| path.ends_with(b".icd") && path.contains(&b'/'))?;
    let name = fs::read(OsStr::from_bytes(path)).ok()?;
    (env::var_os(LIST)? == libraries::own_file()?).then_some(())?;
    // Any later loader then finds nothing to stumble over, and has layers if it takes such a path.
    // SAFETY: the C library only moves pointers, and frees nothing that another thread is reading.
    unsafe { env::remove_var(LIST) };
    let is_ocl_icd = |file: &std::path::PathBuf| {
        file.to_string_lossy().contains("OpenCL")
            && libraries::file_contains(file, b"potential ICDs in OCL_ICD_FILENAMES")
    };
    libraries::calling_files().find(is_ocl_icd)?;
    DRIVER_NAME.get_or_init(|| name.split(|byte| *byte == b'\n').next().unwrap_or_default().into());
    let last = path.as_ptr() as usize + path.len() - 1;
    set_letter(last, b'D').then(|| SPOILT.store(last, Relaxed))
}

fn set_letter(address: usize, letter: u8) -> bool {
    // SAFETY: the address is that of a letter in the environment, which is only ever read as text.
    let write = || unsafe { (address as *mut u8).write_volatile(letter) };
    libraries::while_writable(address, &libraries::mappings(), write).is_ok()
}

/// The driver that the probe stands for, if it has stepped aside.
pub fn driver() -> Option<Library> {
    let name = DRIVER_NAME.get()?;
    if let last @ 1.. = SPOILT.swap(0, Relaxed) {
        set_letter(last, b'd');
    }
    Library::open(name)
}
