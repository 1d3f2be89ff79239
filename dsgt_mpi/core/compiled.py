"""Numba kernels: compiled once for each installation, by one process, and then loaded from disk."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import numba
import numpy as np
import platformdirs
from llvmlite import binding
from numba.core import cgutils
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

SOURCES = [
    "core.compiled",
    "core.products",
    "problems.losses",
    "problems.derivatives",
    "problems.sampling",
    "engine.mixing",
    "engine.preconditioning",
    "engine.loop",
]
"""Every module with compiled code. Numba overlooks edits to a callee, so an edit to any renews the whole cache."""

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_jit: Any = partial(numba.njit, **_OPTIONS)
_kernels: list[Any] = []
_config: Any = numba.config


def kernel(function: F) -> F:
    """Compile for exactly the annotated types. Call `prepare` before the first use."""
    _kernels.append(_jit(function))
    return _kernels[-1]


def inline(function: F, **more: Any) -> F:
    """A part of a kernel. It allocates nothing, and so need not count references to arrays."""
    return _jit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **more)(function)


def reordered(function: F) -> F:
    """A part of a kernel whose sums may be taken in any order, and so in vectors."""
    return inline(function, fastmath={"contract", "reassoc"})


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
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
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


def _cache_folder() -> Path:
    files = [Path(str(import_module(f"dsgt_mpi.{name}").__file__)) for name in SOURCES]
    key = [(str(file), file.stat().st_mtime_ns) for file in files], numba.__version__, sys.version
    name = hashlib.sha256(repr([key, binding.get_host_cpu_features().flatten()]).encode()).hexdigest()[:16]
    chosen = _config.CACHE_DIR or platformdirs.user_cache_dir()
    for base in (Path(chosen, "dsgt-mpi"), Path(tempfile.gettempdir(), f"dsgt-mpi-{os.getuid()}")):
        with suppress(OSError):
            base.mkdir(mode=0o700, parents=True, exist_ok=True)
            if base.lstat().st_uid == os.getuid():  # the cache is code, so it must be our own
                (base / name).mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=base / name).close()
                return base / name
    return Path(tempfile.mkdtemp(prefix="dsgt-mpi-"))


def _load(folder: Path) -> None:
    usual, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    for function in _kernels:
        function.enable_caching()
    _config.CACHE_DIR = usual
    for function in _kernels:
        hints = get_type_hints(function.py_func, include_extras=True)
        function.compile(tuple(numba.typeof(_example(hint)) for name, hint in hints.items() if name != "return"))
        function.disable_compile()


@cache
def prepare() -> None:
    folder = _cache_folder()
    ready = folder / "ready"
    if not ready.exists():
        from filelock import FileLock

        with FileLock(folder / "lock"):
            if not ready.exists():
                print("dsgt: compiling the kernels; this happens once after installing", file=sys.stderr, flush=True)
                _load(folder)
                ready.touch()
                return
    _load(folder)
