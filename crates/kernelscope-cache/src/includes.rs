//! Everything that a source includes, however deep.
//!
//! This is no preprocessor, and errs only towards too much. It follows every directive, also in
//! `#if 0`, and hashes every file that a directive could mean, so that the order in which a compiler
//! searches does not matter. What it cannot follow makes the source uncacheable.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use memchr::memmem;

const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 256 << 20;

/// These read the clock, or files in ways that are not followed here.
const UNREPEATABLE: &[&str] =
    &["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin", ".include", "__has_embed", "??=", "??/"];

#[derive(Clone, Debug, PartialEq)]
pub struct Include {
    name: PathBuf,
    is_quoted: bool,
    /// Only asked after, by `__has_include`.
    is_optional: bool,
}

/// The directives of one source.
#[derive(Clone)]
pub struct Includes(Result<Vec<Include>, String>);

impl Includes {
    pub fn of(source: &[u8]) -> Self {
        Self(scan(source))
    }

    /// A hash of what they lead to just now, which is empty if there are none. It is `None` if that
    /// cannot be established.
    pub fn hash(&self, options: &str) -> Option<Vec<u8>> {
        let roots = self.0.as_ref().ok()?;
        if roots.is_empty() {
            return Some(Vec::new());
        }
        let folders = crate::options::include_folders(&shlex::split(options)?).ok()?;
        Some(hash(roots, &Search { folders, has_system_folders: false }).ok()?.as_bytes().into())
    }
}

pub struct Search {
    pub folders: Vec<PathBuf>,
    /// The compiler has folders of its own, so a file that is in none of ours may still be found.
    pub has_system_folders: bool,
}

pub fn check_is_repeatable(text: &[u8]) -> Result<(), String> {
    let found = UNREPEATABLE.iter().find(|word| memmem::find(text, word.as_bytes()).is_some());
    found.map_or(Ok(()), |word| Err(format!("it uses {word}")))
}

/// Joins the lines that end in a backslash.
fn spliced(text: &[u8]) -> Vec<u8> {
    let mut joined = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = memchr::memchr(b'\\', rest) {
        joined.extend(&rest[..at]);
        let blanks = rest[at + 1..].iter().take_while(|c| b" \t\x0b\x0c".contains(c)).count();
        rest = match &rest[at + 1 + blanks..] {
            [b'\r', b'\n', next @ ..] | [b'\n' | b'\r', next @ ..] => next,
            _ => {
                joined.push(b'\\');
                &rest[at + 1..]
            }
        };
    }
    joined.extend(rest);
    joined
}

/// Skips what a directive may have between its words.
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b' ' | b'\t' | b'\x0b' | b'\x0c' | 0, rest @ ..] => rest,
            [b'/', b'*', rest @ ..] => {
                memmem::find(rest, b"*/").map_or(&[], |end| &rest[end + 2..])
            }
            _ => return text,
        };
    }
}

fn named(text: &[u8], is_optional: bool) -> Result<Include, String> {
    let line = || text.split(|c| b"\r\n".contains(c)).next().unwrap_or_default();
    let between = |close| {
        let name = &line()[1..];
        str::from_utf8(&name[..memchr::memchr(close, name)?]).ok()
    };
    let name = match text.first() {
        Some(b'"') => between(b'"'),
        Some(b'<') => between(b'>'),
        _ => None,
    };
    let name = name.ok_or_else(|| {
        let shown: String = String::from_utf8_lossy(line()).chars().take(60).collect();
        format!("an include is named by a macro: {shown}")
    })?;
    // Compilers read a backslash as a slash on one system and not on another.
    if name.contains('\\') {
        return Err(format!("an include has a backslash: {name}"));
    }
    Ok(Include { name: name.into(), is_quoted: text[0] == b'"', is_optional })
}

/// The directives of one file.
pub fn scan(text: &[u8]) -> Result<Vec<Include>, String> {
    let text = &spliced(text);
    check_is_repeatable(text)?;
    let mut includes = Vec::new();
    for at in memchr::memchr2_iter(b'#', b'%', text) {
        let Some(rest) = text[at..].strip_prefix(b"#").or(text[at..].strip_prefix(b"%:")) else {
            continue;
        };
        let rest = skip_blanks(rest);
        let word = rest.iter().take_while(|c| c.is_ascii_alphanumeric() || **c == b'_').count();
        if !matches!(&rest[..word], b"include" | b"include_next" | b"import" | b"embed") {
            continue;
        }
        // A directive has only blanks and comments before it. A comment may end on its line, and
        // the first line may begin with a byte order mark.
        let before =
            text[..at].iter().rposition(|c| !b" \t\x0b\x0c\0".contains(c)).map(|end| &text[..=end]);
        if !before.is_none_or(|before| {
            before.ends_with(b"*/") || matches!(before.last(), Some(b'\n' | b'\r' | 0x80..))
        }) {
            continue;
        }
        if &rest[..word] == b"include_next" {
            return Err("it uses #include_next".into());
        }
        includes.push(named(skip_blanks(&rest[word..]), false)?);
    }
    for at in memmem::find_iter(text, b"__has_include") {
        let rest = &text[at + "__has_include".len()..];
        if let [b'(', rest @ ..] = skip_blanks(rest.strip_prefix(b"_next").unwrap_or(rest)) {
            includes.push(named(skip_blanks(rest), true)?);
        }
    }
    Ok(includes)
}

/// A hash of all the files that `roots` could lead to, and of which of them are absent.
pub fn hash(roots: &[Include], search: &Search) -> Result<blake3::Hash, String> {
    let mut hasher = blake3::Hasher::new();
    let mut waiting: Vec<_> =
        roots.iter().map(|include| (include.clone(), PathBuf::new())).collect();
    let (mut seen, mut bytes) = (HashMap::new(), 0);
    while let Some((include, beside)) = waiting.pop() {
        let mut is_found = false;
        // Some compilers also search the current folder, and others do not.
        let implied = [(beside.as_path(), include.is_quoted), (Path::new(""), include.is_quoted)];
        for (folder, is_searched) in
            implied.into_iter().chain(search.folders.iter().map(|f| (f.as_path(), true)))
        {
            let path = folder.join(&include.name);
            let unreadable = |error: io::Error| {
                format!("an include cannot be read: {}: {error}", path.display())
            };
            let Some((identity, size)) = regular_file(&path).map_err(unreadable)? else {
                hasher.update(b"-");
                continue;
            };
            is_found |= is_searched || include.name.is_absolute();
            let fresh = seen.len() as u64;
            let number = *seen.entry(identity).or_insert(fresh);
            hasher.update(b"+").update(&number.to_le_bytes());
            if number < fresh {
                continue;
            }
            bytes += size;
            if seen.len() > MAX_FILES || bytes > MAX_BYTES {
                return Err("it includes more than 10,000 files or 256 MiB".into());
            }
            let text = fs::read(&path).map_err(unreadable)?;
            hasher.update(blake3::hash(&text).as_bytes());
            let folder = path.parent().unwrap_or(folder);
            waiting.extend(scan(&text)?.into_iter().map(|inner| (inner, folder.into())));
        }
        if !is_found && search.has_system_folders {
            let verb = if include.is_optional { "asks after" } else { "includes" };
            return Err(format!(
                "it {verb} a file that is in none of its include folders: {}",
                include.name.display()
            ));
        }
    }
    Ok(hasher.finalize())
}

/// Its size, and its name in its real folder: a file that is linked into two folders has other
/// neighbours in each.
fn regular_file(path: &Path) -> io::Result<Option<(PathBuf, u64)>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::metadata(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(error),
        Ok(found) if found.is_dir() => Ok(None),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(found) => {
            let folder = Path::new(".").join(path.parent().unwrap_or(path)).canonicalize()?;
            Ok(Some((folder.join(path.file_name().unwrap_or_default()), found.len())))
        }
    }
}
