//! `kernelscope cache`: looks after the kernel cache on disk.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use kernelscope_cache::{Disk, Settings, Stored, default_directory};
use kernelscope_core::text::units::{bytes, counted};

use super::print;

/// Show or shrink the kernel cache
///
/// It lives in KERNELSCOPE_CACHE_DIR, or in the user's cache directory. Only kernelscope's own
/// entries are ever deleted.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where the cache is, and what it holds
    Stats,
    /// Delete damaged entries, and the least recently used until the rest fit
    Prune {
        /// The size to fit in, such as 200MiB
        #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Settings::DISK_LIMIT))]
        to: ByteSize,
        /// Also delete the entries that have not been used for this long, such as 30d
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        unused_for: Option<Duration>,
    },
    /// Delete every entry
    Clear,
}

fn amount<'a>(entries: impl IntoIterator<Item = &'a Stored>) -> String {
    let (count, size) =
        entries.into_iter().fold((0, 0), |(count, size), entry| (count + 1, size + entry.bytes));
    format!("{}, {}", counted(count, "entry"), bytes(size))
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let directory =
        default_directory().context("there is no home folder; set KERNELSCOPE_CACHE_DIR")?;
    let failed = || format!("cannot use the cache in {}", directory.display());
    let disk = Disk::open(&directory).with_context(failed)?;
    let removed = match arguments.action {
        Action::Stats => None,
        Action::Clear => Some(disk.prune(0, |_| true)),
        Action::Prune { to, unused_for } => {
            let since = unused_for.and_then(|time| SystemTime::now().checked_sub(time));
            Some(disk.prune(to.0, |entry| {
                since.is_some_and(|since| entry.last_used < since) || entry.is_damaged()
            }))
        }
    };
    if let Some(removed) = removed.transpose().with_context(failed)? {
        print(&format!("Deleted {}.\n", amount(&removed)))?;
    }
    let (entries, mut by_type) = (disk.scan(), BTreeMap::<_, Vec<_>>::new());
    entries.iter().for_each(|entry| by_type.entry(&entry.kernel_type).or_default().push(entry));
    print(&format!("{} holds {}.\n", directory.display(), amount(&entries)))?;
    by_type
        .into_iter()
        .try_for_each(|(kind, entries)| print(&format!("  {kind}: {}\n", amount(entries))))?;
    Ok(0)
}
