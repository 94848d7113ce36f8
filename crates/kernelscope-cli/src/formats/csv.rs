//! One of the report's tables as CSV, with the JSON's names as its columns.

use anyhow::Result;
use foldhash::HashMap;
use kernelscope_core::Report;
use kernelscope_core::text::printable;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Rows {
    Kernels,
    Operations,
    Memory,
    Caches,
    Scopes,
    Findings,
}

#[derive(Default)]
struct Sheet {
    headings: Vec<String>,
    places: HashMap<String, usize>,
    rows: Vec<Vec<String>>,
}

/// A spreadsheet would run text that begins like a formula.
fn as_text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

impl Sheet {
    fn of<T: Serialize>(rows: &[T]) -> Result<Self> {
        let mut sheet = Self::default();
        for row in rows {
            let mut cells = vec![String::new(); sheet.headings.len()];
            sheet.put(&mut String::new(), serde_json::to_value(row)?, &mut cells);
            sheet.rows.push(cells);
        }
        Ok(sheet)
    }

    fn put(&mut self, heading: &mut String, value: Value, cells: &mut Vec<String>) {
        let cell = match value {
            Value::Object(fields) => {
                let length = heading.len();
                // Variants are rows of their own, which only JSON has room for.
                for (name, field) in fields.into_iter().filter(|(name, _)| name != "variants") {
                    heading.extend([if length > 0 { "." } else { "" }, &name]);
                    self.put(heading, field, cells);
                    heading.truncate(length);
                }
                return;
            }
            Value::Array(items) => {
                as_text(&items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" | "))
            }
            Value::String(text) => as_text(&text),
            Value::Null => String::new(),
            figure => figure.to_string(),
        };
        let place = self.places.get(heading).copied().unwrap_or_else(|| {
            self.headings.push(heading.clone());
            *self.places.entry(heading.clone()).or_insert(self.headings.len() - 1)
        });
        cells.resize(self.headings.len(), String::new());
        cells[place] = cell;
    }
}

pub fn render(report: &Report, rows: Rows) -> Result<String> {
    let Sheet { headings, rows, .. } = match rows {
        Rows::Kernels => Sheet::of(&report.kernels),
        Rows::Operations => Sheet::of(&report.operations),
        Rows::Memory => Sheet::of(&report.memory),
        Rows::Caches => Sheet::of(&report.caches),
        Rows::Scopes => Sheet::of(&report.scopes),
        Rows::Findings => Sheet::of(&report.findings),
    }?;
    let (mut writer, width) = (csv::Writer::from_writer(Vec::new()), headings.len());
    for mut row in [headings].into_iter().chain(rows).filter(|_| width > 0) {
        row.resize(width, String::new());
        writer.write_record(row)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
