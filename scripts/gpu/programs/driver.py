"""`driver.py MODE`: programs that need only NVIDIA's driver. known.cu does the same as `known`."""

import json
import os
import signal
import sys
import time
from ctypes import CDLL, addressof, byref, c_float, c_int, c_size_t, c_void_p, create_string_buffer
from pathlib import Path

MIB = 1 << 20
MS = 1_000_000
PARAMETERS = "(.param .u64 a, .param .u64 b, .param .u32 length)"
# `spin` runs for `length` nanoseconds, and `stray` writes to address `length`.
PTX = f"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry add{PARAMETERS} {{ ret; }}
.visible .entry node{PARAMETERS} {{ ret; }}
.visible .entry stray{PARAMETERS} {{
    .reg .u64 address;
    ld.param.u32 address, [length];
    st.global.u32 [address], 1;
    ret;
}}
.visible .entry spin{PARAMETERS} {{
    .reg .u64 now, until;
    .reg .pred is_early;
    ld.param.u32 until, [length];
    mov.u64 now, %globaltimer;
    add.u64 until, until, now;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 is_early, now, until;
    @is_early bra again;
    ret;
}}
"""
# Block sizes and shared memory that reach each limit, with and without a remainder.
SHAPES = [(32, 0), (48, 0), (96, 0), (256, 0), (1024, 0), (64, 7000), (64, 7300), (128, 48 << 10)]
PTX += "".join(f".visible .entry shape{n}{PARAMETERS} {{ ret; }}\n" for n in range(len(SHAPES)))
driver = CDLL("libcuda.so.1")
ELAPSED_TIME = "cuEventElapsedTime" + ("_v2" if hasattr(driver, "cuEventElapsedTime_v2") else "")


def call(name, *arguments):
    status = getattr(driver, name)(*arguments)
    if status != 0:
        sys.exit(f"{name} gave error {status}")


def made(name, *arguments, kind=c_void_p):
    result = kind()
    call(name, byref(result), *arguments)
    return result


def kernel(name):
    return made("cuModuleGetFunction", module, name.encode())


call("cuInit", 0)
call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
module, stream = made("cuModuleLoadData", PTX.encode()), made("cuStreamCreate", 0)
add, node, spin = map(kernel, ("add", "node", "spin"))
first, second = (made("cuMemAlloc_v2", c_size_t(size)) for size in (MIB, 2 * MIB))
host, length = create_string_buffer(MIB), c_int()
pointers = (c_void_p * 3)(*map(addressof, (first, second, length)))


def launch(function, value=1024, block=256, on=stream, shared=0):
    length.value = value
    return driver.cuLaunchKernel(function, 4, 1, 1, block, 1, 1, shared, on, pointers, None)


def wait():
    call("cuStreamSynchronize", stream)


def add_100_times():
    for _ in range(100):
        launch(add)
    wait()


def join(earlier, later):
    event = made("cuEventCreate", 0)
    call("cuEventRecord", event, earlier)
    call("cuStreamWaitEvent", later, event, 0)


def graph_of(kernels, seconds=0.0):
    """Its last kernel is on a stream that joins the capture through an event."""
    graph, side = c_void_p(), made("cuStreamCreate", 0)
    call("cuStreamBeginCapture_v2", stream, 0)
    for _ in range(kernels - 1):
        launch(node)
    join(stream, side)
    launch(node, on=side)
    join(side, stream)
    time.sleep(seconds)
    call("cuStreamEndCapture", stream, byref(graph))
    return made("cuGraphInstantiateWithFlags", graph, c_size_t(0))


def replay(graph, times):
    for _ in range(times):
        call("cuGraphLaunch", graph, stream)
    wait()


def known():
    call("cuMemcpyHtoD_v2", first, host, c_size_t(MIB))
    call("cuMemsetD8_v2", second, 0, c_size_t(2 * MIB))
    for _ in range(100):
        launch(add)
    launch(add, block=2048)
    # Long enough for kernelscope to fetch records during the capture.
    replay(graph_of(3, seconds=0.25), 10)
    launch(add)
    call("cuMemcpyDtoH_v2", host, first, c_size_t(MIB))


def timed():
    """One size with two amounts of work, which is no jitter."""
    start, end = made("cuEventCreate", 0), made("cuEventCreate", 0)
    call("cuEventRecord", start, stream)
    for step in range(100):
        launch(spin, 20 * MS if step % 5 == 0 else MS)
    call("cuEventRecord", end, stream)
    wait()
    return {"event_ms": made(ELAPSED_TIME, start, end, kind=c_float).value}


def milliseconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - began)


def download(into):
    launch(spin, 20 * MS)
    return milliseconds(call, "cuMemcpyDtoHAsync_v2", into, first, c_size_t(4), stream)


def pageable():
    return {"blocked_ms": sum(download(host) for _ in range(10))}


def pinned():
    """The copies return at once, and the program waits for half of their time."""
    memory, blocked = made("cuMemHostAlloc", c_size_t(MIB), 0), 0.0
    for _ in range(20):
        download(memory)
        time.sleep(0.01)
        blocked += milliseconds(wait)
    return {"blocked_ms": blocked}


def queue_full():
    launching = milliseconds(lambda: [launch(spin, MS // 4) for _ in range(4000)])
    return {"blocked_ms": launching + milliseconds(wait)}


def frees():
    blocked = 0.0
    for _ in range(10):
        memory = made("cuMemAlloc_v2", c_size_t(MIB))
        launch(spin, 20 * MS)
        blocked += milliseconds(call, "cuMemFree_v2", memory)
    return {"blocked_ms": blocked}


def killed():
    add_100_times()
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)


def fault():
    add_100_times()
    # A fault loses the times that CUPTI has not yet delivered.
    time.sleep(0.5)
    launch(kernel("stray"), 8)
    return {"error": driver.cuStreamSynchronize(stream)}


def unfinished():
    add_100_times()
    launch(spin, 1000 * MS)


def reset():
    add_100_times()
    call("cuDevicePrimaryCtxReset_v2", 0)


def occupancy():
    threads, shares = made("cuDeviceGetAttribute", 39, 0, kind=c_int).value, {}
    for number, (block, shared) in enumerate(SHAPES):
        function = kernel(f"shape{number}")
        launch(function, block=block, shared=shared)
        blocks = made(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor",
            function,
            block,
            c_size_t(shared),
            kind=c_int,
        )
        shares[f"shape{number}"] = blocks.value * block / threads
    wait()
    return shares


def memory():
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


def soak(kernels):
    graph, sizes, seconds = graph_of(1000), [], []
    for _ in range(10):
        began = time.process_time()
        replay(graph, int(kernels) // 10_000)
        seconds.append(time.process_time() - began)
        sizes.append(memory())
    growth = {side: size - sizes[0][side] for side, size in sizes[-1].items()}
    return {"growth": growth, "cpu_seconds": [seconds[1], seconds[-1]]}


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
