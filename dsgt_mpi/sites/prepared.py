"""What a solver is given: the hosted sites as arrays, and all that the sites have agreed on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.description import Description
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas.layout import Layout
from dsgt_mpi.sites.formulas.model import Coding
from dsgt_mpi.sites.formulas.variables import columns_of
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.reading.labels import is_number, label
from dsgt_mpi.sites.reading.table import Table
from dsgt_mpi.sites.site_data import SiteData


@dataclass
class Site:
    name: str
    rows_used: int
    rows_dropped: int


@dataclass
class Prepared:
    sites: list[SiteData]
    """Those that this rank hosts."""
    described: list[Site]
    """All sites."""
    missing: dict[str, int]
    """By column, the rows of all sites that lack a value."""
    notes: list[str]
    clusters: int | None
    """Their number, if they are shared."""
    guard: Guard
    description: Description | None
    layout: Layout
    tables: list[Table]
    """They keep their columns only for marginal effects."""

    @property
    def terms(self) -> list[str]:
        return self.layout.terms

    @property
    def groups(self) -> dict[str, list[int]]:
        return self.layout.groups

    @property
    def coding(self) -> Coding:
        return self.layout.coding

    @property
    def rows(self) -> int:
        return sum(site.rows_used for site in self.described)

    def values_of(self, name: str) -> list[str] | list[bool] | None:
        """The levels of a column, false and true for one of 0 and 1, or None for other numbers. All ranks must call."""
        factors = list(self.layout.model.factors.values())
        advice = "; give --margins once for each column, or a list in Python" if "," in name else ""
        require(name in columns_of(factors), f"{name!r} is not a column of the formula's terms{advice}")
        if levels := self.layout.levels_by_column.get(name):
            return levels
        columns = [table.columns[name] for table in self.tables if table.rows]
        numeric = all(isinstance(column, np.ndarray) and column.ndim == 1 for column in columns)
        require(all(self.guard.world.allgather(numeric)), f"{name} must be one column of numbers, or a term of its own")
        binary = all(np.all((column == 0) | (column == 1)) for column in columns)
        return [False, True] if all(self.guard.world.allgather(binary)) else None

    def column(self, position: int, name: str) -> Array1:
        table = self.tables[position]
        return np.asarray(table.columns[name] if table.rows else [], float)

    def design_at(self, position: int, changes: Mapping[str, str | float | Callable[[Array1], Array1]]) -> Design:
        """A hosted site's design, had some columns one value in every row, or a function of their own values."""
        table = self.tables[position]
        columns = dict(table.columns)
        for name, value in changes.items():
            if callable(value):
                columns[name] = value(self.column(position, name))
            elif isinstance(value, str) and (isinstance(columns[name], pd.Categorical) or not is_number(value)):
                levels = self.layout.levels_by_column[name]
                codes = np.full(table.rows, levels.index(label(value)))
                columns[name] = pd.Categorical.from_codes(codes, pd.Index(levels, object), ordered=True)
            else:
                columns[name] = np.full(table.rows, float(value))
        changed = replace(table, columns=columns)
        changed.kept = table.kept
        return self.layout.design(changed)
