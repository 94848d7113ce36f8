//! A file for each output format.

pub mod json;
pub mod text;

use std::path::Path;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn for_file(path: Option<&Path>) -> Self {
        match path.and_then(Path::extension) {
            Some(extension) if extension.eq_ignore_ascii_case("json") => Self::Json,
            _ => Self::Text,
        }
    }
}
