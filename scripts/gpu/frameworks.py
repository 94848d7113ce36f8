"""Workloads for gpu-check: `frameworks.py NAME [profiled | STEPS]`."""

import contextlib
import json
import statistics
import sys
import time

name, option = sys.argv[1], "".join(sys.argv[2:])

if name == "cupy":
    import cupy

    values = cupy.zeros(1 << 20)
    for _ in range(int(option)):
        values += 1
    cupy.cuda.Device().synchronize()
    sys.exit()

if name == "jax":
    import jax

    values, double = jax.numpy.ones(1 << 20), jax.jit(lambda values: 2 * values + 1)
    for _ in range(int(option)):
        values = double(values)
    values.block_until_ready()
    sys.exit()

import torch


def training(compiled=False):
    layers = [part for _ in range(8) for part in (torch.nn.Linear(4096, 4096), torch.nn.GELU())]
    model, batch = torch.nn.Sequential(*layers).cuda(), torch.ones(1024, 4096, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    forward = torch.compile(model) if compiled else model

    def step():
        # Otherwise the backward pass has a thread of its own, which is outside the NVTX range.
        with torch.autograd.set_multithreading_enabled(False):
            optimizer.zero_grad()
            forward(batch).sum().backward()
            optimizer.step()

    return step


def graphs():
    matrix, graph = torch.ones(2048, 2048, device="cuda"), torch.cuda.CUDAGraph()
    torch.mm(matrix, matrix)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        torch.mm(matrix, matrix).relu_()
    return graph.replay


if name == "triton":
    import triton
    import triton.language as tl

    @triton.jit
    def raise_by_one(pointer):
        places = pointer + tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(places, tl.load(places) + 1)


def tritons():
    values = torch.zeros(1 << 28, device="cuda")
    return lambda: raise_by_one[(1 << 18,)](values)


def profiler():
    if option != "profiled":
        return contextlib.nullcontext()
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def seconds_each(step, times):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(times):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


if name == "cost":
    tiny, step = torch.zeros(1, device="cuda"), training()
    seconds_each(step, 5)
    with profiler():
        launch = statistics.median(seconds_each(tiny.neg_, 10_000) for _ in range(5))
        whole = statistics.median(seconds_each(step, 10) for _ in range(5))
    print(json.dumps({"launch_us": 1e6 * launch, "step_ms": 1e3 * whole}))
else:
    makers = {
        "eager": training,
        "compiled": lambda: training(True),
        "graphs": graphs,
        "triton": tritons,
    }
    step = makers[name]()
    seconds_each(step, 10)
    with profiler() as seen, torch.cuda.nvtx.range("measured"):
        seconds_each(step, 100)
    if seen:
        on_device = [
            event for event in seen.events() if event.device_type == torch.autograd.DeviceType.CUDA
        ]
        print(
            json.dumps(
                {"device_ms": sum(event.time_range.elapsed_us() for event in on_device) / 1e3}
            )
        )
