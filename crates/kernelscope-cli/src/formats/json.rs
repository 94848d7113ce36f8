//! The report as JSON, with every field.

use kernelscope_core::Report;

pub fn render(report: &Report) -> serde_json::Result<String> {
    serde_json::to_string_pretty(report).map(|json| json + "\n")
}
