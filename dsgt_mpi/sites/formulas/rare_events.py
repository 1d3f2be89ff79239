"""A slope for each group shows the sum of a measurement over that group's events, so those must not be few."""

import math

import numpy as np

from dsgt_mpi.core.arrays import Array1, Indices
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas.layout import Layout, numeric_columns
from dsgt_mpi.sites.reading.table import Table


def guard_slopes(layout: Layout, tables: list[Table], outcomes: list[Array1], family: str, guard: Guard) -> None:
    """In ``arm * age``, the only event of an arm would give away that person's age, in the reference arm too."""
    if not guard.active or family == "gaussian":
        return
    interactions = [term for term in layout.model.terms if len(term) > 1]
    factors = dict.fromkeys(factor for term in interactions for factor in term)
    groups = {factor: _groups(factor, layout, tables, guard) for factor in factors}
    for term in interactions:
        grouping = [found for factor in term if (found := groups[factor])]
        if not 0 < len(grouping) < len(term):
            continue
        shape = [size for size, _ in grouping]
        counts = []
        for at, (table, outcome) in enumerate(zip(tables, outcomes, strict=True)):
            cells = np.ravel_multi_index([codes[at] for _, codes in grouping], shape)
            shares = [outcome, 1 - outcome] if family == "binomial" else [outcome > 0]
            counts.append(np.concatenate([guard.people(table).by_code(cells, math.prod(shape), own) for own in shares]))
        if guard.too_few(counts).any():
            guard.note(":".join(term), f"in one of its groups, {guard.few} have or lack the event")


def _groups(factor: str, layout: Layout, tables: list[Table], guard: Guard) -> tuple[int, list[Indices]] | None:
    """The number of a factor's groups, and each site's codes. None for a measurement; 0 and 1 are groups."""
    expression, coding = layout.model.factors[factor], layout.coding
    if factor in coding.levels:
        return len(coding.levels[factor]), guard.at_each_site(lambda table: layout.codes(expression, table), tables)
    if coding.fields[factor] != [""]:
        return None
    columns = [numeric_columns(expression, table, coding)[""] if table.rows else np.empty(0) for table in tables]
    if guard.pool.total(any(np.any((column != 0) & (column != 1)) for column in columns))[0]:
        return None
    return 2, [column.astype(np.intp) for column in columns]
