"""Which standard errors a fit gets, and what the reader should know about the choice."""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Mask
from dsgt_mpi.sites.models.covariance import Method
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.models.rows import Rows
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.prepare import Prepared
from dsgt_mpi.sites.reading.labels import listing

FIRST_ROWS = 100
"""Most columns are seen to vary in these, which saves reading the rest."""


def site_level_terms(prepared: Prepared, pool: Pool) -> Mask:
    """The terms that are constant within every site, such as the intercept."""
    own = np.any([_varying(site.design) for site in prepared.sites], axis=0)
    return pool.total(own)[0] == 0


def choose(options: FitOptions, prepared: Prepared, site_level: Mask, names_sites: bool) -> tuple[Method, list[str]]:
    """The method, and any notes. Rows of one site say nothing new about a term that the whole site shares."""
    sites = sum(site.rows_used > 0 for site in prepared.described)
    kind = options.se or ("cluster" if options.cluster else "hc2")
    method = Method("cr2" if kind == "cluster" else kind, prepared.clusters, sites > 1)

    shared = []
    for group, columns in prepared.groups.items():
        constant = [prepared.terms[i] for i in columns if site_level[i] and prepared.terms[i] != "Intercept"]
        shared += [group] if len(constant) == len(columns) > 0 else constant
    if not shared or sites < 2 or names_sites or options.cluster == "site":
        return method, []
    finding = f"{listing(shared)} {'is' if len(shared) == 1 else 'are'} constant within each site"
    if site_level.sum() >= sites:
        return method, [f"{finding}. That only tells the sites apart, so the errors describe these sites alone."]
    if options.se or options.cluster:
        return method, [f"{finding}, so these errors may be far too small; consider --cluster site."]
    why = f"Errors are clustered by site, because {finding}: the evidence is {sites} sites, not {prepared.rows:,} rows."
    return method._replace(kind="cr2"), [why]


def about_weights(options: FitOptions, sites: list[Rows], pool: Pool) -> list[str]:
    """Whole weights are often counts, which would give much smaller errors."""
    if not options.weights or options.frequency or sites[0].grouped:
        return []
    fractional, several = pool.total(np.any([((s.weights % 1).any(), (s.weights > 1).any()) for s in sites], axis=0))[0]
    if fractional or not several:
        return []
    return ["Each row is one observation. If the weights count identical rows, pass them as --frequency."]


def _varying(design: Design) -> Mask:
    varying = np.zeros(design.width + 1, bool)
    varying[design.dense_columns] = [_varies(column) for column in design.dense.T]
    for factor in design.factors:
        if _varies(factor.codes) or (factor.values is not None and _varies(factor.values)):
            sizes = np.bincount(
                factor.codes, None if factor.values is None else factor.values != 0, len(factor.columns)
            )
            varying[factor.columns] = sizes > 0
    return varying[:-1]


def _varies(values: Array1) -> bool:
    return bool((values[:FIRST_ROWS] != values[:1]).any() or (values != values[:1]).any())
