//! The file that a profile goes to. It is only ever replaced whole, so it opens at any moment.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kernelscope_core::Profile;
use kernelscope_core::profile::{Run, has_signature};

pub struct Destination {
    /// `None` to save nothing.
    path: Option<PathBuf>,
    /// It was made only to claim its name.
    is_placeholder: bool,
}

impl Destination {
    /// The file that `-o` names, once it is known that it can be written.
    pub fn chosen(pattern: &Path, run: &Run) -> Result<Self> {
        if pattern == Path::new("/dev/null") {
            return Ok(Self { path: None, is_placeholder: false });
        }
        let path = expand(pattern, run)?;
        let real = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
        let checked = check_replaceable(&real).and_then(|()| Ok(just_begun(run).draft(&real)?));
        checked.map_err(|error| cannot_write(&path, error))?;
        // The collector closes the descriptors that such a name stands for.
        let is_descriptor = path.starts_with("/dev") || path.starts_with("/proc");
        Ok(Self { path: Some(if is_descriptor { real } else { path }), is_placeholder: false })
    }

    /// A new file in the current directory. Runs that start together get one each.
    pub fn named_after(program: &Path, run: &Run) -> Result<Self> {
        let stem = program.file_name().unwrap_or_default().to_string_lossy();
        let stem = stem.trim_start_matches(['.', '-']);
        let stem = &stem[..stem.floor_char_boundary(200)];
        let rank = run.rank.map(|rank| format!(".rank{rank}")).unwrap_or_default();
        let mut path = PathBuf::from(format!("{stem}{rank}.kscope"));
        let mut file = just_begun(run).draft(&path).map_err(|e| cannot_write(&path, e.into()))?;
        for number in 2.. {
            match file.persist_noclobber(&path) {
                Ok(_) => break,
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    file = taken.file
                }
                Err(failure) => return Err(cannot_write(&path, failure.error.into())),
            }
            path = format!("{stem}-{number}{rank}.kscope").into();
        }
        Ok(Self { path: Some(path), is_placeholder: true })
    }

    /// Saves a profile in the temporary folder, for when its own place has failed.
    pub fn rescue(profile: &Profile) -> Result<Self> {
        let file = tempfile::Builder::new().prefix("rescued-").suffix(".kscope").tempfile()?;
        profile.write(&file)?;
        let (_, path) = file.keep()?;
        Ok(Self { path: Some(path), is_placeholder: false })
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn save(&self, profile: &Profile) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        profile.save(path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Leaves nothing behind for a program that never started.
    pub fn abandon(self) {
        if let Some(placeholder) = self.path.filter(|_| self.is_placeholder) {
            let _ = fs::remove_file(placeholder);
        }
    }
}

fn cannot_write(path: &Path, cause: anyhow::Error) -> anyhow::Error {
    // The cause would also name the draft, which the user never asked for.
    let cause =
        cause.downcast_ref::<io::Error>().map_or(cause.to_string(), |e| e.kind().to_string());
    let cause = cause.replace("entity not found", "its folder does not exist");
    anyhow::anyhow!("cannot write {}: {cause}; choose another file with -o", path.display())
}

fn just_begun(run: &Run) -> Profile {
    Profile { runs: vec![run.clone()], ..Profile::default() }
}

fn check_replaceable(path: &Path) -> Result<()> {
    ensure!(!path.as_os_str().as_bytes().ends_with(b"/"), "it is a folder");
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    ensure!(!metadata.is_dir(), "it is a folder");
    ensure!(metadata.is_file(), "it is not a regular file");
    let file = File::options().read(true).append(true).open(path)?;
    ensure!(metadata.len() == 0 || has_signature(file), "it exists and is not a profile");
    Ok(())
}

fn expand(pattern: &Path, run: &Run) -> Result<PathBuf> {
    let mut expanded = Vec::new();
    let mut has_rank = false;
    let mut bytes = pattern.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            expanded.push(byte);
            continue;
        }
        let letter = bytes.next();
        has_rank |= letter == Some(&b'r');
        let value = match letter {
            Some(b'r') => run.rank.unwrap_or(0).to_string(),
            Some(b'p') => std::process::id().to_string(),
            Some(b'h') => run.host.clone(),
            Some(b'%') => "%".into(),
            _ => bail!(
                "cannot expand {}: after % write r, p or h, or % for itself",
                pattern.display()
            ),
        };
        expanded.extend(value.bytes());
    }
    let mut path = PathBuf::from(OsString::from_vec(expanded));
    if let Some(rank) = run.rank.filter(|_| !has_rank) {
        let extension = path.extension().map(OsString::from);
        path.set_extension(format!("rank{rank}"));
        extension.map(|extension| path.add_extension(extension));
    }
    Ok(path)
}
