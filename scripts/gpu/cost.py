"""What profiling costs, beside the frameworks' own profilers."""

from contextlib import ExitStack
from statistics import median

from .frameworks import JAX
from .harness import Trial, need, python

PROCESSES, ROUNDS = 3, 7


def table(trial: Trial, tools: dict[str, list[str]]) -> str:
    """Microseconds for each workload, and what each tool adds to the first. The machine's speed
    drifts and differs between processes, so several of each stay alive and take turns."""
    with ExitStack() as stack:
        teams = [
            {
                tool: stack.enter_context(trial.talk(*command, **JAX))
                for tool, command in tools.items()
            }
            for _ in range(PROCESSES)
        ]
        turns = [{tool: ask() for tool, ask in team.items()} for team in teams * (1 + ROUNDS)]
    # During the first round, others were still starting.
    rounds = turns[PROCESSES:]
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
    """XLA makes an NVTX range of each operation once a tool listens. `--cuda off` leaves only those."""
    need("jax")
    command = python("arrays", "jax_cost")
    tools = {
        "bare": command,
        "kernelscope": under_kernelscope(trial, command),
        "kernelscope --cuda graphs": under_kernelscope(trial, command, "--cuda", "graphs"),
        "kernelscope --cuda off": under_kernelscope(trial, command, "--cuda", "off"),
    }
    return table(trial, tools)
