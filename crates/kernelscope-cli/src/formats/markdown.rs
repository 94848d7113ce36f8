//! A page as GitHub's Markdown, in which no name can become markup, a link or a mention.

use std::fmt::Write;

use kernelscope_core::text::units::count;
use kernelscope_core::text::{Block, Grid, Page, Tone, elide, printable};

/// A comment on a pull request may have 65,536 characters.
const LONGEST_NAME: usize = 200;

fn escaped(text: &str) -> String {
    let text = printable(text);
    let mut safe = String::new();
    for (at, c) in text.char_indices() {
        if "\\`*_[]<>|~&$#".contains(c) {
            safe.push('\\');
        }
        safe.push(c);
        // Links, mentions and emoji are found in the rendered text, unless a comment splits them.
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        if matches!(c, '@' | '#')
            || (c == ':' && !after.starts_with(' '))
            || (c == '.' && before.ends_with("www"))
        {
            safe += "<!-- -->";
        }
    }
    safe
}

/// Also so that a name such as `- x` or `1. x` begins no list.
fn escaped_start(text: &str) -> String {
    let words = escaped(text.trim_start());
    let rest = words.trim_start_matches(|c: char| c.is_ascii_digit());
    match rest.starts_with(['-', '+', '=']) || rest.starts_with(". ") || rest.starts_with(") ") {
        true => format!("{}\\{rest}", &words[..words.len() - rest.len()]),
        false => words,
    }
}

fn row<'a>(text: &mut String, first: &str, cells: impl Iterator<Item = &'a str>) {
    let name = first.trim_start_matches(' ');
    let _ = write!(
        text,
        "| {}{} |",
        "&nbsp;".repeat(2 * (first.len() - name.len())),
        escaped(&elide(name, LONGEST_NAME))
    );
    cells.for_each(|cell| _ = write!(text, " {} |", escaped(cell)));
    text.push('\n');
}

fn table(text: &mut String, grid: &Grid) {
    for (line, name) in [&grid.title].into_iter().chain(&grid.names).enumerate() {
        row(text, name, grid.columns.iter().map(|cells| cells[line].as_str()));
        if line == 0 {
            let _ = writeln!(text, "|---|{}", "--:|".repeat(grid.columns.len()));
        }
    }
    if grid.hidden > 0 {
        let _ = writeln!(text, "\nand {} more", count(grid.hidden as u64));
    }
    if let Some((_, note)) = grid.footnote {
        let _ = writeln!(text, "\n\\* {note}");
    }
}

pub fn render(page: &Page) -> String {
    let (mut text, mut is_in_bars) = (String::new(), false);
    for block in page.blocks.iter().filter(|block| !matches!(block, Block::Gap)) {
        let follows_a_bar = std::mem::replace(&mut is_in_bars, matches!(block, Block::Bar { .. }));
        if !(text.is_empty() || (follows_a_bar && is_in_bars)) {
            text.push('\n');
        }
        match block {
            Block::Gap => {}
            Block::Title { text: title } => {
                _ = writeln!(text, "## {}", escaped(&elide(title, LONGEST_NAME)))
            }
            Block::Paragraph { tone, lead, text: words } => {
                let start = match tone {
                    Tone::Heading => "### ",
                    Tone::Warning => "> **Warning:** ",
                    _ => lead.trim_start(),
                };
                let _ = writeln!(text, "{start}{}", escaped_start(words));
            }
            Block::Bar { label, duration, percent, .. } => {
                if !follows_a_bar {
                    text += "| | time | share |\n|---|--:|--:|\n";
                }
                row(&mut text, label, [duration.as_str(), percent].into_iter());
            }
            Block::Table(grid) => table(&mut text, grid),
        }
    }
    text
}
