//! What each fuzz target does with its input.

#[path = "../../crates/kernelscope-cli/src/formats/perfetto/mod.rs"]
mod perfetto;

use std::io::Write;
use std::sync::atomic::AtomicU64;

use flate2::Compression;
use flate2::write::GzEncoder;
use kernelscope_cache::{CacheKey, Compiled};
use kernelscope_core::profile::Run;
use kernelscope_core::text::{Layout, kernel_detail, summary};
use kernelscope_core::{Collector, Merge, Profile, Report};
use kernelscope_wire::Event;
use kernelscope_wire::totals::Totals;

/// All that commands do with a profile.
fn use_fully(profile: Profile) {
    let mut twice = profile.clone();
    twice.merge_from(&profile);
    twice.fold_in(profile.clone());
    for report in [profile.since(&profile), twice, profile.clone()].map(Report::new) {
        summary(&report, Layout::default());
        kernel_detail(&report, Layout::default());
    }
    let _ = perfetto::render(profile);
}

/// The MessagePack inside a profile, since a fuzzer cannot get past the checksum around it.
pub fn profile(input: &[u8]) {
    let _ = Profile::read(input);
    let mut file = GzEncoder::new(b"\x89KSCOPE\n\x01\0\0\0".to_vec(), Compression::none());
    file.write_all(input).unwrap();
    if let Ok(profile) = Profile::read(&file.finish().unwrap()[..]) {
        use_fully(profile);
    }
}

/// A byte is a small word, or the start of a large one.
fn words(mut input: &[u8]) -> Vec<u64> {
    let next = || match *input.split_off_first()? {
        0xff => Some(u64::MAX),
        0xfe => Some(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
        shift @ 0xc0.. => Some(1 << (shift - 0xbe)),
        small => Some(small.into()),
    };
    std::iter::from_fn(next).collect()
}

pub fn events(input: &[u8]) {
    let mut collector = Collector::new(Run::default());
    let process = collector.start_process(1);
    collector.start_trace(1 << 20);
    for record in input.split(|byte| *byte == b'\n').map(words) {
        match record[..] {
            [100] => collector.open_window(1, 1),
            [101] => collector.close_window(64),
            [kind, id, ref body @ ..] => {
                _ = Event::decode(kind & 0xff | (id % 4) << 32, body, |event| {
                    collector.sink(process)(1, event)
                })
            }
            _ => {}
        }
    }
    let mut profile = collector.snapshot(1000);
    profile.traces.extend(collector.take_trace());
    let mut file = Vec::new();
    profile.write(&mut file).unwrap();
    assert_eq!(Profile::read(&file[..]).unwrap(), profile);
    use_fully(profile);
}

pub fn totals(input: &[u8]) {
    let mut words = words(input);
    words.resize(words.len() + 256, 0);

    let words: Vec<_> = words.into_iter().map(AtomicU64::new).collect();
    let mut collector = Collector::new(Run::default());
    let process = collector.start_process(1);
    collector.set_recorded(process, [Totals(&words)]);
    use_fully(collector.snapshot(1000));
}

pub fn cupti_record(input: &[u8]) {
    std::hint::black_box(kernelscope_cupti::Record::decode(input));
}

/// The part after an entry's checksum, which is made to fit.
pub fn cache_entry(input: &[u8]) {
    let file = [b"\x89KSCENT1", &blake3::hash(input).as_bytes()[..], input].concat();
    if let Some((digest, compiled)) = Compiled::decode(&file) {
        assert_eq!(Compiled::decode(&compiled.encode(&digest)), Some((digest, compiled)));
    }
}

/// Options up to the first 0, and then a source.
pub fn includes(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == 0);
    let options = String::from_utf8_lossy(parts.next().unwrap_or_default());
    // Making the key scans the source. Only a look-up would go on to read files.
    std::hint::black_box(
        CacheKey::builder("opencl", parts.next().unwrap_or_default()).options(&options).build(),
    );
}
