"""The world of several MPI ranks. No other module imports mpi4py."""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import mpi4py

from dsgt_mpi.comm.base import Channel, Routes, T, World
from dsgt_mpi.comm.launchers import Launch, launcher, leads
from dsgt_mpi.comm.watchdog import GRACE, TICK, Watchdog
from dsgt_mpi.core.arrays import Array, aligned
from dsgt_mpi.core.errors import DsgtError, InputError, require

LARGE_MESSAGE = 2**13
"""Bytes from which MPI libraries let the receiver read a message in place."""
HUGE_PAGE = 2**21


def _start(timeout: float) -> Any:
    """mpi4py's MPI module, initialised, once the library is known to suit the launcher."""
    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise InputError(
            "no MPI library was found; load your cluster's, or install the extra mpich or openmpi"
        ) from None
    launched = launcher() or Launch("", 0, 1)
    vendor = MPI.get_vendor()[0]
    advice = (
        "give srun an --mpi option that suits it" if launched.name == "Slurm" else "use the mpirun that came with it"
    )
    mismatch = (
        f"the launcher ({launched.name}) started {launched.size or 'several'} processes that the MPI library "
        f"({vendor}) cannot join into one job; {advice}"
    )
    if not MPI.Is_initialized():
        if launched.name in ("Open MPI", "MPICH"):
            require((launched.name == "Open MPI") == (vendor == "Open MPI"), mismatch)
        _wait_for_every_rank_to_start(MPI, timeout)
        _take_back_sigusr1()
    has_company = launched.rank > 0 or (launched.size or 1) > 1
    require(MPI.COMM_WORLD.size > 1 or not has_company, mismatch)
    return MPI


def _take_back_sigusr1() -> None:
    """MPICH puts in a handler that swallows the signal. Python still remembers the one from before."""
    earlier = signal.getsignal(signal.SIGUSR1)
    if earlier is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGUSR1, earlier)


def _wait_for_every_rank_to_start(mpi: Any, timeout: float) -> None:
    """Python's threads stand still during this call, so the timer is faulthandler's. It prints this function's name."""
    faulthandler.dump_traceback_later(min(timeout, 1e9) + GRACE, exit=True, file=2)
    mpi.Init_thread(mpi.THREAD_FUNNELED)
    faulthandler.cancel_dump_traceback_later()


class MpiWorld(World):
    def __init__(self, mpi: Any, comm: Any, timeout: float) -> None:
        from mpi4py.util import pkl5

        self.mpi = mpi
        self.rank, self.size = comm.rank, comm.size
        vendor, version = mpi.get_vendor()
        self.library = f"{vendor} {'.'.join(map(str, version))}"
        self.watchdog = Watchdog(self.rank, timeout)
        with self.watchdog:
            self.comm: Any = pkl5.Intracomm(comm.Dup())  # sends objects of over 2 GB, which MPI 3 counts cannot
        self.handles = [self.comm]

    def allgather(self, value: T) -> list[T]:
        with self.watchdog:
            return self.comm.allgather(value)

    def gather(self, value: T) -> list[T]:
        with self.watchdog:
            return self.comm.gather(value) or []

    def broadcast(self, value: T) -> T:
        with self.watchdog:
            return self.comm.bcast(value)

    def expect(self, error: DsgtError) -> None:
        self.watchdog.failure = error

    def join(self, sources: Sequence[int], destinations: Sequence[int]) -> None:
        self.sources, self.destinations = list(sources), list(destinations)
        with self.watchdog:
            self.graph = self.comm.Create_dist_graph_adjacent(self.sources, self.destinations, reorder=False)
        self.handles.append(self.graph)

    def _message(self, buffer: Array, routes: Routes, ranks: list[int], handles: list[Any]) -> list[Any]:
        """Describe the buffer's rows for each rank in place, so that nothing is packed.

        New datatypes go in ``handles``.
        """
        assert routes.keys() <= set(ranks), "a route leads to a rank that was not joined"
        width, counts, offsets, datatypes = buffer.shape[1], [], [], []
        for rank in ranks:
            rows = list(routes.get(rank, []))
            first = rows[0] if rows else 0
            if rows == list(range(first, first + len(rows))):
                counts.append(len(rows) * width)
                offsets.append(first * buffer.strides[0])
                datatypes.append(self.mpi.DOUBLE)
            else:
                scattered = self.mpi.DOUBLE.Create_indexed_block(width, [row * width for row in rows]).Commit()
                handles.append(scattered)
                counts.append(1)
                offsets.append(0)
                datatypes.append(scattered)
        return [buffer, counts, offsets, datatypes]

    def exchange(self, own: Array, sends: Routes, ghosts: Array, receives: Routes) -> None:
        datatypes: list[Any] = []
        outgoing = self._message(own, sends, self.destinations, datatypes)
        incoming = self._message(ghosts, receives, self.sources, datatypes)
        with self.watchdog:
            self.graph.Neighbor_alltoallw(outgoing, incoming)
        for datatype in datatypes:
            datatype.Free()

    def channel(self, own: Array, sends: Routes, ghosts: Array, receives: Routes) -> Channel:
        # Another core reads a large message in place. That is faster from one huge page, and one bulk copy
        # takes the cache lines back faster than the loop would.
        outbox = aligned(*own.shape, boundary=HUGE_PAGE) if own.nbytes >= LARGE_MESSAGE else own
        outgoing = self._message(outbox, sends, self.destinations, self.handles)
        incoming = self._message(ghosts, receives, self.sources, self.handles)
        begin, finish = self._repeatable(outgoing, incoming)
        watchdog = self.watchdog

        def start(_: int = 0) -> None:
            if outbox is not own:
                outbox[...] = own
            begin()

        def wait(_: int = 0) -> None:
            watchdog.waits += 1  # as `with watchdog`, without two calls in every round
            finish()
            watchdog.waits += 1

        def exchange(_: int = 0) -> None:
            watchdog.waits += 1
            if outbox is not own:
                outbox[...] = own
            begin()
            finish()
            watchdog.waits += 1

        return Channel(start, wait, exchange)

    def _repeatable(self, outgoing: list[Any], incoming: list[Any]) -> tuple[Callable[[], Any], Callable[[], Any]]:
        """The calls that begin and finish one exchange of these messages."""
        graph = self.graph
        try:
            with self.watchdog:
                request = graph.Neighbor_alltoallw_init(outgoing, incoming)
        except NotImplementedError:  # libraries before MPI 4 have no persistent collectives
            pending: list[Any] = []
            return lambda: pending.append(graph.Ineighbor_alltoallw(outgoing, incoming)), lambda: pending.pop().Wait()
        self.handles.append(request)
        return request.Start, request.Wait

    def close(self) -> None:
        self.watchdog.done.set()
        for handle in reversed(self.handles):
            handle.Free()


@contextmanager
def connect(comm: Any, timeout: float) -> Iterator[World]:
    """A `DsgtError` is raised by all ranks alike. Anything else may have left the others waiting, and aborts."""
    try:
        mpi = _start(timeout)
    except InputError:
        if not leads():  # Open MPI ends the job at the first exit, so rank 0 needs time to say why
            time.sleep(GRACE)
        raise
    comm = mpi.COMM_WORLD if comm is None else comm
    require(isinstance(comm, mpi.Intracomm) and comm != mpi.COMM_NULL, "comm must be an mpi4py intracommunicator")
    if comm.size == 1:
        yield World()
        return
    world = MpiWorld(mpi, comm, timeout)
    try:
        yield world
    except (DsgtError, GeneratorExit):
        world.close()
        raise
    except BaseException as error:
        if not isinstance(error, KeyboardInterrupt):
            print(f"dsgt: rank {world.rank} failed:\n{traceback.format_exc()}", end="", file=sys.stderr, flush=True)
            time.sleep(TICK)  # lets the launcher forward the message
        status = 130 if isinstance(error, KeyboardInterrupt) else 1
        comm.Abort(status)
        os._exit(status)  # MPICH's call may return before the launcher has ended this process
    world.close()
