"""The checks of PyTorch, Triton, CuPy and JAX."""

import signal

from .harness import MIB, Profiled, Trial, need, python

# XLA would take most of the memory from the checks beside it.
JAX = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
GPU_FINDINGS = {"low_occupancy", "register_spills", "unstable_timing"}


def torch(trial: Trial, mode: str, **variables: str) -> Profiled:
    need("torch")
    run = trial.profile(*python("on_torch", mode), options=(), status=0, dump=True, **variables)
    trial.expect_whole(run)
    return run


def expect_peak(trial: Trial, run: Profiled) -> None:
    allocator = run.row("allocators", "name", "PyTorch")
    trial.expect("the allocator's peak", allocator["peak_in_use_bytes"], run.result["peak_bytes"])


def training(trial: Trial) -> str:
    """With the backward pass on its own thread, as it is by default."""
    run = torch(trial, "training")
    ours = run.report["run"]["devices"][0]["busy_ms"] / run.result["steps"]
    trial.expect_near("a step's device time", ours, run.result["event_ms"], 0.03)
    expect_peak(trial, run)
    trial.expect("the findings", run.findings, [])
    return f"{ours / run.result['event_ms']:.3f} of the time between CUDA's events"


def triton(trial: Trial) -> str:
    need("triton")
    run = torch(trial, "triton", TRITON_CACHE_DIR=str(trial.folder / "triton"))
    kernel, cache = run.kernel("raise_by_one"), run.row("caches", "name", "triton")
    trial.expect_near(
        "its time", kernel["timing"]["median_duration_ms"], run.result["event_ms"], 0.03
    )
    trial.expect("its launches", kernel["total_executions"], run.result["steps"])
    trial.expect("hits and misses", (cache["cache_hits"], cache["cache_misses"]), (0, 1))
    trial.expect("the findings", run.findings, [])
    return f"{kernel['timing']['median_duration_ms'] / run.result['event_ms']:.3f} of CUDA's events"


def torch_compile(trial: Trial) -> str:
    """With `mode="reduce-overhead"`, and with compiles both in the process and in its workers."""
    need("triton")
    folder, words = trial.folder / "inductor", []
    for state in ("cold", "warm"):
        run = torch(
            trial,
            "compiled",
            TORCHINDUCTOR_CACHE_DIR=str(folder),
            TORCHINDUCTOR_COMPILE_THREADS="2",
        )
        caches = {
            row["name"]: [row["cache_hits"], row["cache_misses"]] for row in run.report["caches"]
        }
        trial.expect(f"{state}: Inductor's cache", caches.get("inductor"), run.result["graphs"])
        built = len(list(folder.glob("triton/*/*/*.cubin"))) if state == "cold" else 0
        trial.expect(f"{state}: Triton's misses", caches.get("triton", [0, 0])[1], built)
        building = run.report["run"]["host"]["building_ms"]
        trial.expect_near(f"{state}: the building", building, run.result["compile_ms"], 0.5)
        replayed = sum(
            row["total_executions"]
            for row in run.report["kernels"]
            if "fused" in row["kernel_name"]
        )
        trial.expect(
            f"{state}: whether the replays are seen", replayed >= run.result["steps"], True
        )
        words.append(f"{state} {caches}, building {building:.0f} ms")
    return "; ".join(words)


def own_profiler(trial: Trial, command: list[str], **variables: str) -> str:
    bare = trial.bare(*command, **variables)
    trial.expect("whether it works alone", bare["kernels"] > 0, True)
    for options, words in (((), "made way"), (("--cuda", "off"), "--cuda off")):
        run = trial.profile(*command, options=options, status=0, dump=True, **variables)
        trial.expect(f"its own profile with {options}", run.result, bare)
        trial.expect(f"whether the notice says {words!r}", words in run.notices, True)
    return f"it sees its {bare['kernels']} kernels as it does alone"


def torch_profiler(trial: Trial) -> str:
    need("torch")
    return own_profiler(trial, python("on_torch", "torch_profiler"))


def proton(trial: Trial) -> str:
    need("torch", "triton")
    return own_profiler(trial, python("on_torch", "proton"))


def jax_profiler(trial: Trial) -> str:
    need("jax")
    return own_profiler(trial, python("arrays", "jax_profiler"), **JAX)


def data_loader(trial: Trial) -> str:
    run = torch(trial, "data_loader")
    uploads = run.row("operations", "operation", "transfer_host_to_device")
    trial.expect("the uploads", (uploads["count"], uploads["bytes"]), (64, 64 * MIB))
    trial.expect("whether it is complete", run.report["run"]["complete"], True)
    return "workers forked after CUDA's start change nothing"


def torch_kill(trial: Trial) -> str:
    need("torch")
    run = trial.profile(*python("on_torch", "killed"), status=-signal.SIGKILL)
    expect_peak(trial, run)
    trial.expect(
        "the timed kernels", run.kernel("vectorized_elementwise<neg")["timing"]["count"], 100
    )
    return "the kernels and the allocator's peak are kept"


def models(trial: Trial) -> str:
    need("torchvision", "transformers")
    run = torch(trial, "models")
    trial.expect("the findings about libraries' kernels", GPU_FINDINGS & set(run.findings), set())
    users = [row["display_name"] for row in run.report["kernels"] if row["library"] is None]
    trial.expect("the kernels of no library", users, [])
    return f"{len(run.report['kernels'])} kernels; findings: {run.findings}"


def host_bound(trial: Trial) -> str:
    """Follows the finding's advice."""
    eager, graph = torch(trial, "eager_loop"), torch(trial, "graph_loop")
    trial.expect("the findings", (eager.findings, graph.findings), (["host_bound"], []))
    estimate = eager.report["findings"][0]["estimated_saving_ms"]
    saved = eager.result["loop_ms"] - graph.result["loop_ms"]
    trial.expect_near("the estimated saving", estimate, saved, 0.5)
    return f"a graph saved {saved:.0f} ms of {eager.result['loop_ms']:.0f}; the estimate was {estimate:.0f}"


def counted(trial: Trial, library: str, **variables: str) -> str:
    need(library)
    # What 200 more steps add is free of set-up.
    few, many = (
        trial.profile(
            *python("arrays", library, steps), options=(), status=0, dump=True, **variables
        )
        for steps in ("100", "300")
    )
    trial.expect_whole(many)
    trial.expect("the launches of 200 steps", many.launches - few.launches, 200)
    trial.expect("the basis", many.report["memory"][0]["usage_basis"], "process")
    return f"one launch for each step, of {many.report['kernels'][0]['library']}"


def cupy(trial: Trial) -> str:
    return counted(trial, "cupy")


def jax(trial: Trial) -> str:
    return counted(trial, "jax", **JAX)
