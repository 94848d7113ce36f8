//! Lines of text, wrapped to the terminal and perhaps in colour.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::Layout;
use super::names::{head, printable};

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAR: Style = AnsiColor::Cyan.on_default();
pub const PLAIN: Style = Style::new();

pub struct Page {
    pub layout: Layout,
    pub text: String,
}

impl Page {
    pub fn new(layout: Layout) -> Self {
        Self { layout: Layout { width: layout.width.max(30), ..layout }, text: String::new() }
    }

    /// Adds text that is known to be printable.
    pub fn put(&mut self, style: Style, text: &str) {
        let style = if self.layout.colour { style } else { PLAIN };
        self.text += &format!("{style}{text}{style:#}");
    }

    pub fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.end_line();
        }
    }

    /// Wraps `text` behind `lead`, with later lines indented as far as that.
    pub fn paragraph(&mut self, style: Style, lead: &str, text: &str) {
        let text = printable(text);
        let (mut rest, mut lead) = (text.as_str(), lead.to_owned());
        while !rest.is_empty() {
            let mut line = head(rest, self.layout.width - lead.width());
            if line.len() < rest.len() && !rest[line.len()..].starts_with(' ') {
                line = line.rsplit_once(' ').map_or(line, |(words, _)| words);
            }
            self.put(style, &format!("{lead}{line}"));
            self.end_line();
            rest = rest[line.len()..].trim_start_matches(' ');
            lead = " ".repeat(lead.width());
        }
    }
}
