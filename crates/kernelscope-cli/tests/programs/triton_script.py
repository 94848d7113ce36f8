"""Compiles with Triton for a named GPU, which needs none. It prints what its own listener hears."""

import ctypes

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ctypes.CDLL("libcuda.so.1").cuInit(0)
heard = []
earlier = triton.knobs.compilation.listener


def listener(**about):
    heard.append(about["cache_hit"])
    earlier(**about)


triton.knobs.compilation.listener = listener


@triton.jit
def clear(pointer, size: tl.constexpr):
    tl.store(pointer + tl.arange(0, size), 0.0)


for size in (64, 64, 64, 128):
    source = ASTSource(clear, {"pointer": "*fp32", "size": "constexpr"}, {"size": size})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
print(heard)
