"""Tables of formatted cells, which print as text or fill a page."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from dsgt_mpi.core.text import visible
from dsgt_mpi.regions.region import Region

MAX_WIDTH = 120
"""Of a terminal. A wider table saves what room it can in its headings."""


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns hold words. The rest hold numbers, and align right."""
    note: str = ""

    def __str__(self) -> str:
        header, *rows = ([visible(cell) for cell in row] for row in [self.header, *self.rows])
        too_wide = sum(_widths([header, *rows])) + 2 * len(header) > MAX_WIDTH
        top = _on_two_lines(header) if too_wide else [header]
        widths = _widths([*top, *rows])
        rule = ["-" * width for width in widths]
        lines = [self._line(row, widths) for row in [*top, rule, *rows]]
        return "\n".join(filter(None, [self.title, *lines, self.note]))

    def _line(self, cells: list[str], widths: list[int]) -> str:
        padded = [
            cell.ljust(width) if column < self.labels else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        return "  ".join(padded).rstrip()


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*lines, strict=True)]


def _on_two_lines(header: Sequence[str]) -> list[list[str]]:
    """Headings of two words, such as "silent miss %", break between them."""
    upper, lower = [], []
    for heading in header:
        words = re.fullmatch(r"(\w+) (\w.*)", heading)
        upper.append(words[1] if words else "")
        lower.append(words[2] if words else heading)
    return [upper, lower] if any(upper) else [lower]


def number(value: float | None, style: str) -> str:
    """A cell, with a dash for what is unknown."""
    return "–" if value is None or math.isnan(value) else format(value, style)


def p_value(value: float) -> str:
    return "<.0001" if value < 1e-4 else number(value, ".4f")


def coefficients(title: str, region: Region) -> Table:
    """Each term's estimate, standard error, test of zero and interval."""
    columns = region.terms, region.estimate, region.std_error, region.z_values, region.p_values, region.intervals()
    rows = [
        [
            term,
            number(x, ".6g"),
            number(error, ".4g"),
            number(z, ".2f"),
            p_value(p),
            *(number(end, ".6g") for end in ends),
        ]
        for term, x, error, z, p, ends in zip(*columns, strict=True)
    ]
    level = f"{100 * region.level:g}%"
    return Table(title, ["term", "estimate", "std error", "z", "p", f"{level} lower", f"{level} upper"], rows)
