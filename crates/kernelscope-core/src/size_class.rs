//! The sizes that a pool hands out: multiples of 64 bytes up to 1 KiB, and from there 16 for each
//! power of two, so that rounding up wastes at most 6.25%.

const SMALLEST_STEP_BITS: u32 = 6;
const STEPS_BITS: u32 = 4;

/// The class's number, counting from 0, and its size. `None` if that size would overflow.
#[inline]
pub fn size_class(bytes: u64) -> Option<(usize, u64)> {
    let last_byte = bytes.saturating_sub(1);
    let step_bits = (last_byte | 1 << (SMALLEST_STEP_BITS + STEPS_BITS)).ilog2() - STEPS_BITS;
    let steps = last_byte >> step_bits;
    let class = (((step_bits - SMALLEST_STEP_BITS) as usize) << STEPS_BITS) + steps as usize;
    Some((class, (steps + 1).checked_mul(1 << step_bits)?))
}

/// What a pool would set aside for `bytes`.
#[inline]
pub fn rounded_to_class(bytes: u64) -> u64 {
    size_class(bytes).filter(|_| bytes > 0).map_or(bytes, |(_, size)| size)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn classes_are_tight_and_numbered_without_gaps(bytes in 0..u64::MAX / 4, shift in 0..62) {
            let bytes = bytes >> shift;
            let (class, size) = size_class(bytes).unwrap();
            prop_assert!(size >= bytes && size - bytes <= (bytes / 16).max(64));
            prop_assert_eq!(size_class(size), Some((class, size)));
            prop_assert_eq!(size_class(size + 1).unwrap().0, class + 1);
        }
    }
}
