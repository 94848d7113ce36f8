//! What is cached, and its form on disk: a signature, a BLAKE3 checksum of all that follows, the
//! key's digest, the compile time, and then named sections, each text or blob behind its length.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::key::Digest;

const SIGNATURE: &[u8; 8] = b"\x89KSCENT1";
const BINARY: &str = "binary";
const LOG: &str = "log";

/// A compiler's output. Cloning it copies nothing.
#[derive(Clone, Debug, Default)]
pub struct Compiled {
    sections: Arc<BTreeMap<String, Vec<u8>>>,
    pub(crate) compile_ns: u64,
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        self.sections == other.sections
    }
}

impl Compiled {
    /// A binary with an empty log.
    pub fn new(binary: impl Into<Vec<u8>>) -> Self {
        Self::default().with_section(BINARY, binary)
    }

    /// Keeps the compiler's messages, so that a hit has them too.
    pub fn with_log(self, log: impl Into<String>) -> Self {
        self.with_section(LOG, log.into())
    }

    /// Keeps anything else under a name.
    pub fn with_section(mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Arc::make_mut(&mut self.sections).insert(name.into(), bytes.into());
        self
    }

    /// What [`Self::new`] was given.
    pub fn binary(&self) -> &[u8] {
        self.section(BINARY).unwrap_or_default()
    }

    /// What [`Self::with_log`] was given.
    pub fn log(&self) -> &str {
        self.section(LOG).and_then(|log| str::from_utf8(log).ok()).unwrap_or_default()
    }

    /// What [`Self::with_section`] was given.
    pub fn section(&self, name: &str) -> Option<&[u8]> {
        self.sections.get(name).map(Vec::as_slice)
    }

    pub(crate) fn with_compile_ns(self, compile_ns: u64) -> Self {
        Self { compile_ns, ..self }
    }

    /// What it counts for in the memory tier. Never 0, or the limit would not bound their number.
    pub(crate) fn bytes(&self) -> u64 {
        let size = |(name, bytes): (&String, &Vec<u8>)| match name.as_str() {
            BINARY | LOG => bytes.len(),
            _ => name.len() + bytes.len(),
        };
        self.sections.iter().map(size).sum::<usize>().max(1) as u64
    }

    #[doc(hidden)]
    pub fn encode(&self, digest: &Digest) -> Vec<u8> {
        let mut file = [&SIGNATURE[..], &[0; 32], digest, &self.compile_ns.to_le_bytes()].concat();
        for piece in self.sections.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]) {
            file.extend((piece.len() as u64).to_le_bytes());
            file.extend(piece);
        }
        let checksum = blake3::hash(&file[40..]);
        file[8..40].copy_from_slice(checksum.as_bytes());
        file
    }

    /// `None` unless the file is whole.
    #[doc(hidden)]
    pub fn decode(file: &[u8]) -> Option<(Digest, Self)> {
        let (checksum, rest) = file.strip_prefix(SIGNATURE)?.split_first_chunk::<32>()?;
        (blake3::hash(rest) == *checksum).then_some(())?;
        let (digest, rest) = rest.split_first_chunk()?;
        let (compile_ns, mut rest) = rest.split_first_chunk()?;
        let mut sections = BTreeMap::new();
        while !rest.is_empty() {
            let name = str::from_utf8(next_piece(&mut rest)?).ok()?;
            sections.insert(name.into(), next_piece(&mut rest)?.to_vec());
        }
        Some((
            *digest,
            Self { sections: sections.into(), compile_ns: u64::from_le_bytes(*compile_ns) },
        ))
    }
}

fn next_piece<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    rest.split_off(..usize::try_from(length).ok()?)
}

impl From<Vec<u8>> for Compiled {
    fn from(binary: Vec<u8>) -> Self {
        Self::new(binary)
    }
}
