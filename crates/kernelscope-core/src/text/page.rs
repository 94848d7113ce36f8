//! What a report says, apart from how it is laid out: for a terminal, Markdown or a web page.
//!
//! Texts are the users' own, unescaped. Each renderer makes them safe for its medium.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Warning,
}

#[derive(Debug, Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Block {
    Gap,
    Title {
        text: String,
    },
    /// `lead` is an indent, a mark or a number.
    Paragraph {
        tone: Tone,
        lead: String,
        text: String,
    },
    Bar {
        label: &'static str,
        duration: String,
        percent: String,
        share: Option<f64>,
    },
    Table(Grid),
}

#[derive(Debug, Serialize)]
pub struct Grid {
    pub title: String,
    /// Leading spaces are an indent.
    pub names: Vec<String>,
    /// Each begins with its heading. The earlier ones matter more.
    pub columns: Vec<Vec<String>>,
    /// The rows that were left out.
    pub hidden: usize,
    /// A heading, and what the asterisks in its column mean.
    pub footnote: Option<(&'static str, &'static str)>,
}

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Page {
    pub blocks: Vec<Block>,
    /// The most kernels to list.
    #[serde(skip)]
    pub rows: usize,
}

impl Page {
    pub fn new(rows: usize) -> Self {
        Self { blocks: Vec::new(), rows }
    }

    pub fn gap(&mut self) {
        self.blocks.push(Block::Gap);
    }

    pub fn paragraph(&mut self, tone: Tone, lead: &str, text: &str) {
        if !text.is_empty() {
            self.blocks.push(Block::Paragraph { tone, lead: lead.into(), text: text.into() });
        }
    }
}
