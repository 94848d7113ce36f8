"""The checks that need no framework. All but three also run on the tests' stand-in driver."""

import shutil
import signal

from .harness import MIB, PROGRAMS, Profiled, Trial, Unavailable, python


def expect_known(trial: Trial, run: Profiled) -> str:
    trial.expect_whole(run)
    add, memory = run.kernel("add"), run.row("memory", "kernel_name", "add")
    trial.expect(
        "add's outcomes", (add["successful_executions"], add["failed_executions"]), (101, 1)
    )
    trial.expect("add's size", add["variants"][0]["global_size"], [1024])
    trial.expect("add's library", add["library"], None)
    trial.expect(
        "add's memory", (memory["usage_basis"], memory["peak_memory_usage"]), ("arguments", 3 * MIB)
    )
    trial.expect("the graph's launches", run.kernel("node")["total_executions"], 30)
    moved = {"transfer_host_to_device": MIB, "transfer_device_to_host": MIB, "fill": 2 * MIB}
    for kind, size in moved.items():
        trial.expect(f"{kind}'s bytes", run.row("operations", "operation", kind)["bytes"], size)
    trial.expect("the findings", run.findings, [])
    return f"{add['device']}, {run.report['run']['devices'][0]['driver']}"


def counts(trial: Trial) -> str:
    return expect_known(trial, trial.profile(*python("driver", "known")))


def compiled(trial: Trial, name: str) -> str:
    if shutil.which("nvcc") is None:
        raise Unavailable("there is no nvcc")
    trial.run("nvcc", "-O2", "-arch=native", "-o", name, str(PROGRAMS / f"{name}.cu"))
    return f"./{name}"


def cuda_c(trial: Trial) -> str:
    return expect_known(trial, trial.profile(compiled(trial, "known")))


def times(trial: Trial) -> str:
    run = trial.profile(*python("driver", "timed"))
    trial.expect_whole(run)
    ours, theirs = run.kernel("spin")["total_execution_time_ms"], run.result["event_ms"]
    trial.expect_near("the kernels' time", ours, theirs, 0.02)
    trial.expect("the findings", run.findings, ["low_occupancy"])
    return f"{ours / theirs:.4f} of the time between CUDA's events"


def waits(trial: Trial) -> str:
    shares = {}
    for mode in ("pageable", "pinned", "queue_full", "frees"):
        run = trial.profile(*python("driver", mode))
        trial.expect_whole(run)
        blocked, waiting = run.result["blocked_ms"], run.report["run"]["host"]["waiting_ms"]
        trial.expect_near(f"{mode}: the waiting", waiting, blocked, 0.1)
        shares[mode] = f"{waiting / blocked:.2f}"
    return f"waiting over the time in blocked calls: {shares}"


def kill(trial: Trial) -> str:
    run = trial.profile(*python("driver", "killed"), status=-signal.SIGKILL)
    trial.expect("the timed kernels", run.kernel("add")["timing"]["count"], 100)
    return "100 kernels are kept"


def fault(trial: Trial) -> str:
    run = trial.profile(*python("driver", "fault"))
    trial.expect("the program's error", run.result, trial.bare(*python("driver", "fault")))
    trial.expect("whether it is reported", "had last launched stray" in run.notices, True)
    trial.expect("the timed kernels", run.kernel("add")["timing"]["count"], 100)
    return run.notices


def unfinished(trial: Trial) -> str:
    run = trial.profile(*python("driver", "unfinished"))
    trial.expect("the timed kernels", run.kernel("add")["timing"]["count"], 100)
    trial.expect("the unfinished ones", run.kernel("spin")["unfinished_executions"], 1)
    trial.expect("the dropped records", run.report["run"]["lost"]["dropped"], 0)
    trial.expect("the notices", run.notices, "")
    return "a kernel that runs at exit is unfinished"


def reset(trial: Trial) -> str:
    run = trial.profile(*python("driver", "reset"))
    trial.expect_whole(run)
    trial.expect("the timed kernels", run.kernel("add")["timing"]["count"], 100)
    trial.expect("the live memory", run.report["device_memory"]["live_bytes"], 0)
    return "a context's end loses nothing"


def jit_cache(trial: Trial) -> str:
    for wanted in ((0, 1), (1, 0)):
        run = trial.profile(*python("driver", "known"), CUDA_CACHE_PATH=str(trial.folder / "jit"))
        cache = run.row("caches", "name", "observed")
        trial.expect("hits and misses", (cache["cache_hits"], cache["cache_misses"]), wanted)
    return "one miss, and then one hit"


def whole_graphs(trial: Trial) -> str:
    run = trial.profile(*python("driver", "known"), options=("--cuda", "graphs"))
    trial.expect_whole(run)
    trial.expect("the timed graphs", run.kernel("(graph")["timing"]["count"], 10)
    trial.expect("all launches", run.launches, 112)
    return "ten replays are ten launches"


def occupancy(trial: Trial) -> str:
    run = trial.profile(*python("driver", "occupancy"))
    for name, share in run.result.items():
        ours = next(row for row in run.report["kernels"] if row["kernel_name"] == name)
        trial.expect(f"{name}'s occupancy", ours["variants"][0]["occupancy"], share)
    return f"{len(run.result)} launches agree with the driver's own figure"


def causes(trial: Trial) -> str:
    program = compiled(trial, "causes")
    wanted = {
        "small_blocks": "low_occupancy",
        "much_shared": "low_occupancy",
        "many_registers": "low_occupancy",
        "small_grid": "low_occupancy",
        "spills": "register_spills",
    }
    gains = {}
    for name, kind in wanted.items():
        faulty, mended = (trial.profile(program, name, state) for state in ("faulty", "mended"))
        trial.expect(f"{name}'s findings", (faulty.findings, mended.findings), ([kind], []))
        before, after = (
            run.report["kernels"][0]["average_execution_time_ms"] for run in (faulty, mended)
        )
        gains[name] = round(before / after, 1)
    return f"times as fast when mended: {gains}"


def soak(trial: Trial) -> str:
    run = trial.profile(*python("driver", "soak", str(trial.soak_kernels)), dump=False)
    trial.expect_whole(run)
    trial.expect("the timed kernels", run.kernel("node")["timing"]["count"], trial.soak_kernels)
    growth, (early, late) = run.result["growth"], run.result["cpu_seconds"]
    trial.expect(
        "the growth over 64 MiB", {side: n for side, n in growth.items() if n > 64 * MIB}, {}
    )
    trial.expect("whether CPU use has grown", late > 1.5 * early + 0.1, False)
    grew = ", ".join(f"{side} grew {size / MIB:.1f} MiB" for side, size in growth.items())
    return f"{grew}; the second tenth took {early:.2f} s of CPU and the last {late:.2f} s"


def opencl(trial: Trial) -> str:
    vendors = trial.folder / "vendors"
    vendors.mkdir()
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    setting = f"OCL_ICD_VENDORS={vendors}/"
    lines = trial.run("env", setting, "sh", "-c", '"$0" doctor; true', trial.binary).splitlines()
    found = [line for line in lines if "(NVIDIA CUDA)" in line]
    if not found:
        raise Unavailable("there is no OpenCL loader, or NVIDIA's driver offers it no device")
    trial.expect("doctor's verdict", found[0].split()[0], "ok")
    trial.run("env", setting, trial.binary, "demo")
    demo = Profiled(trial.report("demo.kscope"), None)
    trial.expect_whole(demo)
    trial.expect("the demo's launches", demo.launches, 300)
    return found[0].split(maxsplit=1)[1]
