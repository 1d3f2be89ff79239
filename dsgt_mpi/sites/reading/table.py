"""One site's rows, in the columns that a model uses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1, Indices, Mask
from dsgt_mpi.sites.reading.cells import Column
from dsgt_mpi.sites.reading.faults import SiteError
from dsgt_mpi.sites.reading.opened import Codes


@dataclass
class Table:
    name: str
    place: Callable[[int], str]
    """Where a row of the source is, for messages."""
    rows: int
    columns: dict[str, Column] = field(default_factory=dict)
    """Levels are marked as ordered if the source declares their order."""
    codes: dict[str, Codes] = field(default_factory=dict)
    """Of the columns that have value labels, for all of the source's rows."""
    typed: bool = False
    """Whether the source tells text from missing values by itself."""
    named_by_file: bool = False
    """Whether the variable ``site`` is the site's name, and not a column of the source."""
    clusters: Indices | None = None
    cluster_names: Any = None
    """An Arrow array, with the text of each code in ``clusters``."""
    people: Array1 | None = None
    """How many each row stands for, unless that is one."""
    dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    """By column, the number of rows without a value."""

    def __post_init__(self) -> None:
        self.kept = np.ones(self.rows, bool)
        """Which of the source's rows are here."""

    def refuse(self, what: str, row: int, problem: str, cell: str = "") -> NoReturn:
        """In the problem, ``{cell}`` stands for the cell."""
        place = self.place(int(np.flatnonzero(self.kept)[row]))
        raise SiteError(
            f"{self.name}, {place}, {what}: {problem.replace('{cell}', repr(cell[:40]))}",
            f"{self.name}, {what}: {problem.replace('{cell}', 'a cell')}",
        )

    def refuse_any(self, what: str, faulty: Mask, problem: str, first_row: int = 0) -> None:
        if faulty.any():
            self.refuse(what, first_row + int(np.nonzero(faulty)[0][0]), problem)

    def select(self, rows: Mask) -> None:
        """Keep only these rows. The others are not counted as dropped."""
        if not rows.all():
            self.kept[self.kept.copy()] = rows
            self.rows = int(np.count_nonzero(rows))
            self.clusters = None if self.clusters is None else self.clusters[rows]
            self.people = None if self.people is None else self.people[rows]
            for name, column in self.columns.items():
                self.columns[name] = column[rows]

    def keep(self, rows: Mask) -> None:
        self.dropped += self.rows - int(np.count_nonzero(rows))
        self.select(rows)

    def take_as_missing(self, name: str, level: str) -> None:
        column = self.columns[name]
        if isinstance(column, pd.Categorical) and level in column.categories:
            others = column.remove_categories([level])
            self.columns[name] = others if len(others.categories) else np.full(self.rows, np.nan)

    def drop_incomplete(self, cluster: str | None = None) -> None:
        gaps = {}
        for name, column in self.columns.items():
            if isinstance(column, pd.Categorical):
                gaps[name] = column.codes < 0
            elif not np.isfinite(column).all():
                self.refuse_any(f"column {name!r}", np.isinf(column), "the value is infinite")
                gaps[name] = is_missing(column)
        if cluster and self.clusters is not None:
            gaps[cluster] = (self.clusters < 0) | gaps.get(cluster, False)
        self.missing = {name: int(np.count_nonzero(rows)) for name, rows in gaps.items()}
        if any(self.missing.values()):
            self.keep(~np.logical_or.reduce(list(gaps.values())))


def is_missing(column: Column) -> Mask:
    if isinstance(column, pd.Categorical):
        return column.codes < 0
    return np.isnan(column) if column.ndim == 1 else np.isnan(column).any(axis=1)
