"""Listens to the compiles of PyTorch and Triton, and makes way for the program's own profiler.

The probe runs this when CUDA starts. It imports nothing that the program has not, and lets no
exception of its own escape.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # The probe's own path, which it sets before it runs this.
    PROBE = b""

HIT, MISS, OTHER = b"HM-"


def probe() -> "Any":
    return sys.modules["ctypes"].PyDLL(sys.modules["os"].fsdecode(PROBE))


def now_ns() -> int:
    return int(sys.modules["time"].time_ns())


def report(cache: str, step: int, nanoseconds: float) -> None:
    duration = sys.modules["ctypes"].c_uint64(max(int(nanoseconds), 0))
    probe().kernelscope_built(cache.encode(), step, duration)


def hand_over(profiler: str) -> "Any":
    function = probe().kernelscope_hand_over_cupti
    function.restype = sys.modules["ctypes"].c_char_p
    return function(profiler.encode())


def quietly(function: "Callable[..., object]", *arguments: "Any") -> None:
    try:
        function(*arguments)
    except Exception:
        pass


def wrap(
    owner: "Any",
    name: str,
    before: "Callable[..., object]" = lambda *_: None,
    after: "Callable[[Any, int], object]" = lambda *_: None,
) -> None:
    """`before` gets the function's arguments, and `after` its result, if any, and its start."""
    original = getattr(owner, name)

    def wrapper(*arguments: "Any", **keywords: "Any") -> "Any":
        quietly(before, *arguments)
        began = now_ns()
        result = None
        try:
            result = original(*arguments, **keywords)
        finally:
            quietly(after, result, began)
        return result

    sys.modules["functools"].update_wrapper(wrapper, original, updated=())
    is_static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)


def listen_to_triton(knobs: "Any") -> None:
    """Inductor's workers inherit the listener, since their parent starts CUDA before it forks them."""
    earlier = knobs.compilation.listener

    def note(about: "Any") -> None:
        report("triton", HIT if about["cache_hit"] else MISS, 1000 * about["times"].total)

    def listener(**about: "Any") -> None:
        quietly(note, about)
        if earlier is not None:
            earlier(**about)

    knobs.compilation.listener = listener


def listen_to_inductors_cache(codecache: "Any") -> None:
    def looked_up(result: "Any", began: int) -> None:
        if result[0] is not None:
            report("inductor", HIT, now_ns() - began)

    wrap(codecache.FxGraphCache, "load_with_key", after=looked_up)


def listen_to_inductors_compiles(compile_fx: "Any") -> None:
    def compiled(_: object, began: int) -> None:
        report("inductor", MISS, now_ns() - began)

    wrap(compile_fx, "fx_codegen_and_compile", after=compiled)


def listen_to_dynamo(callback: "Any") -> None:
    """Not through its list of callbacks, which `torch._dynamo.reset` empties."""
    handler = callback.callback_handler
    starts: list[int] = []

    def ended(*_: object) -> None:
        report("inductor", OTHER, now_ns() - starts.pop())

    wrap(handler, "run_start_callbacks", before=lambda *_: starts.append(now_ns()))
    wrap(handler, "run_end_callbacks", before=ended)


def watch_pytorchs_allocator(_: object) -> None:
    sys.modules["atexit"].register(probe().kernelscope_read_allocator_at_exit)
    # The other back ends answer by calling CUDA, which is left for the end.
    if sys.modules["torch._C"]._cuda_getAllocatorBackend() == "native":
        probe().kernelscope_watch_allocator()


def make_way_for_pytorch(profiler: "Any") -> None:
    def before(_: object, activities: "Any") -> None:
        if profiler.ProfilerActivity.CUDA in activities:
            hand_over("torch.profiler")

    wrap(profiler, "_prepare_profiler", before=before)


def make_way_for_proton(profile: "Any") -> None:
    """Proton brings its own copy of CUPTI, and the driver admits only the first copy that a process
    uses. So Proton is pointed to the probe's while it starts."""
    os, links = sys.modules["os"], []
    variable = "TRITON_CUPTI_LIB_PATH"

    def before(*arguments: object) -> None:
        if "instrumentation" not in arguments and (cupti := hand_over("Proton")):
            links.append(sys.modules["tempfile"].TemporaryDirectory())
            os.symlink(os.path.abspath(cupti), os.path.join(links[-1].name, "libcupti.so"))
            os.putenv(variable, links[-1].name)

    def after(*_: object) -> None:
        links.pop().cleanup()
        os.putenv(variable, os.environ[variable])

    wrap(profile.libproton, "start", before, after)


def make_way_for_jax(profiler: "Any") -> None:
    def before(*_: object) -> None:
        hand_over("JAX's profiler")

    wrap(profiler._profiler, "ProfilerSession", before=before)


class ImportWatcher:
    """An import hook that finds nothing. Each import is a chance to see what has been loaded."""

    def __init__(self) -> None:
        # A module, a name that it has once it is ready, and what to do then.
        self.awaited: dict[str, tuple[str, Callable[[Any], None]]] = {
            "jax._src.profiler": ("_profiler", make_way_for_jax),
            "torch._dynamo.callback": ("callback_handler", listen_to_dynamo),
            "torch._inductor.codecache": ("FxGraphCache", listen_to_inductors_cache),
            "torch._inductor.compile_fx": ("fx_codegen_and_compile", listen_to_inductors_compiles),
            "torch.autograd.profiler": ("_prepare_profiler", make_way_for_pytorch),
            "torch.cuda": ("_initialized", watch_pytorchs_allocator),
            "triton.knobs": ("compilation", listen_to_triton),
            "triton.profiler.profile": ("libproton", make_way_for_proton),
        }

    def find_spec(self, *_: object, **__: object) -> None:
        for name, (attribute, start) in list(self.awaited.items()):
            module = sys.modules.get(name)
            is_ready = attribute in getattr(module, "__dict__", ())
            # Another thread may be importing too.
            if is_ready and self.awaited.pop(name, None) is not None:
                quietly(start, module)


watcher = ImportWatcher()
sys.meta_path.insert(0, watcher)
watcher.find_spec()
