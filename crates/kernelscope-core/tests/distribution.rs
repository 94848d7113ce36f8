//! The distribution against a naive reference that keeps every value.

use kernelscope_core::{Distribution, Merge};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Values of every magnitude that a duration or a size can have, or large and close together.
fn values() -> impl Strategy<Value = Vec<u64>> {
    let any_magnitude = (0..1u64 << 50, 0..50).prop_map(|(value, shift)| value >> shift);
    prop_oneof![
        prop::collection::vec(any_magnitude, 1..300),
        prop::collection::vec((0..3u64).prop_map(|step| (1 << 50) + step), 1..300),
    ]
}

fn is_within(share: f64, reported: Option<f64>, exact: f64) -> bool {
    reported.is_some_and(|reported| (reported - exact).abs() <= share * exact)
}

#[test]
fn nothing_is_known_of_no_values_and_no_deviation_of_one() {
    let none = Distribution::default();
    assert_eq!(
        (none.min(), none.mean(), none.median(), none.percentile(99)),
        (None, None, None, None)
    );
    let one = Distribution::from_iter([5]);
    assert_eq!((one.sample_deviation(), one.population_variance()), (None, Some(0.0)));
}

#[test]
fn a_variance_that_overflows_is_unknown() {
    let huge = Distribution::from_iter([u64::MAX, u64::MAX - 9].repeat(40));
    assert_eq!((huge.sample_deviation(), huge.max()), (None, Some(u64::MAX)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn figures_match_the_reference(mut values in values()) {
        let distribution = Distribution::from_iter(values.clone());
        values.sort_unstable();
        let n = values.len();
        prop_assert_eq!(distribution.count(), n as u64);
        prop_assert_eq!(distribution.sum(), values.iter().map(|v| u128::from(*v)).sum::<u128>());
        prop_assert_eq!((distribution.min(), distribution.max()), (Some(values[0]), Some(values[n - 1])));
        for percent in [95, 99] {
            let rank = (1..=n).find(|rank| rank * 100 >= n * percent).unwrap();
            prop_assert!(is_within(0.01, distribution.percentile(percent as u8), values[rank - 1] as f64));
        }
        let median = (values[(n - 1) / 2] + values[n / 2]) as f64 / 2.0;
        prop_assert!(is_within(0.01, distribution.median(), median));

        let shifted: Vec<_> = values.iter().map(|value| (value - values[0]) as f64).collect();
        let mean = shifted.iter().sum::<f64>() / n as f64;
        let spread: f64 = shifted.iter().map(|value| (value - mean).powi(2)).sum();
        prop_assert!(is_within(1e-9, distribution.population_variance(), spread / n as f64));
        prop_assert!(n == 1 || is_within(1e-9, distribution.sample_deviation(), (spread / (n - 1) as f64).sqrt()));
    }

    #[test]
    fn merging_and_storing_equal_recording_together(values in values(), cut: prop::sample::Index) {
        let (first, second) = values.split_at(cut.index(values.len() + 1));
        let stored = |part: &[u64]| -> Distribution {
            let bytes = rmp_serde::to_vec_named(&Distribution::from_iter(part.to_vec())).unwrap();
            rmp_serde::from_slice(&bytes).unwrap()
        };
        let mut merged = stored(first);
        merged.merge_from(&stored(second));
        prop_assert_eq!(merged, Distribution::from_iter(values));
    }
}
