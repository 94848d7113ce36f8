//! Meeting the probe, when the program runs under `kernelscope run`.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;

/// Memory that the collector reads too. If the probe is of another version, it says so in the
/// profile and gives none.
#[cfg(target_os = "linux")]
pub fn shared_words() -> Option<&'static [AtomicU64]> {
    use std::os::unix::ffi::OsStringExt;

    use kernelscope_wire::totals::{Attach, Link, PROBE_VARIABLE, VERSION, WORDS};

    static LINK: Link =
        Link { current: crate::thread::innermost, add_child: crate::thread::add_child };
    let path = std::ffi::CString::new(std::env::var_os(PROBE_VARIABLE)?.into_vec()).ok()?;
    // SAFETY: `kernelscope run` names its probe in the variable, and a setuid program does not
    // trust it. The probe's function has this signature in every version, and returns null or
    // `WORDS` words that stay mapped for good.
    unsafe {
        (libc::getauxval(libc::AT_SECURE) == 0).then_some(())?;
        let probe = std::ptr::NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_NOW))?;
        let attach = libc::dlsym(probe.as_ptr(), c"kernelscope_attach".as_ptr());
        let words =
            std::mem::transmute::<*mut libc::c_void, Option<Attach>>(attach)?(VERSION, &LINK);
        (!words.is_null()).then(|| std::slice::from_raw_parts(words, WORDS))
    }
}

#[cfg(not(target_os = "linux"))]
pub fn shared_words() -> Option<&'static [AtomicU64]> {
    None
}
