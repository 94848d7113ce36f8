//! The report as JSON, with every field.

pub fn render(report: &impl serde::Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(report).map(|json| json + "\n")
}
