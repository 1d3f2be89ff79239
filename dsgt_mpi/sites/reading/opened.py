"""What every kind of source offers, once it is open."""

import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import require

Batch = dict[str, Any]
"""Some rows of each wanted column: an Arrow array, or a NumPy array of numbers if these are all the rows."""

MAX_EXPANSION = 100
"""Real tables shrink by a factor of 3 to 30."""
HARMLESS_BYTES = 1 << 27
TOTAL = re.compile(r"\W*((grand |sub)?totals?|sums?|summe|gesamt|totale|totaal|somme|suma)\W*(n\W*\d+\W*)?", re.I)


class Codes(NamedTuple):
    """The numbers behind a column's value labels."""

    values: Array1
    known: dict[float, str] | None
    """The label of each code; None if the column holds values without one too."""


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
    codes: Mapping[str, Codes] = MappingProxyType({})

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def refuse_total_row(name: str, first_cells: list[str]) -> None:
    """From the first cells of the last rows. A word that other rows have too is a level."""
    require(
        not (first_cells and TOTAL.fullmatch(first_cells[-1]) and first_cells.count(first_cells[-1]) == 1),
        f"{name}: the last row is marked as a total; delete it or, if it is a row like the others, move it up",
    )


def refuse_bomb(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    require(
        unpacked_bytes <= max(HARMLESS_BYTES, MAX_EXPANSION * packed_bytes),
        f"{name} expands to over {MAX_EXPANSION} times its size; if that is right, save it as plain CSV",
    )
