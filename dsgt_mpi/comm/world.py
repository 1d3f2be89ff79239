"""The processes of a job: this one alone, or MPI's ranks. Other folders take their `World` from here."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Real
from typing import Any

from dsgt_mpi.comm.base import Channel, Routes, World
from dsgt_mpi.comm.launchers import launcher, leads
from dsgt_mpi.core import options
from dsgt_mpi.core.declared import DEFAULT_TIMEOUT

__all__ = ["DEFAULT_TIMEOUT", "Channel", "Routes", "World", "connect", "leads"]


@contextmanager
def connect(comm: Any = None, timeout: float = DEFAULT_TIMEOUT) -> Iterator[World]:
    """The world of ``comm``; without one, of the launcher, or else this process alone, which needs no MPI."""
    launched, usable = launcher(), isinstance(timeout, Real) and timeout > 0
    connection: AbstractContextManager[World] = nullcontext(World())
    if comm is not None or (launched and launched.size != 1):
        from dsgt_mpi.comm import mpi

        connection = mpi.connect(comm, timeout if usable else DEFAULT_TIMEOUT)
    with connection as world:
        with world.together():
            options.between("timeout", timeout, 0)
        yield world
