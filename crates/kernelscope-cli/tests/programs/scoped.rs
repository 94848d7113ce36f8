//! `scoped SCENARIO`: uses the library in ways whose figures the tests know.
#![allow(unsafe_code)]

use std::time::Duration;

use kernelscope::{Operation, TrackingAllocator, kernel, scope};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::program::Program;

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

#[kernel]
fn double(values: &mut [u32]) {
    values.iter_mut().for_each(|value| *value *= 2);
}

fn work(times: u32) {
    for _ in 0..times {
        scope!("work");
        double(&mut std::hint::black_box(vec![1; 256]));
    }
}

/// Launches 10 kernels, reports them again from their own events, and prints their nanoseconds.
fn opencl() {
    let device = Device::new(get_all_devices(CL_DEVICE_TYPE_ALL).unwrap()[0]);
    let context = Context::from_device(&device).unwrap();
    let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE).unwrap();
    let program =
        Program::create_and_build_from_source(&context, "kernel void k() {}", "").unwrap();
    let kernel = Kernel::create(&program, "k").unwrap();
    let mut total = 0;
    scope!("outer");
    scope!("middle");
    for _ in 0..10 {
        scope!("inner");
        // SAFETY: the kernel takes no arguments and touches no memory.
        let event = unsafe {
            ExecuteKernel::new(&kernel).set_global_work_size(64).enqueue_nd_range(&queue)
        };
        let event = event.unwrap();
        event.wait().unwrap();
        let ns = event.profiling_command_end().unwrap() - event.profiling_command_start().unwrap();
        kernelscope::record_execution("k", Duration::from_nanos(ns), true, None);
        total += ns;
    }
    println!("{total}");
}

/// The parent works 10 times, a forked child 3 times and an executed one twice.
fn fork() {
    scope!("open across the fork");
    work(5);
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        return work(3);
    }
    // SAFETY: the status is not asked for.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    assert!(
        std::process::Command::new(std::env::current_exe().unwrap())
            .arg("twice")
            .status()
            .unwrap()
            .success()
    );
    work(5);
    assert_eq!(kernelscope::report().scope("work").unwrap().count, 10);
}

/// Attaches as a library of another version would.
fn other_version() {
    let probe =
        dlopen2::raw::Library::open(std::env::var_os("KERNELSCOPE_PROBE").unwrap()).unwrap();
    // SAFETY: the function has this signature in every version, and looks at the version first.
    let attach: extern "C" fn(u32, &[usize; 2]) -> usize =
        unsafe { probe.symbol("kernelscope_attach") }.unwrap();
    assert_eq!(attach(9999, &[1, 1]), 0);
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "opencl" => opencl(),
        "nested" => (0..1000).for_each(|_| {
            scope!("parent");
            scope!("child");
            scope!("grandchild");
        }),
        "named" => std::env::args().skip(2).for_each(|name| {
            (0..20).for_each(|_| {
                scope!(name);
            })
        }),
        "deep" => {
            let timers: Vec<_> = (0..10_000)
                .map(|depth| kernelscope::Timer::start(format!("level {depth}")))
                .collect();
            timers.into_iter().rev().for_each(drop);
        }
        "phases" => {
            for name in ["early", "inside", "late"] {
                work(1);
                drop(kernelscope::Timer::start(name));
                std::io::Write::write_all(&mut std::io::stdout(), b"waiting\n").unwrap();
                std::io::stdin().read_line(&mut String::new()).unwrap();
            }
        }
        "fork" => fork(),
        "twice" => work(2),
        "other-version" => other_version(),
        "killed" => {
            kernelscope::set_tag("from", "the program");
            scope!("main");
            work(100);
            assert_eq!(std::fs::read_dir("/proc/self/task").unwrap().count(), 1);
            // SAFETY: it only ends this process.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        "save" => {
            work(7);
            kernelscope::record_operation(Operation::Fill, Duration::from_millis(1), 64);
            let report = kernelscope::report();
            report.save("own.kscope").unwrap();
            println!("{}", serde_json::to_string(&report).unwrap());
        }
        other => panic!("no scenario {other}"),
    }
}
