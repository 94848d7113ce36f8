//! What the benchmarks share.

pub mod polynomial;

use std::time::Instant;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median nanoseconds for one call of each. They take turns, so that drift hits all alike.
pub fn side_by_side<const N: usize>(calls: u32, mut contenders: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..31 {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            let began = Instant::now();
            (0..calls).for_each(|_| contender());
            times.push(began.elapsed().as_nanos() as f64 / f64::from(calls));
        }
    }
    times.map(median)
}

pub fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() / 1024.0
}
