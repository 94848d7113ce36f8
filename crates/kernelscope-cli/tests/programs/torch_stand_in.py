"""The parts of PyTorch 2.11 that the probe reads or wraps, with their names and shapes.

`scripts/gpu-check` runs the same features on the real one.
"""

import atexit  # noqa: F401  (PyTorch imports these.)
import ctypes
import functools  # noqa: F401
import os  # noqa: F401
import sys
import time
from types import ModuleType, SimpleNamespace

driver = ctypes.CDLL("libcuda.so.1")
peaks, readings, graphs = [0, 0, 0], [], set()


def module(name, **members):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members)
    return sys.modules[name]


def memory_stats(device):
    readings.append(device)
    kinds = zip(("requested_bytes", "allocated_bytes", "reserved_bytes"), peaks)
    return {kind: {"all": {"peak": peak}} for kind, peak in kinds} | {"num_ooms": 3}


def allocate():
    peaks[:] = 1000, 1500, 2000


def reset_peaks():
    peaks[:] = 1, 1, 1


def await_reading():
    readings.clear()
    while not readings:
        time.sleep(0.01)


def launch():
    function, value = ctypes.c_void_p(), ctypes.c_uint64()
    driver.cuModuleGetFunction(ctypes.byref(function), None, b"add")
    arguments = (ctypes.c_void_p * 3)(*[ctypes.addressof(value)] * 3)
    driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)


def prepare_profiler(_, activities):
    if "CUDA" in activities:
        return driver.cuptiSubscribe(None, driver.cuptiGetLastError, None)
    return None


def start_profiler(activities):
    return profiler._prepare_profiler(None, activities)


class FxGraphCache:
    @staticmethod
    def load_with_key(key):
        return key if key in graphs else None, {}


def fx_codegen_and_compile(key):
    graphs.add(key)
    time.sleep(0.02)


def compile_model(key):
    handler.run_start_callbacks(None)
    time.sleep(0.05)
    if FxGraphCache().load_with_key(key)[0] is None:
        compile_fx.fx_codegen_and_compile(key)
    handler.run_end_callbacks(None)


handler = SimpleNamespace(run_start_callbacks=lambda _: None, run_end_callbacks=lambda _: None)
activity = SimpleNamespace(CUDA="CUDA")
module(
    "torch._C",
    _cuda_memoryStats=memory_stats,
    _cuda_getDeviceCount=lambda: 1,
    _cuda_getAllocatorBackend=lambda: "native",
)
module("torch.cuda", _initialized=True)
module("torch._dynamo.callback", callback_handler=handler)
module("torch._inductor.codecache", FxGraphCache=FxGraphCache)
compile_fx = module("torch._inductor.compile_fx", fx_codegen_and_compile=fx_codegen_and_compile)
profiler = module(
    "torch.autograd.profiler", _prepare_profiler=prepare_profiler, ProfilerActivity=activity
)
