//! A loop that is bound by arithmetic.

const COEFFICIENTS: [f32; 17] = [
    0.9, -0.8, 0.7, -0.6, 0.5, -0.4, 0.3, -0.2, 0.1, 0.15, -0.25, 0.35, -0.45, 0.55, -0.65, 0.75,
    -0.85,
];

#[inline(always)]
pub fn at(x: f32) -> f32 {
    COEFFICIENTS[1..].iter().fold(COEFFICIENTS[0], |sum, coefficient| sum * x + coefficient)
}

#[inline(always)]
pub fn apply(x: &[f32], y: &mut [f32]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y = at(*x);
    }
}

#[cfg(native)]
#[unsafe(no_mangle)]
pub fn native_polynomial(x: &[f32], y: &mut [f32]) {
    apply(x, y);
}
