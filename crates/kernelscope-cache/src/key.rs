//! All that decides a binary.

use std::ffi::OsString;
use std::sync::Arc;

use kernelscope_wire::totals::MissReason;

use crate::includes::{self, Include, Search};
use crate::options;

pub type Digest = [u8; 32];

/// The parts of a key, each known by the reason that its change gives.
pub const PARTS: [MissReason; 6] = [
    MissReason::Source,
    MissReason::Includes,
    MissReason::Options,
    MissReason::Device,
    MissReason::Compiler,
    MissReason::Environment,
];

/// A key, prepared once so that a look-up need not hash the source again.
///
/// Included files are read again at every look-up, so a key stays right when they are edited. The
/// environment is read when the key is built.
#[derive(Clone)]
pub struct CacheKey {
    pub(crate) kernel_type: &'static str,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Fixed(Resolved),
    WithIncludes(Resolved, Arc<(Vec<Include>, Search)>),
    Uncacheable(String),
}

/// A key as of one moment.
#[derive(Clone, Copy, PartialEq)]
pub struct Resolved {
    pub kernel_type: &'static str,
    /// The keys of one program share it, which lets a miss say what has changed.
    pub family: u64,
    /// Enough of each part's hash to tell which differ.
    pub parts: [u32; PARTS.len()],
    pub digest: Digest,
}

/// Gathers the parts of a [`CacheKey`]. Each method may be called several times.
#[must_use]
pub struct KeyBuilder {
    kernel_type: &'static str,
    name: Option<blake3::Hash>,
    parts: [blake3::Hasher; PARTS.len()],
    includes: Result<Vec<Include>, String>,
    options: Vec<String>,
    has_system_folders: bool,
}

impl CacheKey {
    /// Begins the key of a C-like source. `kernel_type` is its row in the statistics, such as
    /// `opencl` or `cuda`: up to 32 letters, digits and underscores.
    pub fn builder(kernel_type: &'static str, source: impl AsRef<[u8]>) -> KeyBuilder {
        let builder = KeyBuilder {
            kernel_type,
            name: None,
            parts: Default::default(),
            includes: includes::scan(source.as_ref()),
            options: Vec::new(),
            has_system_folders: true,
        };
        builder.add(MissReason::Source, source.as_ref())
    }

    /// Why what decides the binary cannot be established just now, so that it is compiled every
    /// time and never kept.
    pub fn why_uncacheable(&self) -> Option<String> {
        self.resolve().err()
    }

    #[inline]
    pub(crate) fn resolve(&self) -> Result<Resolved, String> {
        match &self.content {
            Content::Fixed(resolved) => Ok(*resolved),
            Content::Uncacheable(reason) => Err(reason.clone()),
            Content::WithIncludes(without, files) => {
                let files = includes::hash(&files.0, &files.1)?;
                let mut resolved = *without;
                resolved.parts[1] = short(&files) as u32;
                resolved.digest = blake3::keyed_hash(&without.digest, files.as_bytes()).into();
                Ok(resolved)
            }
        }
    }
}

pub(crate) type Variable = (OsString, OsString);

pub(crate) fn variables(wanted: impl Fn(&str) -> bool) -> Vec<Variable> {
    let variables = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&wanted));
    let mut variables: Vec<_> = variables.collect();
    variables.sort();
    variables
}

fn short(hash: &blake3::Hash) -> u64 {
    hash.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

impl KeyBuilder {
    /// Each piece goes in behind its length, so that no two lists hash alike.
    fn add(mut self, part: MissReason, piece: &[u8]) -> Self {
        if let Some(index) = PARTS.iter().position(|known| *known == part) {
            self.parts[index].update(&(piece.len() as u64).to_le_bytes()).update(piece);
        }
        self
    }

    /// Names the program, so that a miss after an edit is put down to its source and is not new.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(blake3::hash(name.as_bytes())), ..self }
    }

    /// The compiler's options, as one line. Included files are looked for in its `-I` folders.
    pub fn options(mut self, line: &str) -> Self {
        // Drivers differ from a shell, and from each other, in how they read these.
        let is_odd = |word: &str| {
            word.starts_with('#') || (line.contains("-I") && word.contains(['\\', '\'']))
        };
        match shlex::split(line).filter(|_| !line.split_whitespace().any(is_odd)) {
            Some(words) => self.options.extend(words),
            None => return self.uncacheable("its options cannot be split into words for certain"),
        }
        self.add(MissReason::Options, line.as_bytes())
    }

    /// One option, for a compiler that takes them as a list.
    pub fn option(mut self, option: &str) -> Self {
        self.options.push(option.into());
        self.add(MissReason::Options, option.as_bytes())
    }

    /// Something that identifies the device.
    pub fn device(self, description: impl AsRef<[u8]>) -> Self {
        self.add(MissReason::Device, description.as_ref())
    }

    /// The version of the driver or of the compiler.
    pub fn compiler(self, version: impl AsRef<[u8]>) -> Self {
        self.add(MissReason::Compiler, version.as_ref())
    }

    /// The environment variables whose names are `wanted`. Only a hash of them is kept.
    pub fn environment(self, wanted: impl Fn(&str) -> bool) -> Self {
        self.variables(&variables(wanted))
    }

    pub(crate) fn variables(self, variables: &[Variable]) -> Self {
        let texts = variables.iter().flat_map(|(name, value)| [name, value]);
        let add =
            |key: Self, text: &OsString| key.add(MissReason::Environment, text.as_encoded_bytes());
        texts.fold(self, add).add(MissReason::Environment, b"=")
    }

    /// Says that the compiler finds files only beside their includers and in the `-I` folders. A
    /// file that is in none of them then counts as absent, and does not make the key uncacheable.
    pub fn without_system_includes(self) -> Self {
        Self { has_system_folders: false, ..self }
    }

    /// Says that something which decides the binary cannot be established.
    pub fn uncacheable(self, reason: &str) -> Self {
        Self { includes: Err(reason.into()), ..self }
    }

    /// The key.
    pub fn build(self) -> CacheKey {
        let kernel_type = self.kernel_type;
        CacheKey { kernel_type, content: self.content().unwrap_or_else(Content::Uncacheable) }
    }

    fn content(self) -> Result<Content, String> {
        let kernel_type = self.kernel_type;
        if !crate::disk::is_kernel_type(kernel_type) {
            return Err(format!(
                "the kernel type {kernel_type:?} is not 1 to 32 letters, digits and underscores"
            ));
        }
        let (includes, folders) = (self.includes?, options::include_folders(&self.options)?);
        let hashes = self.parts.map(|part| part.finalize());
        let mut whole = blake3::Hasher::new();
        hashes.iter().for_each(|part| _ = whole.update(part.as_bytes()));
        let resolved = Resolved {
            kernel_type,
            family: short(&self.name.unwrap_or(hashes[0])),
            parts: hashes.each_ref().map(|part| short(part) as u32),
            digest: whole.update(kernel_type.as_bytes()).finalize().into(),
        };
        let search = Search { folders, has_system_folders: self.has_system_folders };
        Ok(match includes.is_empty() {
            true => Content::Fixed(resolved),
            false => Content::WithIncludes(resolved, Arc::new((includes, search))),
        })
    }
}

impl Resolved {
    /// The first part that differs from the most similar of `others`.
    pub fn change_from(&self, others: impl IntoIterator<Item = [u32; PARTS.len()]>) -> MissReason {
        let differences = |other: [u32; PARTS.len()]| -> Vec<_> {
            (0..PARTS.len()).filter(|part| other[*part] != self.parts[*part]).collect()
        };
        let closest =
            others.into_iter().map(differences).min_by_key(|parts| (parts.len(), parts.clone()));
        closest.and_then(|parts| parts.first().map(|part| PARTS[*part])).unwrap_or(MissReason::New)
    }
}

impl std::fmt::Debug for CacheKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("CacheKey").field("kernel_type", &self.kernel_type).finish_non_exhaustive()
    }
}
