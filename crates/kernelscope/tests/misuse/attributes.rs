use kernelscope::{kernel, profile};

#[kernel]
async fn waits(_: &[f32]) {}

#[kernel]
const fn constant(_: &[f32]) {}

#[kernel]
fn opaque(x: &[f32]) -> impl Sized {
    x.len()
}

#[kernel]
fn conditional(#[cfg(unix)] _: &[f32]) {}

#[kernel(width = 8)]
fn tuned(_: &[f32]) {}

#[profile]
struct Grid;

impl Grid {
    #[kernel]
    fn method(&self, _: &[f32]) {}

    #[kernel]
    fn associated(_: &[Self]) {}
}

fn main() {}
