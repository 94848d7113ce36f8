//! A page as lines of text, fitted to the terminal and perhaps in colour.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::Layout;
use super::names::{elide, head, printable, shorten_apart};
use super::page::{Block, Grid, Page, Tone};
use super::units::count;

const BAR: Style = AnsiColor::Cyan.on_default();
const LONGEST_BAR: usize = 40;
const GAP: usize = 2;
/// Columns of figures are given up, from the right, before names get shorter than this.
const NARROWEST_NAME: usize = 20;

struct Screen {
    width: usize,
    colour: bool,
    text: String,
}

impl From<Tone> for Style {
    fn from(tone: Tone) -> Self {
        match tone {
            Tone::Plain => Self::new(),
            Tone::Heading => Self::new().bold(),
            Tone::Faint => Self::new().dimmed(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
        }
    }
}

impl Page {
    pub fn text(&self, layout: Layout) -> String {
        let mut screen =
            Screen { width: layout.width.max(30), colour: layout.colour, text: String::new() };
        for block in &self.blocks {
            match block {
                Block::Gap => screen.gap(),
                Block::Title { text } => {
                    screen.put(Tone::Heading, &elide(&printable(text), screen.width));
                    screen.end_line();
                }
                Block::Paragraph { tone, lead, text } => screen.paragraph(*tone, lead, text),
                Block::Bar { label, duration, percent, share } => {
                    screen.bar(
                        &format!("  {label:<10} {duration:>8} {percent:>6}  "),
                        share.unwrap_or(0.0),
                    );
                }
                Block::Table(grid) => screen.table(grid),
            }
        }
        screen.text
    }
}

impl Screen {
    /// Adds text that is known to be printable.
    fn put(&mut self, style: impl Into<Style>, text: &str) {
        let style = if self.colour { style.into() } else { Style::new() };
        let _ = write!(self.text, "{style}{text}{style:#}");
    }

    fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.end_line();
        }
    }

    /// Wraps `text` behind `lead`, with later lines indented as far as that.
    fn paragraph(&mut self, tone: Tone, lead: &str, text: &str) {
        let text = printable(text);
        let (mut rest, mut lead) = (text.as_str(), lead.to_owned());
        while !rest.is_empty() {
            let mut line = head(rest, self.width - lead.width());
            if line.len() < rest.len() && !rest[line.len()..].starts_with(' ') {
                line = line.rsplit_once(' ').map_or(line, |(words, _)| words);
            }
            self.put(tone, &format!("{lead}{line}"));
            self.end_line();
            rest = rest[line.len()..].trim_start_matches(' ');
            lead = " ".repeat(lead.width());
        }
    }

    fn bar(&mut self, figures: &str, share: f64) {
        let room = self.width.saturating_sub(figures.chars().count()).min(LONGEST_BAR);
        let length = (share.min(1.0) * room as f64).round() as usize;
        self.put(Tone::Plain, figures);
        if length > 0 {
            self.put(BAR, &"█".repeat(length));
        }
        self.end_line();
    }

    fn table(&mut self, grid: &Grid) {
        let names: Vec<_> = grid.names.iter().map(|name| printable(name)).collect();
        let widest = |cells: &[String]| cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        let mut widths: Vec<_> = grid.columns.iter().map(|cells| GAP + widest(cells)).collect();
        let wanted = (GAP + widest(&names)).max(grid.title.width());
        let room = |widths: &[usize]| self.width.saturating_sub(widths.iter().sum());
        while room(&widths) < wanted.min(GAP + NARROWEST_NAME) {
            widths.pop();
        }
        let name_width = wanted.min(room(&widths));
        let names = shorten_apart(&names, name_width - GAP);
        let names = names.iter().map(|name| " ".repeat(GAP) + name);

        self.gap();
        for (line, name) in [grid.title.clone()].into_iter().chain(names).enumerate() {
            let (name_tone, cell_tone) =
                if line == 0 { (Tone::Heading, Tone::Faint) } else { (Tone::Plain, Tone::Plain) };
            self.put(name_tone, &name);
            self.put(Tone::Plain, &" ".repeat(name_width.saturating_sub(name.width())));
            for (cells, width) in grid.columns.iter().zip(&widths) {
                self.put(cell_tone, &format!("{:>width$}", cells[line]));
            }
            self.end_line();
        }
        if grid.hidden > 0 {
            self.paragraph(Tone::Faint, "  ", &format!("and {} more", count(grid.hidden as u64)));
        }
        if let Some((heading, note)) = grid.footnote
            && grid.columns[..widths.len()].iter().any(|cells| cells[0] == heading)
        {
            self.paragraph(Tone::Faint, "  * ", note);
        }
    }
}
