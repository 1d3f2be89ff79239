"""Everything before a solver: from the hosted sources to the pooled objective."""

from typing import Any

import numpy as np

from dsgt_mpi.core.errors import require
from dsgt_mpi.report.result import count
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas import agreement, design
from dsgt_mpi.sites.formulas.model import Coding, Model, columns_of
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.models.whitening import whiten
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.reader import Reader
from dsgt_mpi.sites.reading.sources import Source
from dsgt_mpi.sites.result import Site


def prepare(
    model: Model, sources: list[Source], pool: Pool, settings: dict[str, Any]
) -> tuple[Objective, Coding, list[Site]]:
    world = pool.network.world
    family, offset, weights, ridge = (settings[key] for key in ("family", "offset", "weights", "ridge"))
    guard = Guard(settings["min_cell"] if world.size > 1 else 1)
    private = guard.min_cell > 1
    names = columns_of(model.expressions, offset, weights)
    reader = Reader(names, model.level_columns, settings["na"], settings["encoding"], settings["cluster"], private)
    with world.together():
        tables = list(pool.map(reader.read, sources))
        for table in tables:
            if weights:
                design.weigh(table, weights)
            guard.rows(table, len(model.parts))
    needed = ", ".join(filter(None, [*names, settings["cluster"]])) + ", with a weight above 0" * bool(weights)
    require(any(world.allgather(any(table.rows for table in tables))), f"no row is complete in {needed}")

    coding = agreement.agree(model, tables, pool, guard, family)
    terms = design.name_terms(model, coding, tables, world)
    sites = []
    with world.together():
        for table in tables:
            guard.rows(table, len(terms))
            matrix = design.design_matrix(model, coding, table, terms, pool.map)
            for term, values in zip(terms, matrix.T, strict=True):
                guard.term(table, term, values)
            sites.append(design.site_rows(model, coding, table, matrix, family, offset, weights))
            table.columns.clear()

    described = [site for rank in world.allgather([Site(t.name, t.rows, t.dropped) for t in tables]) for site in rank]
    rows = sum(site.rows_used for site in described)
    require(
        rows > len(terms) or ridge,
        f"{count(rows, 'complete row')} cannot fit {count(len(terms), 'term')}{agreement.widest(coding)}",
    )
    penalty = ridge * (np.arange(len(terms)) >= model.has_intercept)
    transform = whiten(sites, pool, terms, penalty)
    objective = Objective(sites, pool, FAMILIES[family], terms, transform, transform.T * penalty @ transform, rows)
    return objective, coding, described
