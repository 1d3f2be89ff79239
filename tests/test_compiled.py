"""The kernel cache, and each thing that the package assumes of Numba and NumPy beyond their manuals."""

import errno
import importlib
import itertools
import sys

import numba
import numpy as np
import pytest

from dsgt_mpi.core import compiled, kernel_cache
from dsgt_mpi.core.arrays import Array1

PARTS = """
from dsgt_mpi.core.compiled import inline

@inline
def part(x):
    return {factor} * x
"""
KERNELS = """
from dsgt_mpi.core.compiled import kernel
from {name}_parts import part
from {name}_constants import OFFSET

@kernel
def outer(x: float) -> float:
    return inner(x) + OFFSET

@kernel
def inner(x: float) -> float:
    return part(x)

@kernel
def unused(x: float) -> float:
    return "this would not compile" + x
"""
NAMES = (f"sample{number}" for number in itertools.count())


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled, "_kernels", [])


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Import the sample kernels as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    name = next(NAMES)
    (tmp_path / f"{name}.py").write_text(KERNELS.format(name=name))

    def load(factor=2, offset=1):
        (tmp_path / f"{name}_parts.py").write_text(PARTS.format(factor=factor))
        (tmp_path / f"{name}_constants.py").write_text(f"OFFSET = {offset}")
        for module in (name, f"{name}_parts", f"{name}_constants"):
            sys.modules.pop(module, None)
        importlib.invalidate_caches()
        kernel_cache._file_digest.cache_clear()
        return importlib.import_module(name)

    return load


def came_from_disk(kernel):
    return bool(kernel.dispatcher.stats.cache_hits)


def test_only_the_kernels_in_use_are_compiled_and_only_once(fresh, capsys):
    first, second = fresh(), fresh()
    assert first.outer(3.0) == second.outer(3.0) == 7
    assert (came_from_disk(first.outer), came_from_disk(second.outer)) == (False, True)
    assert first.unused.dispatcher is None
    assert capsys.readouterr().err.count("compiling the kernels") == 1


def test_an_edit_to_a_callee_or_a_constant_in_another_file_is_seen(fresh):
    assert [fresh(*edit).outer(3.0) for edit in [(2, 1), (5, 1), (5, 100)]] == [7, 16, 115]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "checksum"])
@pytest.mark.parametrize("damage", [lambda old: old[: len(old) // 2], lambda old: old[:9] + bytes(5) + old[14:]])
def test_a_damaged_cache_is_compiled_again(fresh, tmp_path, pattern, damage):
    fresh().inner(3.0)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    repaired, later = fresh(), fresh()
    assert repaired.inner(3.0) == later.inner(3.0) == 6
    assert (came_from_disk(repaired.inner), came_from_disk(later.inner)) == (False, True)


@pytest.mark.parametrize("number", [524, errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_still_caches(fresh, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    first, second = fresh(), fresh()
    assert first.inner(3.0) == second.inner(3.0) == 6
    assert came_from_disk(second.inner)


def test_a_kernel_refuses_other_types_than_it_declares(fresh):
    with pytest.raises(TypeError, match="No matching definition"):
        fresh().inner(np.ones(2))


def test_numba_keeps_its_files_under_the_folder_that_its_config_names(fresh, tmp_path):
    """Assumes `numba.config.CACHE_DIR` is read when a function is decorated, and the endings .nbi and .nbc."""
    module = fresh()
    module.inner(3.0)
    folder = kernel_cache.folder_of(module.inner.function, numba.config.CACHE_DIR)
    assert sorted(file.suffix for file in folder.rglob("*.nb?")) == [".nbc", ".nbi"]
    assert not list(tmp_path.glob("__pycache__/*"))


def test_an_inline_part_is_inlined_and_counts_no_references():
    """Assumes Numba's options `forceinline`, `_nrt`, `no_cpython_wrapper` and `no_cfunc_wrapper`."""

    @compiled.inline
    def second_half(values, first):
        return values[first:][0]

    caller = numba.njit(lambda values: second_half(values, 1))
    assert caller(np.arange(3.0)) == 1
    (part,), (whole,) = second_half.inspect_llvm().values(), caller.inspect_llvm().values()
    assert "alwaysinline" in part
    assert not any(word in part for word in ("NRT_incref", "cpython", "cfunc"))
    assert not [line for line in whole.splitlines() if " call " in line and "second_half" in line]


@compiled.kernel
def call_three_times(address: int) -> None:
    for number in range(3):
        compiled.call_python(address, number)


def test_a_kernel_calls_python_and_its_exceptions_pass():
    """Assumes `get_python_api`, its GIL and call helpers, and `call_conv.return_exc` on Numba's context."""
    seen, answer = [], object()

    def note(number):
        seen.append(number)
        if len(seen) == 5:
            raise KeyError("from Python")
        return answer

    references = sys.getrefcount(answer)
    call_three_times(id(note))
    assert sys.getrefcount(answer) == references
    with pytest.raises(KeyError, match="from Python"):
        call_three_times(id(note))
    assert seen == [0, 1, 2, 0, 1]


@compiled.kernel
def scratch_address(like: Array1) -> int:
    return compiled.scratch(len(like)).ctypes.data


def test_scratch_memory_starts_on_a_cache_line():
    assert {scratch_address(np.empty(size)) % 64 for size in range(1, 40)} == {0}
