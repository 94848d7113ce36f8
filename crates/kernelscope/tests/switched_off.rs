//! Recording that is off, at run time or with the feature, records nothing and changes nothing.

#[kernelscope::kernel]
fn double(values: &mut [u32]) {
    values.iter_mut().for_each(|value| *value *= 2);
}

#[test]
fn nothing_is_recorded_and_kernels_still_run() {
    let begun_before = kernelscope::Timer::start("begun before");
    if !cfg!(feature = "off") {
        kernelscope::set_enabled(false);
    }
    let name = || -> String { unreachable!("the name is not worked out") };
    kernelscope::scope!(name());
    kernelscope::scope!("{}", name());
    kernelscope::record_execution("k", std::time::Duration::ZERO, true, None);
    let mut values = [1; 100];
    double(&mut values);
    assert_eq!(values, [2; 100]);
    assert_eq!(kernelscope::Timer::start("timer").stop(), None);

    assert_eq!(begun_before.stop().is_none(), cfg!(feature = "off"));
    let report = kernelscope::report();
    assert_eq!(
        (report.scopes.len(), report.kernels.len()),
        (usize::from(!cfg!(feature = "off")), 0)
    );
}
