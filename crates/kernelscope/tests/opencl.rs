//! The `opencl3` adapters, on the system's first device.
#![allow(unsafe_code)]

use std::sync::Arc;

use kernelscope::opencl::{OpenClMemory, build_program};
use kernelscope::{KernelCache, Pool};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::event::{Event, create_user_event, set_user_event_status};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::ClMem;
use opencl3::types::CL_BLOCKING;

const SOURCE: &str = "#warning marker\nkernel void set(global int *out) { *out = N; }";

fn new_context() -> (Arc<Context>, [Arc<CommandQueue>; 2], Pool<OpenClMemory<i32>>) {
    static DEVICE: std::sync::LazyLock<Device> = std::sync::LazyLock::new(|| {
        Device::new(get_all_devices(CL_DEVICE_TYPE_ALL).expect("PoCL is missing")[0])
    });
    let context = Arc::new(Context::from_device(&DEVICE).unwrap());
    let queues = [(); 2].map(|()| Arc::new(CommandQueue::create_default(&context, 0).unwrap()));
    let pool = Pool::new(OpenClMemory::new(context.clone(), queues.clone()), 1 << 20);
    (context, queues, pool)
}

#[test]
fn a_cached_program_runs_in_a_new_context_and_keeps_its_log() {
    let folder = tempfile::tempdir().unwrap();
    for (value, hits) in [(1, 0), (1, 1), (2, 0)] {
        let cache = KernelCache::builder().directory(folder.path()).build();
        let (context, [queue, _], pool) = new_context();
        let built = build_program(&cache, &context, SOURCE, &format!("-DN={value}")).unwrap();
        let (kernel, out, mut result) =
            (Kernel::create(&built.program, "set").unwrap(), pool.take(4).unwrap(), [0]);
        // SAFETY: the kernel writes one integer to a buffer that has room for it, and the read blocks.
        unsafe {
            ExecuteKernel::new(&kernel)
                .set_arg(&*out)
                .set_global_work_size(1)
                .enqueue_nd_range(&queue)
                .unwrap();
            queue.enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut result, &[]).unwrap();
        }
        assert_eq!((result[0], cache.statistics()[0].cache_hits), (value, hits));
        assert!(built.log.contains("marker"));
        assert!(
            build_program(&cache, &context, "#error broken", "")
                .unwrap_err()
                .log
                .contains("broken")
        );
    }
}

#[test]
fn a_buffer_is_not_lent_again_while_a_queue_may_still_use_it() {
    let (context, [_, queue], pool) = new_context();
    let gate = Event::new(create_user_event(context.get()).unwrap());
    let mut buffer = pool.take(4096).unwrap();
    let in_use = buffer.get();
    // SAFETY: the fill is within the buffer.
    unsafe { queue.enqueue_fill_buffer(&mut buffer, &[1], 0, 4096, &[gate.get()]) }.unwrap();
    drop(buffer);
    let other = pool.take(4096).unwrap();
    assert_ne!(other.get(), in_use);

    set_user_event_status(gate.get(), 0).unwrap();
    kernelscope::PoolMemory::wait(pool.memory());
    assert_eq!(pool.take(4096).unwrap().get(), in_use);
}

#[test]
fn a_buffer_goes_back_to_its_own_contexts_pool() {
    let [(first_context, _, first), (_, _, second)] = [(); 2].map(|()| new_context());
    let buffer = first.take(4096).unwrap();
    let in_second = second.take(4096).unwrap();
    drop(buffer);
    assert_eq!([&first, &second].map(|pool| pool.statistics().idle_bytes), [4096, 0]);
    assert_ne!(second.take(4096).unwrap().context().unwrap(), first_context.get());
    drop(in_second);
}
