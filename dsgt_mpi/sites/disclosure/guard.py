"""Refusing to send sums that are as good as rows."""

from dataclasses import dataclass

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.errors import require
from dsgt_mpi.report.result import count
from dsgt_mpi.sites.reading.labels import is_number
from dsgt_mpi.sites.reading.table import Table

WAY_OUT = "if the ranks may see each other's rows, pass --min-cell 1"


@dataclass
class Guard:
    """No message names a value that it protects. With a ``min_cell`` of 1, all may pass."""

    min_cell: int

    def rows(self, table: Table, terms: int) -> None:
        require(
            self.min_cell <= 1 or (table.rows > terms and table.rows >= self.min_cell),
            f"{table.name} has only {count(table.rows, 'complete row')} for the model's terms, so its sums would "
            f"reveal them; leave the site out or, {WAY_OUT}",
        )

    def levels(self, table: Table, factor: str, codes: Indices, labels: list[str]) -> None:
        """The reference level counts too: its sums are the intercept's, less those of the other levels."""
        if self.min_cell > 1:
            many_words = len(labels) >= 20 and not all(map(is_number, labels))
            require(
                len(labels) <= max(table.rows / (10 if many_words else 2), 5),
                f"{table.name}: {factor} has {len(labels):,} different values in {table.rows:,} rows, like an "
                f"identifier, and they would be sent to other ranks; leave it out or, {WAY_OUT}",
            )
            self.cells(table, factor, [codes])

    def cells(self, table: Table, factor: str, by_factor: list[Indices]) -> None:
        """The levels of one factor, or their combinations in an interaction."""
        if self.min_cell > 1:
            codes = np.ravel_multi_index(by_factor, [int(codes.max()) + 1 for codes in by_factor])
            codes = codes if len(by_factor) == 1 else np.unique(codes, return_inverse=True)[1]
            problem = f"fewer than {self.min_cell} of the site's rows have this level, so its sums would reveal them"
            rare = np.bincount(codes) < self.min_cell
            table.refuse_any(factor, rare[codes], f"{problem}; merge rare levels or, {WAY_OUT}")

    def term(self, table: Table, term: str, values: Array) -> None:
        """Rows that stand out from zero, or from a value that all the others share."""
        if self.min_cell > 1:
            first = 2 * self.min_cell - 1
            for usual in {0.0, np.median(values[:first]) if len(values) >= first else 0.0}:
                apart = int(np.count_nonzero(values != usual))
                require(
                    not 0 < apart < self.min_cell,
                    f"{table.name}: the term {term} {'differs from its usual value' if usual else 'is non-zero'} in "
                    f"only {count(apart, 'row')}, which its sums would reveal; leave it out or, {WAY_OUT}",
                )
