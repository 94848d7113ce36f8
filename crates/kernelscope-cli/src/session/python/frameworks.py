"""Reports PyTorch's allocator and Triton's cache to the probe, if the program uses them.

It imports nothing that the program has not, and lets no exception of its own escape.
"""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

PROBE = os.environ.get("KERNELSCOPE_PROBE")
SECONDS_BETWEEN_LOOKS = 0.5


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


class Allocator:
    """PyTorch keeps its own peaks, but the program may reset them, or be killed."""

    def __init__(self, cuda: "ModuleType") -> None:
        self.cuda = cuda
        self.had_started = False
        self.begin()
        sys.modules["atexit"].register(self.end)
        os.register_at_fork(before=self.note_fork, after_in_child=self.forked)

    def begin(self) -> None:
        self.lock = _thread.allocate_lock()
        self.is_over = False
        _thread.start_new_thread(self.watch, ())

    def note_fork(self) -> None:
        self.had_started = self.cuda.is_initialized()

    def forked(self) -> None:
        self.lock = _thread.allocate_lock()
        # Only a child of a process that has not started CUDA can use it.
        self.is_over = self.is_over or self.had_started
        if not self.is_over:
            self.begin()

    def watch(self) -> None:
        while not self.is_over:
            sys.modules["time"].sleep(SECONDS_BETWEEN_LOOKS)
            self.look()

    def end(self) -> None:
        self.look()
        with self.lock:
            self.is_over = True

    def look(self) -> None:
        with self.lock:
            try:
                if not self.is_over and self.cuda.is_initialized():
                    for device in range(self.cuda.device_count()):
                        self.look_at(device)
            except Exception:
                self.is_over = True

    def look_at(self, device: int) -> None:
        figures = self.cuda.memory_stats_as_nested_dict(device)
        kinds = ("requested_bytes", "allocated_bytes", "reserved_bytes")
        peaks = [figures[kind]["all"]["peak"] for kind in kinds]
        if any(peaks) or figures["num_ooms"]:
            report(
                "kernelscope_allocator", f"PyTorch, device {device}", *peaks, figures["num_ooms"]
            )


def watch_pytorch(cuda: "ModuleType") -> None:
    if getattr(sys.modules["torch.version"], "cuda", None):
        Allocator(cuda)


class Lookout:
    """An import hook that finds nothing. Each import is a chance to see what has been loaded."""

    def __init__(self) -> None:
        # A module, a name that it has once it is ready, what else is needed, and what to do then.
        self.awaited: dict[str, tuple[str, tuple[str, ...], Callable[[ModuleType], None]]] = {
            "triton.knobs": ("compilation", (), listen_to_triton),
            "torch.cuda": (
                "memory_stats_as_nested_dict",
                ("atexit", "time", "torch.version"),
                watch_pytorch,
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
