//! A column of names and columns of figures, fitted to the page.

use unicode_width::UnicodeWidthStr;

use super::names::{printable, shorten_apart};
use super::page::{FAINT, HEADING, PLAIN, Page};
use super::units;

const GAP: usize = 2;
/// Columns of figures are given up, from the right, before names get shorter than this.
const NARROWEST_NAME: usize = 20;

pub struct Table<'a, T> {
    title: &'a str,
    rows: &'a [T],
    hidden: usize,
    names: Vec<String>,
    columns: Vec<Vec<String>>,
}

impl<'a, T> Table<'a, T> {
    /// A table of at most `limit` of `rows`.
    pub fn new(title: &'a str, rows: &'a [T], limit: usize, name: impl Fn(&T) -> String) -> Self {
        let (rows, hidden) = rows.split_at(limit.min(rows.len()));
        let names = rows.iter().map(|row| printable(&name(row))).collect();
        Self { title, rows, hidden: hidden.len(), names, columns: Vec::new() }
    }

    /// Adds a column. The earlier ones matter more.
    pub fn column(mut self, heading: &str, cell: impl Fn(&T) -> String) -> Self {
        self.columns.push([heading.into()].into_iter().chain(self.rows.iter().map(cell)).collect());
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

    /// Returns the headings of the columns that there was room for.
    pub fn write(self, page: &mut Page) -> Vec<String> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let widest = |cells: &[String]| cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        let mut widths: Vec<_> = self.columns.iter().map(|cells| GAP + widest(cells)).collect();
        let wanted = (GAP + widest(&self.names)).max(self.title.width());
        let room = |widths: &[usize]| page.layout.width.saturating_sub(widths.iter().sum());
        while room(&widths) < wanted.min(GAP + NARROWEST_NAME) {
            widths.pop();
        }
        let name_width = wanted.min(room(&widths));
        let names = shorten_apart(&self.names, name_width - GAP);
        let names = names.iter().map(|name| " ".repeat(GAP) + name);

        page.gap();
        for (line, name) in [self.title.to_owned()].into_iter().chain(names).enumerate() {
            let (name_style, cell_style) =
                if line == 0 { (HEADING, FAINT) } else { (PLAIN, PLAIN) };
            page.put(name_style, &name);
            page.put(PLAIN, &" ".repeat(name_width.saturating_sub(name.width())));
            for (cells, width) in self.columns.iter().zip(&widths) {
                page.put(cell_style, &format!("{:>width$}", cells[line]));
            }
            page.end_line();
        }
        if self.hidden > 0 {
            page.paragraph(FAINT, "  ", &format!("and {} more", units::count(self.hidden as u64)));
        }
        self.columns.into_iter().take(widths.len()).map(|mut cells| cells.swap_remove(0)).collect()
    }
}
