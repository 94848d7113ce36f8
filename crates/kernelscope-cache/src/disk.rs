//! The disk tier, which any number of processes share.
//!
//! ```text
//! kernels-v1/TYPE-FAMILY/PARTS-DIGEST   an entry; its modification time is its last use
//! kernels-v1/ledger                     the entries and bytes of each type, and the writers' lock
//! kernels-v1/incoming                   the entry being written
//! ```
//!
//! Reading takes no lock, since entries appear whole, by renaming. A writer empties the ledger
//! before it changes anything, so after a kill the next one counts again.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::directory::{check_private, create_private, private_file};
use crate::entry::Compiled;
use crate::key::{PARTS, Resolved};

/// A writer that has been stopped keeps its lock, so others give up once it shows no progress.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(2);
const PARTS_DIGITS: usize = 8 * PARTS.len();

pub struct Disk {
    root: PathBuf,
}

/// The number of entries, and their bytes, by kernel type.
pub type Ledger = BTreeMap<String, (u64, u64)>;

/// An entry's file.
pub struct Stored {
    pub kernel_type: String,
    pub bytes: u64,
    pub last_used: SystemTime,
    path: PathBuf,
}

pub enum Found {
    Entry(Compiled),
    Corrupt,
    Nothing,
}

pub fn is_kernel_type(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|c| c.is_ascii_hexdigit())
}

/// The parts in an entry's name, if it is one.
fn parts_of(name: &str) -> Option<[u32; PARTS.len()]> {
    let (parts, _) =
        name.split_once('-').filter(|(a, b)| is_hex(a, PARTS_DIGITS) && is_hex(b, 32))?;
    Some(std::array::from_fn(|part| u32::from_str_radix(&parts[8 * part..][..8], 16).unwrap_or(0)))
}

/// What a folder holds, without following links.
fn children(folder: &Path) -> impl Iterator<Item = (String, fs::DirEntry)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)))
}

fn read_private(path: &Path) -> io::Result<(File, Vec<u8>)> {
    let mut file = File::open(path)?;
    check_private(&file.metadata()?)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((file, bytes))
}

impl Stored {
    pub fn is_damaged(&self) -> bool {
        !read_private(&self.path).is_ok_and(|(_, bytes)| Compiled::decode(&bytes).is_some())
    }

    fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        // It goes only if this was its last entry.
        let _ = self.path.parent().map(fs::remove_dir);
        Ok(())
    }
}

impl Disk {
    /// Makes nothing yet. It fails if anyone else could write there.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let disk = Self { root: std::path::absolute(directory)?.join("kernels-v1") };
        disk.check()?;
        Ok(disk)
    }

    fn check(&self) -> io::Result<()> {
        self.root.ancestors().take(2).try_for_each(|folder| match fs::metadata(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            found => check_private(&found?),
        })
    }

    fn folder_of(&self, key: &Resolved) -> PathBuf {
        self.root.join(format!("{}-{:016x}", key.kernel_type, key.family))
    }

    fn path_of(&self, key: &Resolved) -> PathBuf {
        let parts: String = key.parts.iter().map(|part| format!("{part:08x}")).collect();
        self.folder_of(key).join(parts + "-" + &blake3::Hash::from(key.digest).to_hex()[..32])
    }

    pub(crate) fn read(&self, key: &Resolved) -> Found {
        let (file, bytes) = match read_private(&self.path_of(key)) {
            Ok(read) => read,
            Err(error) if error.kind() == io::ErrorKind::Other => return Found::Corrupt,
            Err(_) => return Found::Nothing,
        };
        match Compiled::decode(&bytes) {
            Some((digest, compiled)) if digest == key.digest => {
                // On a read-only disk nothing is evicted either.
                let _ = file.set_modified(SystemTime::now());
                Found::Entry(compiled)
            }
            _ => Found::Corrupt,
        }
    }

    pub(crate) fn has(&self, key: &Resolved) -> bool {
        self.path_of(key).exists()
    }

    /// The parts of the other keys of the same program.
    pub(crate) fn relatives(
        &self,
        key: &Resolved,
    ) -> impl Iterator<Item = [u32; PARTS.len()]> + use<> {
        children(&self.folder_of(key)).filter_map(|(name, _)| parts_of(&name))
    }

    /// Every entry, and nothing that merely lies among them.
    pub fn scan(&self) -> Vec<Stored> {
        let mut all = Vec::new();
        for (name, folder) in children(&self.root) {
            let kernel_type = name
                .split_once('-')
                .filter(|(kind, family)| is_kernel_type(kind) && is_hex(family, 16));
            let Some((kernel_type, _)) =
                kernel_type.filter(|_| folder.file_type().is_ok_and(|t| t.is_dir()))
            else {
                continue;
            };
            all.extend(children(&folder.path()).filter_map(|(name, entry)| {
                let found =
                    parts_of(&name).and_then(|_| entry.metadata().ok()).filter(|m| m.is_file())?;
                let (kernel_type, last_used) = (kernel_type.into(), found.modified().ok()?);
                Some(Stored { kernel_type, bytes: found.len(), last_used, path: entry.path() })
            }));
        }
        all
    }

    /// The totals as the last writer left them, which is far quicker than counting. `None` while
    /// one is at work. A ledger that a writer left spoiled is counted again and mended.
    pub(crate) fn ledger(&self) -> Option<Ledger> {
        let Ok(file) = File::open(self.root.join("ledger")) else {
            return Some(count(&self.scan()));
        };
        parse_ledger(&io::read_to_string(&file).unwrap_or_default()).or_else(|| {
            file.try_lock().and_then(|()| file.unlock().map_err(TryLockError::Error)).ok()?;
            Some(
                self.exclusively(|ledger| Ok(ledger.clone()))
                    .unwrap_or_else(|_| count(&self.scan())),
            )
        })
    }

    /// Runs `change` on the ledger while no other writer runs.
    fn exclusively<R>(&self, change: impl FnOnce(&mut Ledger) -> io::Result<R>) -> io::Result<R> {
        create_private(&self.root)?;
        self.check()?;
        let mut file = private_file().read(true).open(self.root.join("ledger"))?;
        wait_for_lock(&file)?;
        let text = io::read_to_string(&file).unwrap_or_default();
        let mut ledger = parse_ledger(&text).unwrap_or_else(|| count(&self.scan()));
        // Spoiling its first byte is quicker than truncating it, which makes ext4 flush.
        file.rewind().and_then(|()| file.write_all(b"!"))?;
        let outcome = change(&mut ledger);
        let _ = fs::remove_file(self.root.join("incoming"));
        let result = outcome?;
        let text = print_ledger(&ledger);
        file.rewind().and_then(|()| file.write_all(text.as_bytes()))?;
        file.set_len(text.len() as u64).map(|()| result)
    }

    /// Stores an entry, and evicts the least recently used if all are then over `limit`. `in_use`
    /// gives keys that have been used without the disk's knowing, the latest last. Returns whether
    /// the entry was kept, and the types of those evicted.
    pub(crate) fn write(
        &self,
        key: &Resolved,
        compiled: &Compiled,
        limit: u64,
        in_use: impl FnOnce() -> Vec<Resolved>,
    ) -> io::Result<(bool, Vec<String>)> {
        let (bytes, path) = (compiled.encode(&key.digest), self.path_of(key));
        if bytes.len() as u64 > limit {
            return Ok((false, Vec::new()));
        }
        self.exclusively(|ledger| {
            let replaced = fs::metadata(&path).ok().map(|old| old.len());
            let mut evicted = Vec::new();
            let total = ledger
                .values()
                .map(|(_, bytes)| bytes)
                .sum::<u64>()
                .saturating_sub(replaced.unwrap_or(0));
            if total + bytes.len() as u64 > limit {
                for key in in_use() {
                    let _ = File::open(self.path_of(&key))
                        .and_then(|f| f.set_modified(SystemTime::now()));
                }
                // A little further than is needed, so that not every write has to count.
                let room = (limit - limit / 16).saturating_sub(bytes.len() as u64);
                evicted = self.shrink(ledger, room, |entry| entry.path == path)?;
                evicted.retain(|entry| entry.path != path);
            }
            let replaces = path.exists();
            let incoming = self.root.join("incoming");
            let mut file = private_file().truncate(true).open(&incoming)?;
            file.write_all(&bytes).and_then(|()| file.set_modified(SystemTime::now()))?;
            create_private(&self.folder_of(key))?;
            fs::rename(incoming, &path)?;
            if replaces && replaced != Some(bytes.len() as u64) {
                // It may have been cut short since it was counted.
                *ledger = count(&self.scan());
            } else if !replaces {
                let (entries, total) = ledger.entry(key.kernel_type.into()).or_default();
                (*entries, *total) = (*entries + 1, *total + bytes.len() as u64);
            }
            Ok((true, evicted.into_iter().map(|entry| entry.kernel_type).collect()))
        })
    }

    /// Removes the entries that are `unwanted`, and then the least recently used until the rest
    /// fit in `limit`. Returns those removed.
    pub fn prune(&self, limit: u64, unwanted: impl Fn(&Stored) -> bool) -> io::Result<Vec<Stored>> {
        if !self.root.exists() {
            return Ok(Vec::new());
        }
        self.exclusively(|ledger| self.shrink(ledger, limit, unwanted))
    }

    fn shrink(
        &self,
        ledger: &mut Ledger,
        limit: u64,
        unwanted: impl Fn(&Stored) -> bool,
    ) -> io::Result<Vec<Stored>> {
        let (mut removed, mut kept): (Vec<_>, Vec<_>) = self.scan().into_iter().partition(unwanted);
        kept.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        let mut total = 0;
        let fitting = kept.iter().take_while(|entry| {
            total += entry.bytes;
            total <= limit
        });
        removed.extend(kept.split_off(fitting.count()));
        removed.iter().try_for_each(Stored::remove)?;
        *ledger = count(&kept);
        Ok(removed)
    }
}

fn wait_for_lock(file: &File) -> io::Result<()> {
    let changed = || file.metadata().and_then(|found| found.modified()).ok();
    let mut progress = (changed(), Instant::now());
    while progress.1.elapsed() < LONGEST_LOCK_WAIT {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            locked => return Ok(locked?),
        }
        if progress.0 != changed() {
            progress = (changed(), Instant::now());
        }
    }
    Err(io::Error::new(
        io::ErrorKind::TimedOut,
        "another process holds its lock and does not go on",
    ))
}

pub fn count(entries: &[Stored]) -> Ledger {
    let mut ledger = Ledger::new();
    for entry in entries {
        let (entries, bytes) = ledger.entry(entry.kernel_type.clone()).or_default();
        (*entries, *bytes) = (*entries + 1, *bytes + entry.bytes);
    }
    ledger
}

/// Behind a checksum, because it is read without the lock.
fn print_ledger(ledger: &Ledger) -> String {
    let lines: String = ledger
        .iter()
        .map(|(kind, (entries, bytes))| format!("{kind} {entries} {bytes}\n"))
        .collect();
    format!("{}\n{lines}", blake3::hash(lines.as_bytes()))
}

fn parse_ledger(text: &str) -> Option<Ledger> {
    let (checksum, lines) = text.split_once('\n')?;
    (blake3::hash(lines.as_bytes()).to_hex().as_str() == checksum).then_some(())?;
    let row = |line: &str| {
        let (kind, (entries, bytes)) =
            line.split_once(' ').and_then(|(k, rest)| Some((k, rest.split_once(' ')?)))?;
        Some((kind.into(), (entries.parse().ok()?, bytes.parse().ok()?)))
    };
    lines.lines().map(row).collect()
}
