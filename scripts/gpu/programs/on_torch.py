"""`on_torch.py MODE`: programs on PyTorch."""

import json
import os
import signal
import sys
import time
from functools import partial

import torch
from rounds import serve

if sys.argv[1] == "triton":
    import triton as triton_module
    import triton.language as tl

    @triton_module.jit
    def raise_by_one(pointer):
        places = pointer + tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(places, tl.load(places) + 1)


def seconds_each(step, times):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(times):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def by_events(step):
    """A step's time by CUDA's events, which owe nothing to CUPTI."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(3):
        step()
    start.record()
    for _ in range(50):
        step()
    end.record()
    end.synchronize()
    return {"event_ms": start.elapsed_time(end) / 50, "steps": 53}


def peak():
    return {"peak_bytes": torch.cuda.max_memory_allocated()}


def trainer(model, loss):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def layers(width):
    linear = (torch.nn.Linear(width, width, device="cuda") for _ in range(8))
    return torch.nn.Sequential(*(part for layer in linear for part in (layer, torch.nn.GELU())))


def training_step():
    model, batch = layers(4096), torch.randn(1024, 4096, device="cuda")
    return trainer(model, lambda: model(batch).sum())


def training():
    return by_events(training_step()) | peak()


def triton():
    values = torch.zeros(1 << 28, device="cuda")
    return by_events(lambda: raise_by_one[(1 << 18,)](values))


def compiled():
    from torch._dynamo.utils import counters
    from torch._inductor import async_compile

    model, batch = layers(256), torch.randn(64, 256, device="cuda")
    first_calls = 0.0
    for function in (model, lambda values: values.softmax(1).cumsum(0).sin()):
        function = torch.compile(function, mode="reduce-overhead", fullgraph=True)
        with torch.no_grad():
            first_calls += seconds_each(lambda f=function: f(batch), 1)
            seconds_each(lambda f=function: f(batch), 2000)
        # The second is compiled by workers.
        async_compile.AsyncCompile.wait_pool_ready()
    graphs = [counters["inductor"][f"fxgraph_cache_{outcome}"] for outcome in ("hit", "miss")]
    return {"graphs": graphs, "compile_ms": 1e3 * first_calls, "steps": 4000}


def cuda_profiler():
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def torch_profiler():
    tiny = torch.zeros(1, device="cuda")
    with cuda_profiler() as profile:
        seconds_each(tiny.neg_, 10)
    return {"kernels": sum("neg_kernel" in event.name for event in profile.events())}


def proton():
    import triton.profiler

    tiny = torch.zeros(1, device="cuda")
    triton.profiler.start("proton")
    seconds_each(tiny.neg_, 10)
    triton.profiler.finalize()
    with open("proton.hatchet") as file:
        kernels = json.load(file)[0]["children"]
    return {"kernels": sum(kernel["metrics"]["count"] for kernel in kernels)}


def data_loader():
    total = torch.zeros(1, device="cuda")
    rows = torch.utils.data.TensorDataset(torch.ones(32, 1 << 18))
    loader = torch.utils.data.DataLoader(rows, num_workers=2, pin_memory=True)
    for _ in range(2):
        for (batch,) in loader:
            total += batch.cuda(non_blocking=True).sum()
    return {"total": total.item()}


def killed():
    values = torch.zeros(1 << 24, device="cuda")
    seconds_each(values.neg, 100)
    print(json.dumps(peak()), flush=True)
    for _ in range(100):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)


def models():
    import torchvision
    import transformers

    resnet, images = (
        torchvision.models.resnet50().cuda(),
        torch.randn(64, 3, 224, 224, device="cuda"),
    )
    seconds_each(trainer(resnet, lambda: resnet(images).logsumexp(1).sum()), 20)
    with torch.device("cuda"):
        gpt = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    tokens = torch.randint(50_000, (8, 512), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        seconds_each(trainer(gpt, lambda: gpt(tokens, labels=tokens).loss), 20)
    gpt.eval().generate(tokens[:1, :8], max_new_tokens=200, min_new_tokens=200, pad_token_id=0)


def small_model():
    model, batch = layers(256).requires_grad_(False), torch.randn(8, 256, device="cuda")
    seconds_each(lambda: model(batch), 3)
    return lambda: model(batch)


def captured(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def eager_loop():
    return {"loop_ms": 1e3 * 6000 * seconds_each(small_model(), 6000)}


def graph_loop():
    return {"loop_ms": 1e3 * 6000 * seconds_each(captured(small_model()), 6000)}


def cost(profiler=None):
    tiny = torch.zeros(1, device="cuda")
    if profiler == "Proton":
        import triton.profiler

        triton.profiler.start("proton")
    workloads = {
        "a tiny launch": (tiny.neg_, 4000),
        "a graph of 100": (captured(lambda: [tiny.neg_() for _ in range(100)]), 100),
        "a training step": (training_step(), 3),
    }
    for step, _ in workloads.values():
        step()
    if profiler == "torch.profiler":
        cuda_profiler().start()
    serve({name: partial(seconds_each, *workload) for name, workload in workloads.items()})


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
