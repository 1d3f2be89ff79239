"""Errors about a site's rows. Lines and cells are for the site that owns them; other ranks hear only of the kind."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from dsgt_mpi.comm.threads import Map
from dsgt_mpi.comm.world import World
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.core.text import visible

T = TypeVar("T")
U = TypeVar("U")

MAX_FAULTS = 20
ASK_THE_SITE = "Lines and cells stay at their site; to see them, run the same command there on that file, with --check"


class SiteError(InputError):
    """Its message may quote lines and cells. ``shared`` says the same without them."""

    def __init__(self, message: str, shared: str) -> None:
        super().__init__(message)
        self.shared = shared

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        """Errors travel between ranks as pickles, so a pickle holds only what may be shared."""
        return InputError, (self.shared,)


def without_cells(error: InputError) -> str:
    return error.shared if isinstance(error, SiteError) else str(error)


def attempt(function: Callable[[T], U], item: T) -> U | InputError:
    try:
        return function(item)
    except InputError as error:
        return error


def at_each(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The function's results, or all of its errors as one."""
    results = [attempt(function, item) for item in items]
    if errors := [result for result in results if isinstance(result, InputError)]:
        raise SiteError("\n".join(map(str, errors)), "\n".join(map(without_cells, errors)))
    return [result for result in results if not isinstance(result, InputError)]


def at_each_site(
    function: Callable[[T], U], sites: Iterable[T], world: World, private: bool, map: Map = map
) -> list[U]:
    """Do local work for each hosted site. If it fails anywhere, every rank raises the faults of all sites at once."""
    results = list(map(lambda site: attempt(function, site), sites))
    errors = [result for result in results if isinstance(result, InputError)]
    own = [str(error) for error in errors]
    heard = world.allgather([without_cells(error) for error in errors] if private else own)
    withheld = private and any(messages for rank, messages in enumerate(heard) if rank != world.rank)
    heard[world.rank] = own
    if lines := [line for messages in heard for message in messages for line in message.split("\n")]:
        raise InputError(summary(lines) + (f"\n{ASK_THE_SITE}" if withheld else ""))
    return [result for result in results if not isinstance(result, InputError)]


def summary(lines: Iterable[str]) -> str:
    distinct = [visible(line) for line in dict.fromkeys(lines)]
    if len(distinct) > MAX_FAULTS:
        distinct[MAX_FAULTS:] = [f"and {len(distinct) - MAX_FAULTS:,} more"]
    return "\n".join(distinct)
