//! Finding out which commands have ended must cost the program nothing, and change nothing.

mod support;

use support::{Driver, Setting, program};

fn on_scripted_gpu(platform: &str, order: &str) -> support::Profiled {
    let setting = Setting::new(Driver::Null).with("GPU_DRIVER", platform);
    setting.install("driver", &program("gpu_driver"));
    setting.try_profile(program("backlog"), &[order])
}

#[test]
fn polling_neither_flushes_nor_stalls_a_gpu_driver_and_a_kill_loses_nothing() {
    for platform in ["rusticl", "AMD Accelerated Parallel Processing", "Intel(R) OpenCL Graphics"] {
        for order in ["in-order", "out-of-order"] {
            let run = on_scripted_gpu(platform, order);
            assert_eq!(run.stdout(), "0 flushes, 0 stalls\n", "{platform}, {order}");
            assert_has!(run.report.kernel("spin")["timing"], { "count": 10_000 });
        }
    }
    // The driver does notice the way in which other platforms are polled.
    assert!(!on_scripted_gpu("another", "in-order").stdout().starts_with("0 "));
}

#[test]
fn the_probes_queries_for_a_launch_do_not_grow_with_the_objects_that_are_alive() {
    for kind in ["queues", "stuck", "stuck-queues"] {
        let queries = |count| {
            let setting = Setting::new(Driver::Null).with("NULL_DRIVER_AUDIT", "queries");
            let run = setting.profile("crowd", &[kind, count]);
            assert_has!(run.report.kernel("spin")["timing"], { "count": 20_000 });
            run.stdout().trim().parse::<f64>().unwrap()
        };
        let (one, many) = (queries("1"), queries("5000"));
        assert!(many < 2.0 * one, "{kind}: {one} queries with one, {many} with many");
    }
}
