"""Where compiled kernels are kept, and whether what is kept can be trusted.

Numba overlooks edits to a callee and damage to its files. So each kernel has a folder that is named after
everything that went into it, with a checksum of the folder's files.
"""

import hashlib
import inspect
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, get_type_hints

import numba
import numpy as np
import platformdirs
from llvmlite import binding

from dsgt_mpi.core import files

QUIET = 30
"""Seconds after one kernel in which the next is not announced, since a job's ranks take turns to compile."""
_holding_lock = False


def folder_of(function: Callable[..., Any], chosen: str) -> Path:
    """``chosen`` is the user's ``NUMBA_CACHE_DIR``, if any."""
    compiler = _file_digest(str(Path(__file__).with_name("compiled.py")))
    key = _digest(repr([compiler, *_ingredients(function, set())]).encode())
    return _root(chosen) / f"{function.__name__}-{key}"


def is_whole(folder: Path) -> bool:
    try:
        return (folder / "checksum").read_bytes() == _checksum(folder)
    except OSError:
        return False


@contextmanager
def renewing(folder: Path) -> Iterator[None]:
    """Empty the folder, tell the user why there is a wait, and vouch for what the block puts in the folder."""
    shutil.rmtree(folder, ignore_errors=True)
    notice = folder.with_name("last-compiled")
    if not notice.exists() or time.time() - notice.stat().st_mtime > QUIET:
        print("dsgt: compiling the kernels; later jobs load them from disk", file=sys.stderr, flush=True)
    with suppress(OSError):
        notice.touch()
    yield
    with suppress(OSError):
        notice.touch()
        if any(folder.rglob("*.nbc")):
            (folder / "checksum").write_bytes(_checksum(folder))


@contextmanager
def locked(chosen: str) -> Iterator[None]:
    """One process compiles while the others wait. Blocks may nest, as they do when one kernel calls another."""
    global _holding_lock
    if _holding_lock:
        yield
        return
    with files.lock(_root(chosen) / "lock"):
        _holding_lock = True
        try:
            yield
        finally:
            _holding_lock = False


@cache
def _root(chosen: str) -> Path:
    """A folder for this installation and this kind of processor."""
    key = __file__, numba.__version__, np.__version__, sys.version, binding.get_host_cpu_features().flatten()
    name = _digest(repr(key).encode())
    usual = Path(chosen or platformdirs.user_cache_dir(), "dsgt-mpi")
    for base in (usual, Path(tempfile.gettempdir(), f"dsgt-mpi-{os.getuid()}")):
        with suppress(OSError):
            base.mkdir(mode=0o700, parents=True, exist_ok=True)
            if base.lstat().st_uid == os.getuid():  # the cache is code, so it must be our own
                (base / name).mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=base / name).close()
                return base / name
    return Path(tempfile.mkdtemp(prefix="dsgt-mpi-"))


def _ingredients(value: Any, seen: set[Any]) -> Iterator[str]:
    """Text that changes whenever the code compiled from ``value`` would: its sources, callees and constants."""
    if isinstance(value, np.ndarray):
        yield _digest(value.tobytes())
    elif isinstance(value, int | float | str | np.generic):
        yield repr(value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, seen)
    elif inspect.isclass(value) and issubclass(value, tuple):  # a named tuple
        hints = get_type_hints(value)
        yield from hints
        yield from _ingredients(tuple(hints.values()), seen)
    elif callable(value) and inspect.isfunction(function := inspect.unwrap(value)) and function not in seen:
        seen.add(function)
        yield f"{function.__qualname__} {_file_digest(function.__code__.co_filename)}"
        if not function.__module__.startswith(("numba", "numpy")):
            yield from _ingredients(_used_by(function), seen)


def _used_by(function: Any) -> tuple[Any, ...]:
    """The values that a function takes from outside itself, also as ``module.name``, and its arguments' types."""
    names = _names(function.__code__)
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [value for value in values if inspect.ismodule(value) and value is not np]
    values += [vars(module).get(name) for module in modules for name in names]
    return *values, *function.__annotations__.values()


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


@cache
def _file_digest(name: str) -> str:
    return _digest(Path(name).read_bytes()) if Path(name).is_file() else name


def _checksum(folder: Path) -> bytes:
    return _digest(b"".join(file.read_bytes() for file in sorted(folder.rglob("*.nb[ic]")))).encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
