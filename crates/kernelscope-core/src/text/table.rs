//! A column of names and columns of figures.

use super::page::{Block, Grid, Page};

pub struct Table<'a, T> {
    rows: &'a [T],
    grid: Grid,
}

impl<'a, T> Table<'a, T> {
    /// A table of at most `limit` of `rows`.
    pub fn new(title: &str, rows: &'a [T], limit: usize, name: impl Fn(&T) -> String) -> Self {
        let (rows, hidden) = rows.split_at(limit.min(rows.len()));
        let names = rows.iter().map(name).collect();
        Self {
            rows,
            grid: Grid {
                title: title.into(),
                names,
                columns: Vec::new(),
                hidden: hidden.len(),
                footnote: None,
            },
        }
    }

    /// Adds a column. The earlier ones matter more. Its cells must be printable.
    pub fn column(mut self, heading: &str, cell: impl Fn(&T) -> String) -> Self {
        self.grid
            .columns
            .push([heading.into()].into_iter().chain(self.rows.iter().map(cell)).collect());
        self
    }

    /// Adds a column if any row calls for it.
    pub fn column_if(
        self,
        wanted: impl Fn(&T) -> bool,
        heading: &str,
        cell: impl Fn(&T) -> String,
    ) -> Self {
        if self.rows.iter().any(wanted) { self.column(heading, cell) } else { self }
    }

    /// Explains the asterisks in a column, if any row calls for it.
    pub fn footnote(
        mut self,
        wanted: impl Fn(&T) -> bool,
        heading: &'static str,
        note: &'static str,
    ) -> Self {
        self.grid.footnote = self.rows.iter().any(wanted).then_some((heading, note));
        self
    }

    pub fn write(self, page: &mut Page) {
        if !self.rows.is_empty() {
            page.blocks.push(Block::Table(self.grid));
        }
    }
}
