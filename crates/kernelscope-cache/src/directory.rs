//! Where the cache lives, and who may write there. Its entries are code that will run.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

/// `KERNELSCOPE_CACHE_DIR`, or `kernelscope` in the user's cache directory.
pub fn default_directory() -> Option<PathBuf> {
    let chosen = std::env::var_os("KERNELSCOPE_CACHE_DIR").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("kernelscope")))
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

pub fn private_file() -> fs::OpenOptions {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).clone()
}

#[cfg(unix)]
pub fn check_private(found: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if found.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it (`chmod go-w` mends that)"));
    }
    Ok(())
}

/// Elsewhere the user's cache directory is private by its inherited access list.
#[cfg(not(unix))]
pub fn check_private(_: &Metadata) -> io::Result<()> {
    Ok(())
}
