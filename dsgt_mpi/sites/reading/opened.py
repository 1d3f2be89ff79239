"""What every kind of source offers, once it is open."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from dsgt_mpi.core.errors import require

Batch = dict[str, Any]
"""Some rows of each wanted column: an Arrow array, or a NumPy array of numbers if these are all the rows."""

MAX_EXPANSION = 100
"""Real tables shrink by a factor of 3 to 30."""
HARMLESS_BYTES = 1 << 27


class Opened:
    typed = True
    """Whether the source says which cells are text, and which are missing."""
    positions: dict[str, int]
    """Of the wanted columns that it has."""
    rows = 0
    """An estimate, until all batches have been read."""
    blank_rows = 0
    decimal: str | None = None
    orders: Mapping[str, list[Any]] = MappingProxyType({})
    """The declared order of each column's levels."""

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def refuse_bomb(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    require(
        unpacked_bytes <= max(HARMLESS_BYTES, MAX_EXPANSION * packed_bytes),
        f"{name} expands to over {MAX_EXPANSION} times its size; if that is right, save it as plain CSV",
    )
