"""Sums, scans and transforms an array with pyopencl, and prints the results."""

import numpy
import pyopencl
import pyopencl.array

context = pyopencl.create_some_context(interactive=False)
queue = pyopencl.CommandQueue(context)
values = pyopencl.array.to_device(queue, numpy.arange(10_000, dtype=numpy.int64))
for _ in range(20):
    values = values + values + 1
print(pyopencl.array.sum(values).get(), pyopencl.array.cumsum(values).get()[-3:])
print(queue.properties)
