//! What the CUDA path costs by itself, on the stand-in driver. It says nothing of CUPTI's own cost,
//! which `scripts/gpu-check` measures.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Stdio;
use std::time::Instant;

use support::cuda::Cuda;
use support::succeed;

fn main() {
    for (what, mode, count) in
        [("graph kernels", "large_graph", 30_000_000), ("launches", "launches", 3_000_000)]
    {
        let (setting, arguments) = (Cuda::V13.setting(), [mode, &count.to_string()]);
        let seconds = support::median(5, || {
            let began = Instant::now();
            succeed(setting.profiling(Cuda::V13.app(), &arguments).stderr(Stdio::null()));
            let seconds = began.elapsed().as_secs_f64();
            let report = setting.report(&["run.kscope"]);
            report.assert_nothing_lost();
            assert_eq!(report.launches(), count);
            seconds
        });
        println!(
            "CUDA: {:.1}M {what} a second, with the making of their records",
            count as f64 / seconds / 1e6
        );
    }
}
