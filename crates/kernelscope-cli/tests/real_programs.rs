//! Other people's programs give the same results under kernelscope, which counts as many launches
//! as reach the driver. `scripts/test-real-programs` runs these.

mod support;

use support::{Driver, Setting, program};

fn settings() -> impl Iterator<Item = Setting> {
    let both = |driver| [Setting::counting(driver), Setting::counting(driver).with_nvidia_loader()];
    [Driver::Pocl, Driver::Intel].into_iter().flat_map(both)
}

/// A benchmark's results are speeds, so only the words around them can be the same.
fn without_figures(output: &str) -> String {
    let words =
        output.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.filter(|word| !word.ends_with("H/s")).collect::<Vec<_>>().join(" ")
}

#[test]
fn clpeak() {
    for setting in settings() {
        let arguments = ["--global-bandwidth", "--transfer-bandwidth", "--kernel-latency"];
        setting.assert_same_result_and_count("clpeak", &arguments, without_figures);
    }
}

#[test]
fn clblast_gemm() {
    for setting in settings() {
        setting.assert_same_result_and_count(program("gemm"), &[], |output| output.into());
    }
}

#[test]
fn hashcat() {
    for setting in settings() {
        let common = "-m 0 -D 1 --force --quiet -n 16 -u 64";
        let benchmark = format!("-b {common}");
        let crack =
            format!("{common} --potfile-disable -a 3 e2fc714c4727ee9395f324cd2e7f331f ?l?l?l?l");
        let check = |line: &str, result: fn(&str) -> String| {
            setting.assert_same_result_and_count(
                "hashcat",
                &line.split(' ').collect::<Vec<_>>(),
                result,
            );
        };
        check(&benchmark, without_figures);
        check(&crack, |output| output.lines().find(|line| line.ends_with(":abcd")).unwrap().into());
    }
}
