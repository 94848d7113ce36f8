//! C++ kernels' display names, in tables and wherever a kernel is asked for.

mod support;

use std::fs;

use support::cuda::Cuda;
use support::{succeed, text};

const GELU: &str = "_ZN2at6native29vectorized_elementwise_kernelILi4EZZZNS0_18GeluCUDAKernelImplERNS_18TensorIteratorBaseENS0_8GeluTypeEENKUlvE0_clEvENKUlvE0_clEvEUlfE_St5arrayIPcLm2EEEEviT0_T1_";
const ADD_FLOATS: &str = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_";
const ADD_DOUBLES: &str = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIdEESt5arrayIPcLm3EEEEviT0_T1_";

#[test]
fn tables_show_the_operation_and_filters_and_budgets_take_either_name() {
    let setting = Cuda::V13.setting();
    let lines = [GELU, ADD_FLOATS, ADD_DOUBLES].map(|name| format!("{name} 1000 128 0 32 0\n"));
    fs::write(setting.path("lines"), lines.concat()).unwrap();
    let run = setting
        .try_profile("sh", &["-c", "exec $0 listed 90 <lines", Cuda::V13.app().to_str().unwrap()]);
    for name in ["<Gelu>", "<add, float>", "<add, double>"] {
        assert!(run.summary().contains(&format!(" vectorized_elementwise{name} 100 ms")));
    }

    let count = |option, name| setting.report(&["run.kscope", option, name]).rows("kernels").len();
    let whole =
        setting.report(&["run.kscope", "--filter", "gelu"])["kernels"][0]["kernel_name"].clone();
    let whole = whole.as_str().unwrap();
    assert!(whole.starts_with("void at::native::vectorized_elementwise_kernel<4, "));
    assert_eq!([count("--filter", "<add, "), count("--filter", "CUDAFunctor_add")], [2, 2]);
    assert_eq!(
        [count("--kernel", "vectorized_elementwise<Gelu>"), count("--kernel", whole)],
        [1, 1]
    );

    for choice in [
        "name = 'vectorized_elementwise<Gelu>'",
        "pattern = '*<Gelu>'",
        &format!("name = '{whole}'"),
    ] {
        fs::write(setting.path("budget.toml"), format!("[[kernel]]\n{choice}\np99_ms = 0.5\n"))
            .unwrap();
        let output = setting
            .kernelscope(&["check", "run.kscope", "--budget", "budget.toml"])
            .output()
            .unwrap();
        assert!(text(&output.stdout).contains("vectorized_elementwise<Gelu>   BROKEN"));
    }
    let compared = setting.kernelscope(&["diff", "run.kscope", "run.kscope"]);
    assert!(succeed(&mut { compared }).contains("vectorized_elementwise<add, float>"));
}
