//! Telling a report, in any format, from the user's other files.

use std::io::Read;

use flate2::read::ZlibDecoder;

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
/// What follows the duration under a summary's title, or the count under a kernel's name.
const FACTS: [&str; 4] = [
    ", exit code ",
    ", ended by signal ",
    ", still running when this was written",
    " successful, ",
];

/// A long C++ name is wrapped over the lines before them.
const LINES_TO_FACTS: usize = 100;

pub fn is_report(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let is_facts = |line: &str| {
        line.starts_with(|first: char| first.is_ascii_digit())
            && FACTS.iter().any(|fact| line.contains(fact))
    };
    STARTS.iter().any(|known| text.starts_with(known))
        || text.starts_with("<!doctype html>") && text.contains("<title>kernelscope</title>")
        || text.lines().skip(1).take(LINES_TO_FACTS).any(is_facts)
        || is_timeline(start)
}

/// Its first packet is compressed, and begins after two tags and two lengths.
fn is_timeline(start: &[u8]) -> bool {
    (5..14).filter_map(|at| start.get(at..)).any(|packed| {
        let mut first = Vec::new();
        let _ = ZlibDecoder::new(packed).take(256).read_to_end(&mut first);
        String::from_utf8_lossy(&first).contains(NOTES_TRACK)
    })
}
