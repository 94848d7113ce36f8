//! Meeting the probe, when the program runs under `kernelscope run`.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;

use kernelscope_wire::totals::TraceScope;

/// Memory that the collector reads too. If the probe is of another version, it says so in the
/// profile and gives none.
#[cfg(target_os = "linux")]
pub fn meet_probe() -> Option<(&'static [AtomicU64], Option<TraceScope>)> {
    use std::os::unix::ffi::OsStringExt;

    use kernelscope_wire::totals::{Attach, Link, PROBE_VARIABLE, VERSION, WORDS};

    static LINK: Link =
        Link { current: crate::thread::innermost, add_child: crate::thread::add_child };
    let path = std::ffi::CString::new(std::env::var_os(PROBE_VARIABLE)?.into_vec()).ok()?;
    // SAFETY: `kernelscope run` names its probe in the variable, and a setuid program does not
    // trust it. The first function has this signature in every version, and returns null or
    // `WORDS` words that stay mapped for good; then the second has ours.
    unsafe {
        (libc::getauxval(libc::AT_SECURE) == 0).then_some(())?;
        let probe = std::ptr::NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_NOW))?;
        let attach = libc::dlsym(probe.as_ptr(), c"kernelscope_attach".as_ptr());
        let words =
            std::mem::transmute::<*mut libc::c_void, Option<Attach>>(attach)?(VERSION, &LINK);
        let trace = libc::dlsym(probe.as_ptr(), c"kernelscope_trace".as_ptr());
        let trace = std::mem::transmute::<*mut libc::c_void, Option<TraceScope>>(trace);
        (!words.is_null()).then(|| (std::slice::from_raw_parts(words, WORDS), trace))
    }
}

#[cfg(not(target_os = "linux"))]
pub fn meet_probe() -> Option<(&'static [AtomicU64], Option<TraceScope>)> {
    None
}
