//! Carries events from any number of processes to one collector, without ever making them wait.
//!
//! The collector owns a private directory, named by [`SESSION_VARIABLE`], with a socket and a
//! bell in it. A process makes an anonymous shared [segment](segment), hands it over through the
//! socket and closes every descriptor again. What it has written stays readable after it dies.

mod bell;
#[cfg_attr(loom, path = "modelled_mapping.rs")]
mod mapping;
mod receiver;
mod segment;
mod sender;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

pub use bell::Bell;
pub use receiver::{Arrival, Listener, Losses, Receiver, SharedTotals};
pub use sender::{Sender, Stream};

/// The environment variable that holds the collector's directory.
pub const SESSION_VARIABLE: &str = "KERNELSCOPE_SESSION";

/// The longest text, in bytes, that is sure to fit in an event.
pub const MAX_TEXT_BYTES: usize = 8192;

const SOCKET: &str = "socket";

/// A socket's path may have only 107 bytes, so it is reached through its open directory.
pub fn socket_in<R>(
    directory: &Path,
    name: &str,
    reach: impl FnOnce(&str) -> io::Result<R>,
) -> io::Result<R> {
    let directory = File::open(directory)?;
    reach(&format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()))
}

/// The one byte that comes with a descriptor says what it holds.
const EVENTS: u8 = 0;
const TOTALS: u8 = 1;
