"""Workloads for gpu-check that need only NVIDIA's driver. known.cu does the same as `known`."""

from __future__ import annotations

import json
import os
import sys
from ctypes import CDLL, addressof, byref, c_int, c_size_t, c_void_p, create_string_buffer
from pathlib import Path
from typing import Any

MIB = 1 << 20
PTX = """
.version 7.0
.target sm_50
.address_size 64
.visible .entry add(.param .u64 a, .param .u64 b, .param .u32 length) { ret; }
.visible .entry node(.param .u64 a, .param .u64 b, .param .u32 length) { ret; }
"""
driver = CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    status = getattr(driver, name)(*arguments)
    if status != 0:
        sys.exit(f"{name} gave error {status}")


def made(name: str, *arguments: Any) -> c_void_p:
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result


call("cuInit", 0)
call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
module, stream = made("cuModuleLoadData", PTX.encode()), made("cuStreamCreate", 0)
add, node = (made("cuModuleGetFunction", module, name) for name in (b"add", b"node"))
first, second = (made("cuMemAlloc_v2", c_size_t(size)) for size in (MIB, 2 * MIB))
length = c_int(1024)
pointers = (c_void_p * 3)(*map(addressof, (first, second, length)))


def launch(function: c_void_p, block: int = 256) -> int:
    return int(driver.cuLaunchKernel(function, 4, 1, 1, block, 1, 1, 0, stream, pointers, None))


def graph_of(kernels: int) -> c_void_p:
    graph = c_void_p()
    call("cuStreamBeginCapture_v2", stream, 0)
    for _ in range(kernels):
        launch(node)
    call("cuStreamEndCapture", stream, byref(graph))
    return made("cuGraphInstantiateWithFlags", graph, c_size_t(0))


def replay(graph: c_void_p, times: int) -> None:
    for _ in range(times):
        call("cuGraphLaunch", graph, stream)
    call("cuStreamSynchronize", stream)


def known() -> None:
    host = create_string_buffer(MIB)
    call("cuMemcpyHtoD_v2", first, host, c_size_t(MIB))
    call("cuMemsetD8_v2", second, 0, c_size_t(2 * MIB))
    for _ in range(100):
        launch(add)
    launch(add, block=2048)
    replay(graph_of(3), 10)
    call("cuMemcpyDtoH_v2", host, first, c_size_t(MIB))


def memory() -> dict[str, int]:
    spare, everything = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(spare), byref(everything))
    pages = [
        int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        for pid in (os.getpid(), os.getppid())
    ]
    program, collector = (count * os.sysconf("SC_PAGE_SIZE") for count in pages)
    return {
        "the GPU": everything.value - spare.value,
        "the program": program,
        "kernelscope": collector,
    }


def soak(kernels: int) -> None:
    graph, replays = graph_of(1000), kernels // 1000
    replay(graph, replays // 10)
    warm = memory()
    replay(graph, replays - replays // 10)
    print(json.dumps({side: size - warm[side] for side, size in memory().items()}))


if sys.argv[1] == "known":
    known()
else:
    soak(int(sys.argv[2]))
