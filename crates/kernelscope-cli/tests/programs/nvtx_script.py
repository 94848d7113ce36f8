"""Names its phases with NVTX around pyopencl, and prints the nanoseconds of its launches."""

import numpy
import nvtx
import pyopencl

context = pyopencl.create_some_context(interactive=False)
queue = pyopencl.CommandQueue(
    context, properties=pyopencl.command_queue_properties.PROFILING_ENABLE
)
with nvtx.annotate("set up"):
    source = "kernel void bump(global int *x) { x[get_global_id(0)]++; }"
    bump = pyopencl.Program(context, source).build().bump
    data = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 4096)


@nvtx.annotate("step", domain="solver")
def step():
    event = bump(queue, (1024,), None, data)
    event.wait()
    return event.profile.end - event.profile.start


with nvtx.annotate("solve"):
    print(sum(step() for _ in range(20)))

download = nvtx.start_range("download")
pyopencl.enqueue_copy(queue, numpy.empty(1024, numpy.int32), data)
nvtx.end_range(download)
