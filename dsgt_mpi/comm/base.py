"""What the processes of a job can do together: control messages among all, and data between neighbours."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from dsgt_mpi.core.errors import DsgtError, InputError

if TYPE_CHECKING:
    from dsgt_mpi.core.arrays import Array

T = TypeVar("T")
Routes = Mapping[int, Sequence[int]]
"""For each neighbouring rank, the rows of a buffer that go to it or come from it."""


@dataclass(frozen=True)
class Channel:
    """An exchange that is set up once and made in every round. Each call may be given the round, and ignores it.

    Between ``start`` and ``wait`` a rank may do any work that neither writes its own rows nor touches the ghosts'.
    """

    start: Callable[..., None]
    wait: Callable[..., None]
    exchange: Callable[..., None]
    """``start`` and then ``wait``, in one call."""

    def __call__(self, _: int = 0) -> None:
        self.exchange()


class World:
    """A job of one process. `MpiWorld` extends it to many."""

    rank = 0
    size = 1
    library: str | None = None

    def allgather(self, value: T) -> list[T]:
        return [value]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        return [value]

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return value

    def join(self, sources: Sequence[int], destinations: Sequence[int]) -> None:
        """Declare the ranks that this one receives data from, and those that it sends data to. All ranks call this."""

    def exchange(self, own: "Array", sends: Routes, ghosts: "Array", receives: Routes) -> None:
        """Send rows of ``own`` to destinations, and receive from sources into rows of ``ghosts``."""

    def channel(self, own: "Array", sends: Routes, ghosts: "Array", receives: Routes) -> Channel | None:
        """The same exchange, set up once to be called every round; None when there is nobody to talk to."""
        return None

    def expect(self, error: DsgtError) -> None:
        """Note a failure that this rank will share at its next `together`, in case that is long in coming."""

    @contextmanager
    def together(self) -> Iterator[None]:
        """Do local work that may fail on some ranks only. If any fails, all raise the lowest rank's error.

        The body must not communicate.
        """
        own = None
        try:
            yield
        except DsgtError as error:
            own = error
        for rank, failure in enumerate(self.allgather(own)):
            if failure is not None:
                raise own if own is not None and rank == self.rank else failure

    def agree(self, settings: Mapping[str, Any]) -> None:
        """Refuse to go on unless every rank has the same settings."""
        first, *others = self.allgather(dict(settings))
        for rank, other in enumerate(others, 1):
            for key in first | other:
                if first.get(key) != other.get(key):
                    raise InputError(
                        f"ranks disagree on {key}: rank 0 has {first.get(key)!r}, rank {rank} has {other.get(key)!r}"
                    )

    def share(self, agents: int, rank: int | None = None) -> range:
        """The agents that a rank hosts; by default, this one."""
        rank = self.rank if rank is None else rank
        return range(-(-rank * agents // self.size), -(-(rank + 1) * agents // self.size))
