"""From a site's table to its arrays, with every value checked."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array1, Array2
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.formulas.agreement import MAX_TERMS, widest
from dsgt_mpi.sites.formulas.model import Coding, Model
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.pool import Rows
from dsgt_mpi.sites.reading import cells
from dsgt_mpi.sites.reading.table import Table

BLOCK_CELLS = 1 << 21


def name_terms(model: Model, coding: Coding, tables: list[Table], world: World) -> list[str]:
    with world.together():
        own = {tuple(model.encode(table, coding, slice(1))) for table in _one_of_each_shape(tables)}
    names = set().union(*world.allgather(own))
    require(len(names) == 1, "the sites' matrices differ in their number of columns")
    terms = list(names.pop())
    require(
        len(terms) <= MAX_TERMS, f"the formula gives {len(terms):,} terms{widest(coding)}; the limit is {MAX_TERMS:,}"
    )
    with world.together():
        needed = 8 * len(terms) * sum(table.rows + 6 * len(terms) for table in tables)
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        require(
            needed < memory,
            f"{len(terms):,} terms need {needed / 1e9:.0f} GB on rank {world.rank}, whose machine has "
            f"{memory / 1e9:.0f} GB; use fewer terms, or spread the sites over more machines",
        )
    return terms


def _one_of_each_shape(tables: list[Table]) -> Iterable[Table]:
    return {tuple(column.shape[1:] for column in t.columns.values()): t for t in tables if t.rows}.values()


def design_matrix(
    model: Model, coding: Coding, table: Table, terms: list[str], map: Callable[..., Any] = map
) -> Array2:
    design = np.empty((table.rows, len(terms)), order="F")
    step = min(BLOCK_CELLS // len(terms), 1 << 16)

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        columns = model.encode(table, coding, rows)
        require(list(columns) == terms, f"{table.name} does not give the fit's terms")
        for (term, values), target in zip(columns.items(), design[rows].T, strict=True):
            target[:] = values.to_numpy()
            table.refuse_any(f"term {term}", ~np.isfinite(target), "the value is infinite or undefined", start)

    list(map(fill, range(0, table.rows, step)))
    return design


def numbers(table: Table, name: str | None, default: float) -> Array1:
    """The column of offsets or weights."""
    if name is None or not table.rows:
        return np.broadcast_to(default, table.rows)
    column = table.columns[name]
    if isinstance(column, pd.Categorical):
        table.refuse(f"column {name!r}", 0, cells.not_a_number(column[0], name, table.private))
    require(column.ndim == 1, f"{name} must be one column")
    return column


def weigh(table: Table, weights: str) -> None:
    """A row of weight zero is not used, and must not count towards a level or a cell."""
    values = numbers(table, weights, 1.0)
    table.refuse_any(f"column {weights!r}", values < 0, "a weight cannot be negative")
    table.keep(values > 0)


def site_rows(
    model: Model, coding: Coding, table: Table, design: Array2, family: str, offset: str | None, weights: str | None
) -> Rows:
    outcome, name = model.response(table, coding) if table.rows else np.empty(0), model.outcome.text
    what = f"outcome {name}"
    table.refuse_any(what, ~np.isfinite(outcome), "the value is infinite or undefined")
    if family == "binomial" and weights is None:
        problem = f"a binomial outcome must be 0 or 1; write I({name} > …) to recode it, or give proportions --weights"
        table.refuse_any(what, (outcome != 0) & (outcome != 1), problem)
    low, high = FAMILIES[family].low, FAMILIES[family].high
    table.refuse_any(what, outcome < low, f"a {family} outcome cannot be negative")
    table.refuse_any(what, outcome > high, f"a {family} outcome cannot be above {high:g}")
    clusters = np.broadcast_to(0, table.rows) if table.clusters is None else table.clusters
    return Rows(design, outcome, numbers(table, offset, 0.0), numbers(table, weights, 1.0), clusters)
