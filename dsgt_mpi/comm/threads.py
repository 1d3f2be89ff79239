"""One process uses every core, and an MPI rank uses one. BLAS adds no threads of its own."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from dsgt_mpi.comm.launchers import launcher
from dsgt_mpi.comm.world import World

Map = Callable[..., Iterable[Any]]


def cores() -> int:
    """Those that this process may use, or fewer if ``OMP_NUM_THREADS`` says so."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(asked), available), 1) if asked.isdigit() else available


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """The search is slow, so it is repeated only once SciPy has loaded a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def mapping(world: World) -> Iterator[Map]:
    """A ``map`` that keeps the order, and may run on several threads."""
    launched = launcher()
    alone = world.size == 1 and (launched is None or launched.size == 1)
    with _libraries("scipy.linalg" in sys.modules).limit(limits=1), ThreadPoolExecutor(cores()) as threads:
        yield threads.map if alone and cores() > 1 else map
