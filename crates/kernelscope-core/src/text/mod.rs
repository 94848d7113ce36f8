//! A report for a person to read.

mod detail;
mod findings;
mod names;
mod page;
mod remedies;
mod summary;
mod table;
mod terminal;
mod tree;
pub mod units;
mod warnings;

pub use detail::{details, kernel_detail};
pub use names::{elide, printable};
pub use page::{Block, Grid, Page, Tone};
pub use summary::{Section, summary};
pub use table::Table;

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
