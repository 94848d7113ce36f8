//! The dynamic linker, and writing to another library's tables.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

/// A library that stays loaded for good.
pub struct Library(NonNull<c_void>);

impl Library {
    pub fn open(path: &[u8]) -> Option<Self> {
        Self::open_with(path, libc::RTLD_NOW)
    }

    fn open_with(path: &[u8], flags: i32) -> Option<Self> {
        let path = CString::new(path).ok()?;
        // SAFETY: the path is a C string, and names a library that the program loads anyway.
        let handle = NonNull::new(unsafe { libc::dlopen(path.as_ptr(), flags) });
        handle.map(Self).or_else(clear_error)
    }

    /// The program itself, with all that it has loaded for global use.
    pub fn program() -> Option<Self> {
        // SAFETY: a null path stands for the program.
        NonNull::new(unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) }).map(Self)
    }

    pub fn if_loaded(name: &[u8]) -> Option<Self> {
        Self::open_with(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    }

    /// Keeps a library loaded, even if the program closes it.
    pub fn pin(file: Option<PathBuf>) {
        if let Some(path) = file {
            Self::if_loaded(path.as_os_str().as_bytes());
        }
    }

    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle came from `dlopen` and is never closed.
        let address = unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) } as usize;
        (address != 0).then_some(address).or_else(clear_error)
    }
}

/// Keeps our failure from showing in the program's next `dlerror`.
fn clear_error<T>() -> Option<T> {
    // SAFETY: it takes no arguments, and the result is not used.
    unsafe { libc::dlerror() };
    None
}

/// The file that `address` was loaded from.
pub fn file_of(address: usize) -> Option<PathBuf> {
    // SAFETY: `dladdr` only compares the address, all zeroes is a valid `Dl_info`, and on success
    // the name is null or a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address as *const c_void, &mut info) != 0;
        (found && !info.dli_fname.is_null())
            .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

pub fn file_contains(file: &Path, text: &[u8]) -> bool {
    std::fs::read(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, text).is_some())
}

pub fn own_file() -> Option<PathBuf> {
    file_of(own_file as *const () as usize)
}

/// The files of the code on the stack that is not the probe's, the nearest first.
pub fn calling_files() -> impl Iterator<Item = PathBuf> {
    let mut frames = [std::ptr::null_mut(); 32];
    // SAFETY: the length is that of the array.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let (own, frames) = (own_file(), frames.into_iter().take(depth as usize));
    frames
        .filter_map(|frame| file_of(frame as usize))
        .filter(move |file| Some(file) != own.as_ref())
}

/// Replaces the word at `address`, also where the linker has made it read-only.
///
/// # Safety
/// `address` must be an aligned word that is safe to change while others read it.
pub unsafe fn overwrite(address: usize, value: usize, maps: &str) -> io::Result<()> {
    // SAFETY: the caller vouches for the word.
    while_writable(address, maps, || unsafe {
        AtomicUsize::from_ptr(address as *mut usize).store(value, Release)
    })
}

/// Runs `write` while the page of `address` can be written to.
pub fn while_writable(address: usize, maps: &str, write: impl FnOnce()) -> io::Result<()> {
    let permissions = maps.lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        rest.get(..3).filter(|_| range.contains(&address))
    });
    let permissions = permissions.ok_or(io::ErrorKind::NotFound)?;
    let before = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)]
        .iter()
        .filter(|(letter, _)| permissions.contains(*letter))
        .fold(0, |flags, (_, flag)| flags | flag);
    // SAFETY: the page is mapped, as `maps` shows, and keeps every right that it had.
    unsafe {
        let page = (address & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1)) as *mut c_void;
        if libc::mprotect(page, 1, before | libc::PROT_WRITE) != 0 {
            return Err(io::Error::last_os_error());
        }
        write();
        libc::mprotect(page, 1, before);
    }
    Ok(())
}

/// The text of `/proc/self/maps`.
pub fn mappings() -> String {
    String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default()).into()
}
