"""Reading one of a user's streams."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dsgt_mpi.core.errors import InputError, require

Parts = list[NDArray[Any]]
"""The parts of some samples, each of shape (sample, …)."""
MANY_ROWS = 16
"""An array with this many rows holds a stretch of a stream. A smaller one may be scratch space for a single sample."""


class Rows:
    """Many samples of a stream at once, which is much faster than one at a time. A stream returns or yields these.

    ``Rows(w, y)`` stands for the samples ``(w[0], y[0])``, ``(w[1], y[1])`` and so on. The arrays are copied.
    """

    def __init__(self, *parts: ArrayLike) -> None:
        self.parts: Parts = [np.array(part) for part in parts]
        shapes = [part.shape for part in self.parts]
        same_length = len({shape[:1] for shape in shapes}) == 1 and () not in shapes
        require(same_length, f"Rows needs arrays with one row for each sample, not arrays of shapes {shapes}")


def arguments_of(stream: Callable[..., Any]) -> int:
    """How many of (agent, rng, shared) a stream takes. Parameters that have defaults keep them."""
    try:
        parameters = inspect.signature(stream).parameters.values()
    except ValueError:  # some built-in types have no signature
        return 1
    needed = [p for p in parameters if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    require(len(needed) <= 3, "stream must take (agent), (agent, rng) or (agent, rng, shared)")
    return max(len(needed), 1)


def takes_generator(stream: Callable[..., Any]) -> bool:
    return arguments_of(stream) > 1


class Reader:
    """Takes samples from a stream, and copies them, since a stream may fill the same arrays again and again.

    Streams may even share an array. So a reader guards what it has yet to read while other streams run, from `resume`
    to `pause`. Outside these, the stream's owner is free to fill in new data.
    """

    def __init__(self, name: str, start: Callable[[], Any], check: Callable[[Parts, int], None]) -> None:
        """``start`` calls the user's function. ``check`` gets new samples, and how far into a `take` they begin."""
        self.name, self.start, self.check = name, start, check
        self.waiting: Parts = []
        """What is left of the last `Rows`."""
        self.original: NDArray[Any] | list[Any] | None = None
        """The array or list that the stream returned, while a copy stands in for it."""
        self.watched: list[tuple[NDArray[Any], bytes]] = []
        """The last sample's parts that are rows of larger arrays, and what they held."""

    @cached_property
    def source(self) -> Any:
        source = self.start()
        if isinstance(source, np.ndarray) and source.ndim and not isinstance(source, np.memmap):
            self.original, source = source, Rows(source)
        if isinstance(source, Rows):
            return [source]
        if not isinstance(source, Iterable):
            raise InputError(f"{self.name} returned {source!r:.60}, which is not iterable")
        if type(source) is list:
            self.original, source = source, source.copy()
        return source

    def resume(self) -> None:
        self.watched = [(row, row.tobytes()) for row, _ in self.watched]

    def pause(self, live: bool) -> None:
        """A ``live`` stream goes on with the very array or list that it returned, if no other stream has changed it."""
        self._refuse_changes()
        original, self.original = self.original, None
        if live and isinstance(original, np.ndarray):
            (copy,) = self.source.pop().parts
            if copy.tobytes() == original.tobytes():
                self.waiting = [original[len(copy) - len(self.waiting[0]) :]]
        elif live and original is not None and list(map(id, original)) == list(map(id, self.source)):
            self.items = islice(original, len(original) - length_hint(self.items), None)

    def _refuse_changes(self) -> None:
        if any(row.tobytes() != held for row, held in self.watched):
            raise InputError(
                f"another stream overwrote the array that {self.name} is reading; give each stream its own"
            )

    @cached_property
    def items(self) -> Iterator[Any]:
        return iter(self.source)

    def take(self, count: int) -> Parts:
        """The next ``count`` samples, or fewer if the stream ends."""
        pieces, taken = [], 0
        while taken < count:
            if not self.waiting or not len(self.waiting[0]):
                self.waiting = self._read(count - taken, taken)
                if not self.waiting:
                    break
            pieces.append([part[: count - taken] for part in self.waiting])
            self.waiting = [part[count - taken :] for part in self.waiting]
            taken += len(pieces[-1][0])
        if len(pieces) == 1:
            return pieces[0]
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]

    def _read(self, count: int, before: int) -> Parts:
        """Read single samples until there are ``count``, or up to the end of the first `Rows`."""
        self._refuse_changes()
        pieces: list[Parts] = []
        shapes = None
        last: tuple[Any, ...] = ()
        for item in self.items:
            if isinstance(item, Rows):
                parts, shapes, last = item.parts, None, ()
            else:
                last = item if isinstance(item, tuple) else (item,)
                parts = [np.array(part)[None] for part in last]
            if shapes != [part.shape for part in parts]:
                shapes = [part.shape for part in parts]
                self.check(parts, before + len(pieces))
            pieces.append(parts)
            if not last or len(pieces) == count:
                break
        self.watched = [(part, part.tobytes()) for part in last if _is_row_of_many(part)]
        if len(pieces) == 1:
            return pieces[0]
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]


def _is_row_of_many(part: Any) -> bool:
    whole = getattr(part, "base", None)
    return isinstance(whole, np.ndarray) and whole.size >= MANY_ROWS * part.size
