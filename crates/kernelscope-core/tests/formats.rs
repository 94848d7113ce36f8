//! A profile that a release has stored must open, whole, in every later one.

use std::io::Read;

use kernelscope_core::profile::trace::What;
use kernelscope_core::{Profile, Report};
use rmpv::Value;

fn content(file: &[u8]) -> Value {
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&file[12..]).read_to_end(&mut unpacked).unwrap();
    rmpv::decode::read_value(&mut &unpacked[..]).unwrap()
}

/// Whether `later` has all that `stored` has. It may have more fields.
fn keeps(stored: &Value, later: &Value) -> bool {
    match (stored, later) {
        (Value::Map(stored), Value::Map(later)) => stored
            .iter()
            .all(|(key, value)| later.iter().any(|(k, v)| keeps(key, k) && keeps(value, v))),
        (Value::Array(stored), Value::Array(later)) => {
            stored.len() == later.len()
                && stored.iter().zip(later).all(|(stored, later)| keeps(stored, later))
        }
        _ => stored == later,
    }
}

fn opened_whole(stored: &[u8]) -> Report {
    let (profile, mut saved_again) = (Profile::read(stored).unwrap(), Vec::new());
    profile.write(&mut saved_again).unwrap();
    assert!(keeps(&content(stored), &content(&saved_again)));
    Report::new(profile)
}

#[test]
fn format_1_opens_whole() {
    // The demo on PoCL, under `--trace --cache`.
    let opencl = opened_whole(include_bytes!("formats/1-opencl.kscope"));
    assert_eq!(
        (opencl.kernel("blur").unwrap().timing.count, opencl.scope("frame").unwrap().count),
        (100, 100)
    );
    let entries = opencl.profile().traces[0].read();
    assert_eq!(entries.filter(|entry| matches!(entry.what, What::Command { .. })).count(), 500);

    // The example `remedies`.
    let library = opened_whole(include_bytes!("formats/1-library.kscope"));
    assert!(
        library.pools[0].hits > 0 && library.caches.iter().any(|row| row.name == "kernelscope")
    );

    // One rank, on the stand-in for CUDA.
    let cuda = opened_whole(include_bytes!("formats/1-cuda.kscope"));
    assert_eq!(cuda.kernel("load").unwrap().variants[0].registers, Some(24));
    assert_eq!(
        (cuda.run.processes[0].rank, cuda.allocators[0].peak_held_bytes),
        (Some(1), 32 << 20)
    );
}
