"""Everything before a solver: from the hosted sources to arrays on which all sites agree, and which may be summed."""

from functools import partial

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import require
from dsgt_mpi.report.result import count
from dsgt_mpi.sites.description import describe
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas.agreement import Agreement
from dsgt_mpi.sites.formulas.clusters import number_clusters
from dsgt_mpi.sites.formulas.design import outcome_of, site_arrays
from dsgt_mpi.sites.formulas.eventless import leave_out_eventless_sites
from dsgt_mpi.sites.formulas.expressions import Expression
from dsgt_mpi.sites.formulas.layout import Layout, numeric_columns, widest
from dsgt_mpi.sites.formulas.model import Model
from dsgt_mpi.sites.formulas.rare_events import guard_slopes
from dsgt_mpi.sites.formulas.variables import Variables, columns_of, numbers
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.prepared import Prepared, Site
from dsgt_mpi.sites.reading.reader import MEMORY
from dsgt_mpi.sites.reading.request import SITE
from dsgt_mpi.sites.reading.sources import Source, site_labels
from dsgt_mpi.sites.reading.table import Table
from dsgt_mpi.sites.site_data import SiteData
from dsgt_mpi.sites.usable_rows import usable_rows

MATRICES = 6
"""Of shape (terms, terms), that a fit holds at once."""


def prepare(model: Model, sources: list[Source], pool: Pool, options: FitOptions) -> Prepared:
    world, guard, variables = pool.world, Guard(options, pool), Variables(model, options)
    labels = site_labels(sources, world)
    tables, notes = usable_rows(variables, sources, [labels[site] for site in pool.network.hosted], pool, guard)
    agreement = Agreement(variables, tables, pool, guard)
    outcomes = _agree(agreement, notes)
    layout = Layout(model, agreement.coding)
    guard_slopes(layout, tables, outcomes, options.family, guard)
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
        description = describe(tables, labels, shown, layout.levels_by_column, guard)
    by_column = {name: int(rows) for name, rows in zip(columns, missing, strict=True) if rows}
    return Prepared(sites, described, by_column, notes, clusters, guard, description, layout, tables)


def _agree(agreement: Agreement, notes: list[str]) -> list[Array1]:
    """Settle the coding, and return each hosted site's outcome. Counts are guarded before any value is summed."""
    variables, tables, guard, coding = agreement.variables, agreement.tables, agreement.guard, agreement.coding
    model, outcome = variables.model, variables.model.outcome
    plain = [factor for factor in model.factors.values() if not factor.learners]
    learning = [factor for factor in model.factors.values() if factor.learners]

    guard.size(tables)
    agreement.on_transforms([outcome])
    agreement.on_factors(plain if model.others else [outcome, *plain])
    if guard.active:
        _guard_columns(agreement, plain)
    if outcome.text in agreement.found and outcome.text not in coding.levels:
        guard.settle()  # the outcome's levels were refused
    outcomes = guard.at_each_site(lambda table: outcome_of(variables, coding, table), tables)
    test = guard.events if variables.family in ("binomial", "cox") else guard.column
    test(f"the outcome {outcome.text}", tables, outcomes)
    guard.settle()

    if not variables.options.check:  # the first table describes every site
        notes += leave_out_eventless_sites(agreement, outcomes)
    agreement.on_transforms(learning)
    agreement.on_factors(learning)
    guard.settle()
    return [own[: table.rows] for own, table in zip(outcomes, tables, strict=True)]


def _guard_columns(agreement: Agreement, factors: list[Expression]) -> None:
    tables, guard, coding = agreement.tables, agreement.guard, agreement.coding
    for factor in factors:
        for field in coding.fields.get(factor.text, []):
            columns = [numeric_columns(factor, table, coding)[field] if table.rows else np.empty(0) for table in tables]
            guard.term(factor.text + field, tables, columns)
    if offset := agreement.variables.offset:
        guard.column("the offset", tables, guard.at_each_site(partial(numbers, offset), tables))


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
