//! The profile file: an 8-byte signature, the format version as 4 little-endian bytes, and then
//! a gzip stream, whose checksum covers a [`Profile`] in MessagePack with named fields.

use std::fs;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use super::Profile;

pub const FORMAT_VERSION: u32 = 1;
/// The high bit and the line feed show up a copy that was treated as text.
const SIGNATURE: &[u8; 8] = b"\x89KSCOPE\n";
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// A copy may have been padded to a block, or given a line feed.
const LONGEST_PADDING: u64 = 1 << 16;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty; record it again with `kernelscope run`")]
    Empty,
    #[error(
        "it is not a kernelscope profile, or was changed by being copied as text; \
         pass the .kscope file that `kernelscope run` wrote"
    )]
    Foreign,
    #[error(
        "it has format version {0}, and this kernelscope reads up to {FORMAT_VERSION}; \
         upgrade kernelscope"
    )]
    Newer(u32),
    #[error("it is damaged or cut short ({0}); copy it again, or record it again")]
    Damaged(String),
    #[error("it unpacks to more than the limit of 1 GiB; record it again")]
    TooLarge,
    #[error("it holds several profiles, one after another; pass each as a file of its own")]
    Joined,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Whether `file` begins as a profile of any version does.
pub fn has_signature(mut file: impl Read) -> bool {
    let mut start = [0; SIGNATURE.len()];
    file.read_exact(&mut start).is_ok() && start == *SIGNATURE
}

impl Profile {
    /// Writes the profile beside `path`, ready to take its place.
    pub fn draft(&self, path: &Path) -> io::Result<NamedTempFile> {
        // Made by hand, for the permissions of any other new file.
        let folder = path.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new()
            .prefix(".kernelscope-")
            .make_in(folder, |at| fs::File::create_new(at))?;
        self.write(file.as_file())?;
        Ok(file)
    }

    /// Replaces the file whole, so that it opens at any moment. A symbolic link stays one.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let real = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        if real.exists() && !real.is_file() {
            return self.write(fs::File::create(real)?);
        }
        Ok(self.draft(&real)?.persist(&real).map(drop)?)
    }

    pub fn write(&self, mut file: impl Write) -> io::Result<()> {
        file.write_all(SIGNATURE)?;
        file.write_all(&FORMAT_VERSION.to_le_bytes())?;
        let mut packed =
            BufWriter::with_capacity(1 << 16, GzEncoder::new(file, Compression::fast()));
        // Its error comes last, because it hides the file's own, which the flush repeats.
        let encoded = rmp_serde::encode::write_named(&mut packed, self);
        packed.into_inner()?.finish()?.flush()?;
        encoded.map_err(io::Error::other)
    }

    pub fn read(mut file: impl Read) -> Result<Self, ReadError> {
        let mut header = Vec::new();
        file.by_ref().take(12).read_to_end(&mut header)?;
        if header.is_empty() {
            return Err(ReadError::Empty);
        }
        let version = header.strip_prefix(SIGNATURE).ok_or(ReadError::Foreign)?;
        match version.try_into().map(u32::from_le_bytes) {
            Ok(FORMAT_VERSION) => {}
            Ok(0) | Err(_) => return Err(ReadError::Damaged("no format version".into())),
            Ok(newer) => return Err(ReadError::Newer(newer)),
        }
        let mut unpacked = Vec::new();
        let mut file = BufReader::new(file);
        let read =
            GzDecoder::new(&mut file).take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut unpacked);
        if read.map_err(damaged)? as u64 > MAX_UNPACKED_BYTES {
            return Err(ReadError::TooLarge);
        }
        let mut rest = Vec::new();
        file.take(LONGEST_PADDING).read_to_end(&mut rest)?;
        if rest.windows(SIGNATURE.len()).any(|start| start == SIGNATURE) {
            return Err(ReadError::Joined);
        }
        rmp_serde::from_slice(&unpacked).map_err(damaged)
    }
}

fn damaged(cause: impl ToString) -> ReadError {
    ReadError::Damaged(cause.to_string())
}
