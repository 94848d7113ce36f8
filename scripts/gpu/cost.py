"""What profiling costs, beside the frameworks' own profilers."""

from statistics import median

from .harness import Trial, need, python

ROUNDS = 2


def table(trial: Trial, tools: dict[str, list[str]]) -> str:
    """Microseconds for each workload, and what each tool adds to the first."""
    rounds = [
        {tool: trial.bare(*command) for tool, command in tools.items()} for _ in range(ROUNDS)
    ]
    workloads = list(rounds[0]["bare"])
    lines = [f"{'µs':26}" + "".join(f"{name:>22}" for name in workloads)]
    for tool in tools:
        cells = []
        for name in workloads:
            bare, figure = (median(one[which][name] for one in rounds) for which in ("bare", tool))
            cells.append(
                f"{figure:.2f}"
                if tool == "bare"
                else f"{figure - bare:+.2f} ({figure / bare - 1:+.1%})"
            )
        lines.append(f"{tool:26}" + "".join(f"{cell:>22}" for cell in cells))
    return "".join(f"\n    {line}" for line in lines)


def under_kernelscope(trial: Trial, command: list[str], *options: str) -> list[str]:
    return [trial.binary, "run", "-o", "/dev/null", *options, "--", *command]


def torch_cost(trial: Trial) -> str:
    need("torch", "triton")
    command = python("on_torch", "cost")
    tools = {
        "bare": command,
        "kernelscope": under_kernelscope(trial, command),
        "kernelscope --cuda graphs": under_kernelscope(trial, command, "--cuda", "graphs"),
        "torch.profiler": [*command, "torch.profiler"],
        "Proton": [*command, "Proton"],
    }
    return table(trial, tools)


def jax_cost(trial: Trial) -> str:
    """XLA makes an NVTX range of each operation once a tool listens."""
    need("jax")
    command = python("arrays", "jax_cost")
    tools = {
        "bare": command,
        "kernelscope": under_kernelscope(trial, command),
        "kernelscope without NVTX": under_kernelscope(
            trial, ["env", "-u", "NVTX_INJECTION64_PATH", *command]
        ),
    }
    return table(trial, tools)
