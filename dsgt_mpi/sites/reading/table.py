"""One site's complete rows, in the columns that a model uses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Indices, Mask
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.reading.cells import Column


@dataclass
class Table:
    name: str
    place: Callable[[int], str]
    """Where a row of the source is, for messages."""
    rows: int
    private: bool
    dropped: int = 0
    clusters: Indices | None = None

    def __post_init__(self) -> None:
        self.columns: dict[str, Column] = {}
        self.complete = np.ones(self.rows, bool)
        """Which of the source's rows are kept."""

    def refuse(self, what: str, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.name}, {self.place(int(np.flatnonzero(self.complete)[row]))}, {what}: {problem}")

    def refuse_any(self, what: str, faulty: Mask, problem: str, first_row: int = 0) -> None:
        if faulty.any():
            self.refuse(what, first_row + int(np.nonzero(faulty)[0][0]), problem)

    def keep(self, rows: Mask) -> None:
        if dropped := self.rows - int(np.count_nonzero(rows)):
            self.complete[self.complete.copy()] = rows
            self.rows, self.dropped = self.rows - dropped, self.dropped + dropped
            self.clusters = None if self.clusters is None else self.clusters[rows]
            for name, column in self.columns.items():
                self.columns[name] = column[rows]

    def drop_incomplete(self) -> None:
        complete = np.ones(self.rows, bool) if self.clusters is None else self.clusters >= 0
        for name, column in self.columns.items():
            if isinstance(column, pd.Categorical):
                complete &= column.codes >= 0
            elif not np.isfinite(column).all():
                self.refuse_any(f"column {name!r}", np.isinf(column), "the value is infinite")
                complete &= ~np.isnan(column).reshape(self.rows, -1).any(axis=1)
        self.keep(complete)
