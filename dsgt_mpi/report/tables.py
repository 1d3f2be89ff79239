"""Tables of formatted cells, which print as text or fill a page."""

from collections.abc import Sequence
from typing import NamedTuple

from dsgt_mpi.core.text import visible
from dsgt_mpi.regions.region import Region


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns hold words. The rest hold numbers, and align right."""
    note: str = ""

    def __str__(self) -> str:
        header, *rows = ([visible(cell) for cell in row] for row in [self.header, *self.rows])
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        rule = ["-" * width for width in widths]
        lines = [self._line(row, widths) for row in [header, rule, *rows]]
        return "\n".join(filter(None, [self.title, *lines, self.note]))

    def _line(self, cells: list[str], widths: list[int]) -> str:
        padded = [
            cell.ljust(width) if column < self.labels else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        return "  ".join(padded).rstrip()


def coefficients(title: str, region: Region) -> Table:
    """Each term's estimate, standard error, test of zero and interval."""
    columns = region.terms, region.estimate, region.std_error, region.z_values, region.p_values, region.intervals()
    rows = [
        [
            term,
            f"{x:.6g}",
            f"{error:.4g}",
            f"{z:.2f}",
            f"{p:.4f}" if p >= 1e-4 else "<.0001",
            f"{low:.6g}",
            f"{high:.6g}",
        ]
        for term, x, error, z, p, (low, high) in zip(*columns, strict=True)
    ]
    level = f"{100 * region.level:g}%"
    return Table(title, ["term", "estimate", "std error", "z", "p", f"{level} lower", f"{level} upper"], rows)
