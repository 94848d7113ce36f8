//! A file for each output format.

pub mod csv;
pub mod html;
pub mod json;
pub mod markdown;
pub mod perfetto;
pub mod prometheus;
pub mod recognition;
pub mod text;

use std::path::Path;

use kernelscope_core::text::{Layout, Page, Section};
use serde::Serialize;

/// For what is read from the top.
pub const FINDINGS_FIRST: [Section; 10] = {
    use Section::*;
    [Title, Warnings, Findings, Time, Kernels, Transfers, Memory, Builds, Scopes, Calls]
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Html,
    Perfetto,
}

impl Format {
    /// `None` if its name has no ending that stands for one.
    pub fn for_file(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str() {
            Some("json") => Self::Json,
            Some("csv") => Self::Csv,
            Some("md") => Self::Markdown,
            Some("html" | "htm") => Self::Html,
            Some("pftrace" | "perfetto-trace") => Self::Perfetto,
            Some("txt") => Self::Text,
            _ => return None,
        })
    }
}

/// The formats of `diff` and `check`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum VerdictFormat {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

impl VerdictFormat {
    pub fn render(
        self,
        verdicts: &impl Serialize,
        page: &Page,
        layout: Layout,
    ) -> serde_json::Result<String> {
        match self {
            Self::Text => Ok(page.text(layout)),
            Self::Json => json::render(verdicts),
            Self::Markdown => Ok(markdown::render(page)),
        }
    }
}
