//! A report as text for a person to read.

mod detail;
mod findings;
mod names;
mod page;
mod remedies;
mod summary;
mod table;
mod tree;
pub mod units;
mod warnings;

pub use detail::kernel_detail;
pub(crate) use names::elide;
pub use names::printable;
pub use summary::summary;

/// How the text is to be fitted.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// In terminal columns.
    pub width: usize,
    pub colour: bool,
    /// The most kernels to list. The other tables are at most as long.
    pub rows: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self { width: 100, colour: false, rows: 10 }
    }
}
