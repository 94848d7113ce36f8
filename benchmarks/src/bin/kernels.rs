//! `#[kernel]` beside the same function without it, and beside a build for this processor.

use std::hint::black_box;

use kernelscope::kernel;
use kernelscope_benchmarks::{polynomial, side_by_side};
use rayon::prelude::*;

// SAFETY: the build script compiles this function, with this signature, for this processor.
unsafe extern "Rust" {
    safe fn native_polynomial(x: &[f32], y: &mut [f32]);
}

type Loop = fn(&[f32], &mut [f32]);

/// One body, with the attribute and without it.
macro_rules! both {
    (|$x:ident, $y:ident| $body:expr) => {{
        fn plain($x: &[f32], $y: &mut [f32]) {
            $body
        }
        #[kernel]
        fn marked($x: &[f32], $y: &mut [f32]) {
            $body
        }
        [plain as Loop, marked]
    }};
}

fn time<const N: usize>(length: usize, loops: [Loop; N]) -> [f64; N] {
    let x: Vec<_> = (0..length).map(|index| (index % 1000) as f32 / 1000.0).collect();
    // One output for all, since its alignment changes the speed.
    let y = std::cell::RefCell::new(vec![0.0; length]);
    let (x, y) = (&x, &y);
    let mut calls = loops.map(|run| move || black_box(run)(x, &mut y.borrow_mut()));
    side_by_side((2_000_000 / (length + 100)).max(1) as u32, calls.each_mut().map(|call| call as _))
}

fn main() {
    let [plain, marked] = both!(|x, y| polynomial::apply(x, y));
    let [plain_ns, marked_ns, native_ns] = time(100_000, [plain, marked, native_polynomial]);
    println!(
        "polynomial over 100,000 f32: {:.2} times as fast as without #[kernel], and {:.3} of the time of target-cpu=native\n",
        plain_ns / marked_ns,
        marked_ns / native_ns,
    );

    let saxpy = both!(|x, y| y.iter_mut().zip(x).for_each(|(y, x)| *y += 0.5 * x));
    let each = both!(|x, y| y.par_iter_mut().zip(x).for_each(|(y, x)| *y = polynomial::at(*x)));
    let chunks = both!(|x, y| y.par_chunks_mut(8192).zip(x.par_chunks(8192)).for_each(|(y, x)| {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = polynomial::at(*x));
    }));
    let small = [0, 7, 31, 63, 100, 1000];
    let cases: [(&str, _, &[usize]); 5] = [
        ("polynomial", [plain, marked], &small),
        ("saxpy", saxpy, &small),
        ("saxpy", saxpy, &[100_000, 30_000_000]),
        ("polynomial, par_iter", each, &[1_000_000]),
        ("polynomial, par_chunks", chunks, &[1_000_000]),
    ];
    println!(
        "{:<24}{:>10}{:>12}{:>12}{:>12}",
        "ns a call", "elements", "plain", "#[kernel]", "added"
    );
    for (name, loops, lengths) in cases {
        for length in lengths {
            let [plain, marked] = time(*length, loops);
            println!("{name:<24}{length:>10}{plain:>12.0}{marked:>12.0}{:>12.0}", marked - plain);
        }
    }
}
