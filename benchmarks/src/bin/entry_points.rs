//! What each of the library's other entry points costs, with allocations being tracked.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use kernelscope::{InScope, Operation, Parent, Timer, TrackingAllocator, kernel, profile, scope};
use kernelscope_benchmarks::side_by_side;

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

fn allocate_and_free(allocator: &impl GlobalAlloc) {
    let layout = black_box(Layout::new::<[u64; 8]>());
    // SAFETY: the layout is not empty, and the block is freed by the allocator that gave it.
    unsafe { allocator.dealloc(black_box(allocator.alloc(layout)), layout) };
}

#[profile]
fn function() {}

#[kernel]
fn empty_kernel(_: &[f32], _: &mut [f32]) {}

fn main() {
    let [plain, tracked] = side_by_side(
        500_000,
        [&mut || allocate_and_free(&System), &mut || allocate_and_free(&ALLOC)],
    );
    println!(
        "an allocation and its free take {plain:.1} ns, and tracking adds {:.1} ns\n",
        tracked - plain
    );

    let (parent, took) = (Parent::current(), Duration::from_micros(5));
    let mut task = pin!(std::future::poll_fn(|_| Poll::<()>::Pending).in_scope("task"));
    let mut context = Context::from_waker(Waker::noop());
    let cases: [(&str, &mut dyn FnMut()); 9] = [
        ("scope!(\"literal\")", &mut || {
            scope!("literal");
        }),
        ("#[profile]", &mut function),
        ("Timer::start(name)", &mut || drop(Timer::start(black_box("a name made at run time")))),
        ("scope!(\"layer {index}\")", &mut || {
            scope!("layer {}", black_box(12));
        }),
        ("#[kernel]", &mut || empty_kernel(black_box(&[0.0]), black_box(&mut [0.0]))),
        ("one poll of a task", &mut || _ = task.as_mut().poll(&mut context)),
        ("Parent::run", &mut || parent.run(|| ())),
        ("record_execution", &mut || kernelscope::record_execution("blur", took, true, 4096)),
        ("record_operation", &mut || kernelscope::record_operation(Operation::Fill, took, 4096)),
    ];
    let names = cases.each_ref().map(|(name, _)| *name);
    for (name, ns) in names.iter().zip(side_by_side(100_000, cases.map(|(_, call)| call))) {
        println!("{name:<28}{ns:>7.1} ns");
    }

    println!();
    for names in [10, 10_000] {
        let (took, _) = kernelscope::isolated(|| {
            (0..100 * names).for_each(|call| drop(Timer::start(format!("scope {}", call % names))));
            let began = Instant::now();
            black_box(kernelscope::report());
            began.elapsed()
        });
        println!("report() with {names} scopes takes {took:.1?}");
    }
}
