//! Telling a report, in any format, from the user's other files.

use std::io::Read;

use flate2::read::ZlibDecoder;
use wildmatch::WildMatch;

use super::perfetto::NOTES_TRACK;

/// How much of a file is enough.
pub const START_BYTES: u64 = 1 << 20;

/// Of each CSV table, and of JSON.
const STARTS: [&str; 7] = [
    "kernel_name,display_name,",
    "kernel_name,device,device_index,",
    "operation,count,total_duration_ms,",
    "name,kernel_type,total_requests,",
    "name,count,open_count,",
    "kind,subject,message,",
    "{\n  \"schema\": 1,\n  \"run\": {",
];
/// The line under a summary's title.
const FACTS: [&str; 3] = [
    "?* *s*, exit code *",
    "?* *s*, ended by signal *",
    "?* *s*, still running when this was written*",
];
/// The line under one kernel's name and device. A long C++ name takes many lines.
const LINES_TO_OUTCOMES: usize = 200;
const OUTCOMES: &str = "?* execution*: ?* successful, ?* failed, ?* unfinished";

pub fn is_report(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    STARTS.iter().any(|known| text.starts_with(known))
        || text.starts_with("<!doctype html>") && text.contains("<title>kernelscope</title>")
        || is_text_or_markdown(&text)
        || is_timeline(start)
}

/// A log that has a summary in it is none: `run` prints an empty line first.
fn is_text_or_markdown(text: &str) -> bool {
    let is_markdown = text.starts_with('#');
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !(is_markdown && line.is_empty()))
        .take(LINES_TO_OUTCOMES)
        .collect();
    let is_like = |pattern, line: &str| {
        line.starts_with(|first: char| first.is_ascii_digit())
            && WildMatch::new(pattern).matches(line)
    };
    let heading = lines.split(|line| line.is_empty()).next().unwrap_or_default();
    heading.get(1).is_some_and(|line| FACTS.iter().any(|facts| is_like(facts, line)))
        || heading
            .iter()
            .skip_while(|line| !line.starts_with("Device"))
            .take(4)
            .any(|line| is_like(OUTCOMES, line))
}

/// Its first packet is compressed, and begins after two tags and two lengths.
fn is_timeline(start: &[u8]) -> bool {
    (5..14).filter_map(|at| start.get(at..)).any(|packed| {
        let mut first = Vec::new();
        let _ = ZlibDecoder::new(packed).take(256).read_to_end(&mut first);
        String::from_utf8_lossy(&first).contains(NOTES_TRACK)
    })
}
