//! Vectorization on CPU devices, and what a program can see of the sampler.
#![cfg(target_arch = "x86_64")]

mod support;

use support::{Driver, Setting};

const WIDTHS: [(&str, u32, u32); 3] =
    [("scalar", 0, 1), ("four_floats", 128, 4), ("four_doubles", 256, 4)];
/// No signal was handled, no sleep was interrupted, and no signal is pending.
const UNDISTURBED: &str = "0 0 0\n";

#[test]
fn kernels_that_take_turns_each_get_their_own_width() {
    for driver in [Driver::Pocl, Driver::Intel] {
        let run = Setting::new(driver).profile("sampled", &[]);
        assert_eq!(run.stdout(), UNDISTURBED);
        for (name, bits, lanes) in WIDTHS {
            assert_has!(run.report.kernel(name), {
                "use_vectorization": bits > 0, "vector_width": bits, "vectorization_factor": lanes,
            });
        }
    }
}

#[test]
fn kernels_that_overlap_get_their_own_width_or_none() {
    for driver in [Driver::Pocl, Driver::Intel] {
        let run = Setting::new(driver).profile("sampled", &["overlaps"]);
        for (name, bits, _) in WIDTHS {
            let width = &run.report.kernel(name)["vector_width"];
            assert!(width.is_null() || width == bits, "{name}: {width}");
        }
    }
}

#[test]
fn a_program_that_uses_the_signal_is_not_sampled() {
    let pocl = || Setting::new(Driver::Pocl);
    for (setting, mode) in
        [(pocl(), "handles"), (pocl(), "blocks"), (pocl().with("KERNELSCOPE_SAMPLING", "0"), "")]
    {
        let run = setting.profile("sampled", &[mode]);
        assert_eq!(run.stdout(), UNDISTURBED);
        assert_has!(run.report.kernel("scalar"), { "use_vectorization": null, "packed_time_share": null });
    }
}

#[test]
fn kernels_are_sampled_when_the_loader_has_several_drivers_to_sort() {
    let setting = Setting::new(Driver::Pocl);

    setting.install("second", &Driver::Null.library());
    let run = setting.with("NULL_DRIVER_EMPTY", "1").profile("sampled", &[]);
    assert_eq!(run.stdout(), UNDISTURBED);
    assert_has!(run.report.kernel("four_floats"), { "vector_width": 128 });
}
