"""Everything before a solver: from the hosted sources to arrays on which all sites agree, and which may be summed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.report.result import count
from dsgt_mpi.sites.description import Description, describe
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas import types
from dsgt_mpi.sites.formulas.agreement import Agreement
from dsgt_mpi.sites.formulas.clusters import number_clusters
from dsgt_mpi.sites.formulas.design import outcome_of, site_arrays
from dsgt_mpi.sites.formulas.eventless import leave_out_eventless_sites
from dsgt_mpi.sites.formulas.layout import Layout, numeric_columns, widest
from dsgt_mpi.sites.formulas.model import Coding, Model
from dsgt_mpi.sites.formulas.variables import Variables, columns_of, numbers
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.labels import is_number, label
from dsgt_mpi.sites.reading.reader import MEMORY, read
from dsgt_mpi.sites.reading.request import SITE
from dsgt_mpi.sites.reading.sources import Source, is_path, site_labels
from dsgt_mpi.sites.reading.table import Table
from dsgt_mpi.sites.site_data import SiteData

LARGE_FILE_BYTES = 1 << 23
"""Threads share the pieces of a larger file, and take smaller files whole."""
MATRICES = 6
"""Of shape (terms, terms), that a fit holds at once."""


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
        require(name in columns_of(factors), f"{name!r} is not a column of the formula's terms")
        if levels := _levels_by_column(self.layout.model, self.coding).get(name):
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
                levels = _levels_by_column(self.layout.model, self.coding)[name]
                codes = np.full(table.rows, levels.index(label(value)))
                columns[name] = pd.Categorical.from_codes(codes, pd.Index(levels, object), ordered=True)
            else:
                columns[name] = np.full(table.rows, float(value))
        changed = replace(table, columns=columns)
        changed.kept = table.kept
        return self.layout.design(changed)


def prepare(model: Model, sources: list[Source], pool: Pool, options: FitOptions) -> Prepared:
    world, guard, variables = pool.world, Guard(options, pool), Variables(model, options)
    labels = site_labels(sources, world)
    tables, notes = _usable_rows(variables, sources, [labels[site] for site in pool.network.hosted], pool, guard)
    agreement = Agreement(variables, tables, pool, guard)
    outcomes = _agree(agreement, notes)
    layout = Layout(model, agreement.coding)
    clusters = number_clusters(tables, options, guard, len(layout.terms))
    guard.settle()

    described = [site for rank in world.allgather([Site(t.name, t.rows, t.dropped) for t in tables]) for site in rank]
    _refuse_too_large(layout, tables, options, guard)
    columns = list(dict.fromkeys([*columns_of(variables.used), *filter(None, [options.cluster])]))
    (missing,) = guard.pool.total([sum(table.missing.get(name, 0) for table in tables) for name in columns])

    def site_data(position: int) -> SiteData:
        table, index = tables[position], pool.network.hosted[position]
        guard.site_people[index] = guard.people(table)
        arrays = site_arrays(variables, table)
        design = layout.design(table, pool.map, spend=not (options.margins or options.check))
        return SiteData(table.name, index, design, outcomes[position], clusters=table.clusters, **arrays)

    sites = guard.at_each_site(site_data, range(len(tables)))
    guard.designs(sites, layout.terms, model.outcome.text)
    description = None
    if options.check:
        shown = [name for name in columns if name != SITE or not tables[0].named_by_file]
        description = describe(tables, labels, shown, _levels_by_column(model, layout.coding), guard)
    by_column = {name: int(rows) for name, rows in zip(columns, missing, strict=True) if rows}
    return Prepared(sites, described, by_column, notes, clusters, guard, description, layout, tables)


def _usable_rows(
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
    types.agree_on_types(variables, tables, pool.world, guard.private)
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


def _agree(agreement: Agreement, notes: list[str]) -> list[Array1]:
    """Settle the coding, and return each hosted site's outcome. Counts are guarded before any value is summed."""
    variables, tables, guard, coding = agreement.variables, agreement.tables, agreement.guard, agreement.coding
    model, outcome = variables.model, variables.model.outcome
    plain = [factor for factor in model.factors.values() if not factor.learners]
    learning = [factor for factor in model.factors.values() if factor.learners]

    guard.size(tables)
    agreement.on_transforms([outcome])
    agreement.on_factors(plain if model.others else [outcome, *plain])
    for factor in plain if guard.active else []:
        for field in coding.fields.get(factor.text, []):
            columns = [numeric_columns(factor, table, coding)[field] if table.rows else np.empty(0) for table in tables]
            guard.column(factor.text + field, tables, columns)
    if outcome.text in agreement.found and outcome.text not in coding.levels:
        guard.settle()  # its levels were refused
    outcomes = guard.at_each_site(lambda table: outcome_of(variables, coding, table), tables)
    guard.column(f"the outcome {outcome.text}", tables, outcomes, shares=variables.family in ("binomial", "cox"))
    if variables.offset and guard.active:
        guard.column("the offset", tables, guard.at_each_site(partial(numbers, variables.offset), tables))
    guard.settle()

    if not variables.options.check:  # the first table describes every site
        notes += leave_out_eventless_sites(agreement, outcomes)
    agreement.on_transforms(learning)
    agreement.on_factors(learning)
    guard.settle()
    return [own[: table.rows] for own, table in zip(outcomes, tables, strict=True)]


def _refuse_too_large(layout: Layout, tables: list[Table], options: FitOptions, guard: Guard) -> None:
    terms, rows = len(layout.terms), sum(table.rows for table in tables)
    (people,) = guard.pool.total(sum(table.rows if table.people is None else table.people.sum() for table in tables))
    require(
        people > terms or options.ridge or options.alone,
        f"{count(int(people), 'complete row')} cannot fit {count(terms, 'term')}{widest(layout.coding)}",
    )
    with guard.world.together():
        needed = 8 * (rows * len(layout.dense_columns) + MATRICES * terms**2)
        require(
            needed < MEMORY,
            f"{terms:,} terms need {needed / 1e9:.0f} GB on rank {guard.world.rank}, whose machine has "
            f"{MEMORY / 1e9:.0f} GB; use fewer terms, or spread the sites over more machines",
        )


def _levels_by_column(model: Model, coding: Coding) -> dict[str, list[str]]:
    factors = [model.outcome, *model.factors.values()]
    return {f.column: coding.levels[f.text] for f in factors if f.column and f.text in coding.levels}
