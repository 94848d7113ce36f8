//! Figures in the unit that suits them, to three digits. An unknown figure is a dash.

pub const UNKNOWN: &str = "-";

/// `value` in the largest of `units` that it fills, each `step` times the one before.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

fn or_unknown<T>(value: impl Into<Option<T>>, show: impl FnOnce(T) -> String) -> String {
    value.into().map_or_else(|| UNKNOWN.into(), show)
}

pub fn duration(ms: impl Into<Option<f64>>) -> String {
    or_unknown(ms, |ms: f64| match (ms / 1e3).round() as u64 {
        _ if ms < 0.0 => format!("-{}", duration(-ms)),
        ..1000 => scaled(ms * 1e6, 1e3, &["ns", "µs", "ms", "s"]),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    })
}

pub fn bytes(bytes: impl Into<Option<u64>>) -> String {
    or_unknown(bytes, |bytes: u64| {
        scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
    })
}

pub fn bandwidth(bytes_per_second: Option<f64>) -> String {
    or_unknown(bytes_per_second, |rate: f64| {
        scaled(rate, 1e3, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
    })
}

pub fn percent(percent: impl Into<Option<f64>>) -> String {
    or_unknown(percent, |percent: f64| match percent {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        // Rounding must not turn nearly all into all.
        ..9.95 | 99.5..99.95 => format!("{percent:.1}%"),
        _ => format!("{percent:.0}%"),
    })
}

pub fn vector_width(bits: Option<u32>) -> String {
    or_unknown(bits, |bits: u32| if bits == 0 { "scalar".into() } else { format!("{bits}-bit") })
}

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A count and its noun, which is given in the singular.
pub fn counted(number: u64, noun: &str) -> String {
    if let Some(stem) = noun.strip_suffix('y').filter(|_| number != 1) {
        return format!("{} {stem}ies", count(number));
    }
    let ending = match noun {
        _ if number == 1 => "",
        _ if noun.ends_with("ss") || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_unit_boundaries() {
        let durations = [0.0, 0.000_999, 0.000_999_6, 0.009_996, 12.34, 999_400.0, 1e6, 4.5e6];
        let expected =
            ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "12.3 ms", "999 s", "16m 40s", "1h 15m"];
        assert_eq!(durations.map(duration), expected);
        assert_eq!([999, 1024, 5 << 30].map(bytes), ["999 B", "1.00 KiB", "5.00 GiB"]);
        assert_eq!([0.0, 0.01, 5.26, 99.7].map(percent), ["0%", "<0.1%", "5.3%", "99.7%"]);
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!(duration(None), "-");
    }
}
