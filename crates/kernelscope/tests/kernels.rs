//! `#[kernel]`, against the same functions without it.
#![forbid(unsafe_code)]
#![deny(warnings)]

use std::hint::black_box;

use kernelscope::{TrackingAllocator, UsageBasis, isolated, kernel};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rayon::prelude::*;

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

#[inline(always)]
fn arithmetic(x: f32, y: f32) -> f32 {
    (x * y + 0.1).mul_add(x, y) / (x.abs() + 1.0).sqrt() + y.floor()
}

#[kernel]
fn blend(x: &[f32], y: &mut [f32]) -> f32 {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = arithmetic(*x, *y));
    y.iter().sum()
}

#[kernel]
fn blend_in_parallel(x: &[f32], y: &mut [f32]) {
    y.par_chunks_mut(50).zip(x.par_chunks(50)).for_each(|(y, x)| {
        for (y, x) in y.iter_mut().zip(x) {
            *y = arithmetic(*x, *y);
        }
    });
}

#[kernel(name = "odd")]
fn odd_signature<'a, T: Copy, const N: usize>(
    (first, _): (usize, u8),
    mut values: &'a mut [T; N],
    change: impl Fn(T) -> T,
    _: Vec<u16>,
) -> &'a mut T {
    values = black_box(values);
    values[first] = change(values[first]);
    &mut values[first]
}

type Checked = std::io::Result<usize>;

#[kernel]
fn fallible(a: &[u64], b: &[u64], scratch_bytes: usize) -> Checked {
    drop(black_box(vec![0u8; scratch_bytes]));
    match a.len() {
        0 => Err(std::io::ErrorKind::InvalidInput)?,
        1 => std::panic::resume_unwind(Box::new(())),
        _ => Ok(b.len()),
    }
}

#[test]
fn errors_and_panics_are_failures_and_part_of_no_time() {
    let ((), report) = isolated(|| {
        assert!(fallible(&[1, 2], &[], 0).is_ok() && fallible(&[], &[], 0).is_err());
        assert!(std::panic::catch_unwind(|| fallible(&[1], &[], 0)).is_err());
    });
    let kernel = report.kernel("fallible").unwrap();
    assert_eq!(
        (kernel.execution_count(), kernel.failed_executions, kernel.timing.count),
        (3, 2, 1)
    );
    assert_eq!(
        (&*kernel.device, kernel.first_execution_ms),
        ("CPU", kernel.total_execution_time_ms)
    );
    assert!(kernel.last_execution_time >= report.run.started_at);
}

#[test]
fn memory_is_the_union_of_the_slices_plus_the_heap_held() {
    let data = [0; 100];
    let ((), report) = isolated(|| {
        fallible(&data[..60], &data[40..], 0).unwrap();
        fallible(&data[..10], &data[90..], 1000).unwrap();
        *odd_signature((1, 0), &mut [1u32; 4], |x| x + 1, vec![0; 3]) += 1;
    });
    let memory = report.kernel_memory("fallible").unwrap();
    assert_eq!((memory.minimum_memory_usage, memory.peak_memory_usage), (Some(800), Some(1160)));
    assert_eq!(memory.usage_basis, UsageBasis::ArgumentsAndHeap);
    assert_eq!(report.kernel_memory("odd").unwrap().peak_memory_usage, Some(22));
}

/// The disassembly is the independent witness of what was compiled.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn the_body_and_its_looping_closures_exist_for_each_instruction_set() {
    let mut objdump = std::process::Command::new("objdump");
    let listing =
        objdump.args(["-d", "-C", "--no-show-raw-insn"]).arg(std::env::current_exe().unwrap());
    let listing =
        String::from_utf8(listing.output().expect("objdump is missing: run scripts/test").stdout)
            .unwrap();
    for (kernel, part) in [("::blend::", ""), ("::blend_in_parallel::", "closure")] {
        for (version, register) in [("avx512", "%zmm"), ("avx2", "%ymm")] {
            let is_it = |function: &&str| {
                let name = function.lines().next().unwrap_or_default();
                [kernel, part, version].iter().all(|word| name.contains(word))
            };
            let is_wide = |line: &str| line.contains("vsqrtps") && line.contains(register);
            let mut functions = listing.split("\n\n").filter(is_it);
            assert!(
                functions.any(|function| function.lines().any(is_wide)),
                "{kernel} for {version}"
            );
        }
    }
}

#[test]
fn misuse_gives_an_error_that_points_at_the_cause() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn results_are_bit_identical(pairs in prop::collection::vec((-1e6..1e6f32, -1e6..1e6f32), 0..300)) {
        let (x, y): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let plain: Vec<_> = pairs.iter().map(|(x, y)| black_box(arithmetic(*x, *y))).collect();
        let (mut serial, mut parallel) = (y.clone(), y);
        prop_assert_eq!(blend(&x, &mut serial).to_bits(), plain.iter().sum::<f32>().to_bits());
        blend_in_parallel(&x, &mut parallel);
        let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        prop_assert_eq!([bits(&serial), bits(&parallel)], [bits(&plain), bits(&plain)]);
    }
}

#[kernel]
fn countdown(depth: u32) -> u32 {
    if depth == 0 { 0 } else { 1 + countdown(black_box(depth - 1)) }
}

#[test]
fn a_scope_gets_the_time_of_nested_kernels_once() {
    let (_, report) = isolated(|| {
        kernelscope::scope!("all");
        countdown(50)
    });
    assert_eq!(report.scope("all").unwrap().device_ms, report.kernels[0].timing.max_duration_ms);
}

struct Image {
    pixels: Vec<f32>,
}

#[derive(Clone, Copy)]
struct Point(f64, f64);

#[kernel]
fn plain(points: &[Point], by: Point, table: &[u8; 100], sum: &mut f64, mask: Option<&[u8]>) {
    *sum += points[0].0 * by.1 + f64::from(table[0]) + mask.map_or(0.0, |mask| mask[0].into());
}

#[kernel]
fn behind_a_struct(image: &mut Image, taps: &[f32]) {
    image.pixels[0] += taps[0];
}

#[kernel]
fn in_rows(rows: &[Vec<f32>]) -> f32 {
    rows[0][0]
}

#[kernel]
fn in_a_view(mut view: impl Iterator<Item = f32>) -> Option<f32> {
    view.next()
}

struct Raw(*const f32);

struct Optional<'a>(Option<&'a [f32]>);

#[kernel]
fn behind_a_pointer(raw: &Raw) -> bool {
    raw.0.is_null()
}

#[kernel]
fn behind_an_option(optional: Optional) -> bool {
    optional.0.is_some()
}

#[kernel]
fn generic<T: Copy>(first: T, values: &mut [T]) {
    values[0] = first;
}

/// Marking these closures must not keep them from compiling.
#[kernel]
fn with_odd_closures(bytes: &[u8], sums: &mut [u8]) -> (f32, usize) {
    bytes.par_chunks(4).map(|chunk| chunk.iter().sum()).zip(sums).for_each(|(sum, out)| *out = sum);
    let words = bytes.par_chunks_exact(4).map(|chunk| chunk.try_into().unwrap());
    let signs = bytes.par_chunks(4).map(|chunk| if chunk[0] > 0 { 1 } else { 0 } as usize);
    rayon::join(|| words.map(|word| f32::from_le_bytes(word) + 1.0).sum(), || match signs.sum() { 0 => 0, sum => sum } + 1usize)
}

#[test]
fn closures_for_rayon_keep_their_meaning() {
    let mut sums = [0];
    assert_eq!((with_odd_closures(&[1, 0, 0, 0], &mut sums), sums), ((1.0, 2), [1]));
}

#[test]
fn memory_that_an_arguments_type_hides_is_unknown() {
    let mut image = Image { pixels: vec![1.0; 1000] };
    let ((), report) = isolated(|| {
        plain(&[Point(1.0, 2.0); 10], Point(0.0, 1.0), &[0; 100], &mut 0.0, Some(&[1; 7]));
        behind_a_struct(&mut image, &[1.0]);
        in_rows(std::slice::from_ref(&image.pixels));
        in_a_view(image.pixels.iter().copied());
        behind_a_pointer(&Raw(image.pixels.as_ptr()));
        behind_an_option(Optional(Some(&image.pixels)));
        generic(1f64, &mut [0.0; 3]);
    });
    let figures = |name| {
        let row = report.kernel_memory(name).unwrap();
        (row.peak_memory_usage, row.recommended_memory_allocation.is_some())
    };
    assert_eq!(figures("plain"), (Some(160 + 100 + 8 + 7), true));
    assert_eq!(
        ["behind_a_struct", "in_rows", "in_a_view", "behind_a_pointer", "behind_an_option"]
            .map(figures),
        [(None, false); 5]
    );
    assert_eq!(figures("generic"), (Some(24), true));
}

mod left {
    #[kernelscope::kernel]
    pub fn step() {}
}

mod right {
    #[kernelscope::kernel]
    pub fn step() {
        super::left::step();
    }
}

#[test]
fn functions_of_one_name_get_their_modules_only_where_they_clash() {
    let names = |work: fn()| {
        let report = isolated(work).1;
        let mut kernels: Vec<_> =
            report.kernels.iter().map(|row| row.kernel_name.clone()).collect();
        kernels.sort();
        assert!(kernels.iter().all(|name| report.scope(name).unwrap().count == 1));
        kernels
    };
    assert_eq!(names(left::step), ["step"]);
    assert_eq!(names(right::step), ["left::step", "right::step"]);
}

#[test]
fn a_process_has_one_warm_up_however_many_threads_call() {
    let ((), report) = isolated(|| {
        let (parent, all_alive) = (kernelscope::Parent::current(), std::sync::Barrier::new(4));
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| parent.run(|| (left::step(), all_alive.wait())));
            }
        });
    });
    let variant = &report.kernels[0].variants[0];
    assert_eq!((variant.timing.count, variant.steady_timing.count), (4, 3));
}
