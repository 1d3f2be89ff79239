"""Reading the hosted sites, and keeping the rows that a fit can use."""

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas import types
from dsgt_mpi.sites.formulas.variables import Variables, numbers
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.reader import read
from dsgt_mpi.sites.reading.sources import Source, is_path
from dsgt_mpi.sites.reading.table import Table

LARGE_FILE_BYTES = 1 << 23
"""Threads share the pieces of a larger file, and take smaller files whole."""


def usable_rows(
    variables: Variables, sources: list[Source], labels: list[str], pool: Pool, guard: Guard
) -> tuple[list[Table], list[str]]:
    """The hosted sites' complete rows, and notes on how they were read."""
    large = any(map(_is_large, sources))
    over_sites, over_pieces = (map, pool.map) if large else (pool.map, map)
    tables = guard.at_each_site(
        lambda site: read(site[0], variables.request, site[1], over_pieces),
        zip(sources, labels, strict=True),
        over_sites,
    )
    notes = types.settle_na(variables, tables, pool.world)
    notes += types.agree_on_types(variables, tables, pool.world, guard.private)
    guard.at_each_site(variables.keep_usable, tables)

    options = variables.options
    if not any(pool.world.allgather(any(table.rows for table in tables))):
        needs = [f"is complete in {', '.join(variables.request.wanted)}"]
        needs += [f"has {name} above 0" for name in (options.weights, options.frequency) if name]
        needs += [f"meets {options.where}"] if options.where else []
        raise InputError(f"no row {' and '.join(needs)}")
    if options.family == "binomial" and variables.weights:
        _count_trials_as_people(variables, tables, guard)
    return tables, notes


def _is_large(source: Source) -> bool:
    return is_path(source.content) and source.content.is_file() and source.content.stat().st_size > LARGE_FILE_BYTES


def _count_trials_as_people(variables: Variables, tables: list[Table], guard: Guard) -> None:
    """The weights of proportions are numbers of trials, if they are whole."""

    def look(table: Table) -> tuple[bool, Array1]:
        outcome = variables.model.outcome
        values = outcome.evaluate(table) if table.rows and not outcome.learners else None
        proportions = isinstance(values, np.ndarray) and values.dtype.kind == "f" and bool(np.any(values % 1))
        return proportions, numbers(variables.weights, table)

    found = guard.at_each_site(look, tables)
    proportions = any(guard.world.allgather(any(own for own, _ in found)))
    if all(guard.world.allgather(not any(np.any(trials % 1) for _, trials in found))) and proportions:
        for table, (_, trials) in zip(tables, found, strict=True):
            table.people = trials if table.people is None else trials * table.people
