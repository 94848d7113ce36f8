//! The demo's image filter as Rust kernels, for a machine with no OpenCL device.

use std::hint::black_box;

use super::kernels::pixel;

const SIDE: usize = 512;

#[kernelscope::kernel]
fn blur(from: &[f32], to: &mut [f32]) {
    to.fill(0.0);
    for offset in (0..5).flat_map(|row| (0..5).map(move |column| row * SIDE + column)) {
        to.iter_mut().zip(&from[offset..]).for_each(|(to, from)| *to += from / 25.0);
    }
}

#[kernelscope::kernel]
fn edges(from: &[f32], to: &mut [f32]) {
    for (((to, here), right), below) in to.iter_mut().zip(from).zip(&from[1..]).zip(&from[SIDE..]) {
        *to = (right - here).abs() + (below - here).abs();
    }
}

#[kernelscope::kernel]
fn invert(image: &mut [f32]) {
    image.iter_mut().for_each(|value| *value = 1.0 - *value);
}

#[kernelscope::profile]
fn load(image: &mut [f32]) {
    image.iter_mut().enumerate().for_each(|(index, value)| *value = pixel(index));
}

pub fn demo() {
    let (mut image, mut scratch) = (vec![0.0; SIDE * SIDE], vec![0.0; SIDE * SIDE]);
    for _ in 0..100 {
        kernelscope::scope!("frame");
        load(&mut image);
        blur(&image, &mut scratch);
        edges(&scratch, &mut image);
        invert(&mut image);
        black_box(&image);
    }
}
