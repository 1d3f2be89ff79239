"""Numba kernels: each is compiled once for an installation, by one process, and then loaded from disk."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, update_wrapper
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba.extending import intrinsic, typeof_impl

from dsgt_mpi.core import kernel_cache

F = TypeVar("F", bound=Callable[..., Any])

_jit: Any = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"contract"}, no_cfunc_wrapper=True)
_config: Any = numba.config
_kernels: list["Kernel"] = []
_loading = threading.RLock()


class Kernel:
    """A function that is compiled, or loaded from disk, when Python or another kernel first needs it."""

    def __init__(self, function: Callable[..., Any], allocates: bool = True) -> None:
        update_wrapper(self, function)
        self.function, self.allocates = function, allocates
        self.dispatcher: Any = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if self.dispatcher is None:
            prepare(self)
        return self.dispatcher(*arguments, **named)

    def load(self, folder: Path) -> None:
        """From the folder; if that is empty, by compiling into it."""
        hints = get_type_hints(self.function, include_extras=True)
        signature = tuple(numba.typeof(_example(hint)) for name, hint in hints.items() if name != "return")
        with _caching_in(folder):
            dispatcher = _jit(self.function, cache=True, _nrt=self.allocates)
        with suppress(OSError):  # on a full disk, the compiled code serves this process alone
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        self.dispatcher = dispatcher


@typeof_impl.register(Kernel)
def _type_of_kernel(called: Kernel, _: Any) -> Any:
    """Lets one kernel call another."""
    prepare(called)
    return numba.typeof(called.dispatcher)


def kernel(function: F) -> F:
    """Compile for exactly the annotated types."""
    _kernels.append(Kernel(function))
    return cast(F, _kernels[-1])


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing. Neither it nor the kernels that it calls then count references to its arrays."""
    _kernels.append(Kernel(function, allocates=False))
    return cast(F, _kernels[-1])


def inline(function: F, **more: Any) -> F:
    """A part of a kernel. It allocates nothing, and so need not count references to arrays."""
    return _jit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **more)(function)


def expanded(function: F) -> F:
    """A large part of a kernel, written out in its caller before compiling, so that it is not compiled twice."""
    return _jit(inline="always")(function)


def reordered(function: F) -> F:
    """A part of a kernel whose sums may be taken in any order, and so in vectors."""
    return inline(function, fastmath={"contract", "reassoc"})


def prepare(*kernels: Any) -> None:
    """Make these kernels ready now and not at their first use; by default, all that have been imported.

    Call this where all ranks pass, so that none of them compiles while the others wait for its message.
    """
    with _loading:
        folders = {
            each: kernel_cache.folder_of(each.function, _config.CACHE_DIR)
            for each in kernels or _kernels
            if each.dispatcher is None
        }
        if not all(map(kernel_cache.is_whole, folders.values())):
            with kernel_cache.locked(_config.CACHE_DIR):
                for each, folder in folders.items():
                    if not kernel_cache.is_whole(folder):
                        with kernel_cache.renewing(folder):
                            each.load(folder)
        for each, folder in folders.items():
            if each.dispatcher is None:
                each.load(folder)


@contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    usual, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        _config.CACHE_DIR = usual


@_jit
def scratch(size: int) -> Any:
    """As `arrays.aligned`, inside a kernel."""
    spare = np.empty(size + 7)
    first = -np.intp(spare.ctypes.data) % 64 // 8
    return spare[first : first + size]


def _call_python(_: Any, address: Any, argument: Any) -> Any:
    """Inside a kernel, call the Python function whose ``id`` is ``address`` with one integer. Exceptions pass."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock, number = python.gil_ensure(), python.long_from_ssize_t(values[1])
        result = python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), [number])
        python.decref(number)
        python.decref(result)
        python.gil_release(lock)
        with builder.if_then(builder.icmp_unsigned("==", result, result.type(None)), likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return numba.void(numba.intp, numba.intp), generate


call_python: Any = intrinsic(_call_python)


def _example(hint: Any) -> Any:
    """A value of the annotated type."""
    if get_origin(hint) is Annotated:
        _, element, axes = get_args(hint)
        return np.empty((1,) * axes, element)
    if hint is np.random.Generator:
        return np.random.default_rng(0)
    return hint(*map(_example, get_type_hints(hint, include_extras=True).values()))  # a number, or a named tuple
