"""`arrays.py MODE`: programs on CuPy and JAX."""

import glob
import json
import sys
import tempfile
import time
from functools import partial

from rounds import serve


def cupy(steps):
    import cupy

    values = cupy.zeros(1 << 20)
    for _ in range(int(steps)):
        values += 1
    cupy.cuda.Device().synchronize()


def repeat(function, values, steps):
    for _ in range(steps):
        result = function(values)
    result.block_until_ready()


def doubling():
    import jax

    return jax.jit(lambda values: 2 * values + 1), jax.numpy.ones(1 << 20)


def jax(steps):
    repeat(*doubling(), int(steps))


def jax_profiler():
    import jax

    double, values = doubling()
    repeat(double, values, 1)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            repeat(double, values, 10)
        (file,) = glob.glob(f"{folder}/**/*.xplane.pb", recursive=True)
        planes = jax.profiler.ProfileData.from_file(file).planes
        lines = [line for plane in planes if "GPU" in plane.name for line in plane.lines]
        return {"kernels": sum(1 for line in lines for _ in line.events)}


def jax_cost():
    import jax

    def layers(values):
        for _ in range(20):
            values = jax.numpy.tanh(values @ values)
        return values

    def seconds_each(function, values):
        began = time.perf_counter()
        repeat(function, values, 300)
        return (time.perf_counter() - began) / 300

    programs = {
        "1 operation": doubling(),
        "40 operations": (jax.jit(layers), jax.numpy.ones((64, 64))),
    }
    for program in programs.values():
        seconds_each(*program)
    serve({name: partial(seconds_each, *program) for name, program in programs.items()})


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
