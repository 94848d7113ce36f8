//! The histogram's buckets: 64 for each power of two, so that a bucket's middle is within 0.8% of
//! every value in it. Below 128 each value has its own.

const OCTAVE_BITS: u32 = 6;
pub const PER_OCTAVE: usize = 1 << OCTAVE_BITS;
pub const OCTAVES: usize = 65 - OCTAVE_BITS as usize;

#[inline]
pub fn bucket_of(value: u64) -> usize {
    let shift = (value | PER_OCTAVE as u64).ilog2() - OCTAVE_BITS;
    (shift as usize * PER_OCTAVE) + (value >> shift) as usize
}

/// The least and the greatest value of a bucket.
pub fn bounds_of(bucket: usize) -> (u64, u64) {
    let shift = (bucket / PER_OCTAVE).saturating_sub(1);
    let least = ((bucket - shift * PER_OCTAVE) as u64) << shift;
    (least, least + ((1 << shift) - 1))
}
