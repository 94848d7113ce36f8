"""What the probe needs done in a program that uses PyTorch, Triton or pyopencl.

It imports nothing that the program has not, and lets no exception of its own escape.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

PROBE = os.environ.get("KERNELSCOPE_PROBE")


def report(function: str, name: str, *figures: int) -> None:
    ctypes = sys.modules["ctypes"]
    getattr(ctypes.CDLL(PROBE), function)(name.encode(), *map(ctypes.c_uint64, figures))


def listen_to_triton(knobs: "ModuleType") -> None:
    earlier = knobs.compilation.listener

    def listener(**about: "Any") -> None:
        try:
            hits, nanoseconds = int(about["cache_hit"]), int(1000 * about["times"].total)
            report("kernelscope_cache_lookup", "triton", hits, nanoseconds)
        except Exception:
            pass
        if earlier is not None:
            earlier(**about)

    knobs.compilation.listener = listener


def read_pytorch_at_exit(cuda: "ModuleType") -> None:
    """Not from a thread, which could deadlock with an allocator that calls Python."""

    def read() -> None:
        try:
            for device in range(cuda.device_count() if cuda.is_initialized() else 0):
                figures = cuda.memory_stats_as_nested_dict(device)
                kinds = ("requested_bytes", "allocated_bytes", "reserved_bytes")
                counts = [figures[kind]["all"]["peak"] for kind in kinds] + [figures["num_ooms"]]
                if any(counts):
                    report("kernelscope_allocator", f"PyTorch, device {device}", *counts)
        except Exception:
            pass

    sys.modules["atexit"].register(read)


def respect_a_chosen_driver(_: "ModuleType") -> None:
    """For a choice made since `run` began. See `is_one_driver_chosen` in injection.rs."""
    is_chosen = os.path.isfile(os.environ.get("OCL_ICD_VENDORS", ""))
    if is_chosen and os.environ["OCL_ICD_FILENAMES"] == PROBE:
        del os.environ["OCL_ICD_FILENAMES"]


class Lookout:
    """An import hook that finds nothing. Each import is a chance to see what has been loaded."""

    def __init__(self) -> None:
        # A module, a name that it has once it is ready, what else is needed, and what to do then.
        self.awaited: dict[str, tuple[str, tuple[str, ...], Callable[[ModuleType], None]]] = {
            "pyopencl": ("__name__", (), respect_a_chosen_driver),
            "triton.knobs": ("compilation", (), listen_to_triton),
            "torch.cuda": (
                "memory_stats_as_nested_dict",
                ("atexit",),
                read_pytorch_at_exit,
            ),
        }

    def find_spec(self, *_: object, **__: object) -> None:
        for name, (attribute, needed, start) in list(self.awaited.items()):
            try:
                module = sys.modules.get(name)
                if module and attribute in vars(module) and all(n in sys.modules for n in needed):
                    del self.awaited[name]
                    start(module)
            except Exception:
                pass


sys.meta_path.insert(0, Lookout())
