//! Scopes, allocations and a CPU kernel on rayon, with the summary at the end.
//!
//! `cargo run --release -p kernelscope --example pipeline`

use kernelscope::{Parent, TrackingAllocator, kernel, profile, scope};
use rayon::prelude::*;

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

#[kernel]
fn tone_map(pixels: &mut [f32]) {
    for pixel in pixels {
        *pixel = (*pixel / (1.0 + *pixel)).sqrt();
    }
}

#[profile]
fn load(frame: u32) -> Vec<f32> {
    (0..1 << 20).map(|index| ((index ^ frame) % 255) as f32).collect()
}

#[profile]
fn process(image: &mut [f32]) {
    let parent = Parent::current();
    image.par_chunks_mut(1 << 16).for_each(|tile| parent.run(|| tone_map(tile)));
}

fn main() {
    for frame in 0..50 {
        scope!("frame");
        process(&mut load(frame));
    }
    print!("{}", kernelscope::report());
}
