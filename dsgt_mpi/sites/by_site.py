"""Each site's own fit. A site sends only the chosen terms' estimates, errors and degrees of freedom."""

from dataclasses import dataclass, replace

import numpy as np

from dsgt_mpi.core.arrays import Array2, Mask
from dsgt_mpi.core.errors import DsgtError, require
from dsgt_mpi.sites import estimation, meta_analysis
from dsgt_mpi.sites.disclosure import suppression
from dsgt_mpi.sites.meta_analysis import BySite, Effect
from dsgt_mpi.sites.models.covariance import KINDS, Method
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.models.rows import Rows
from dsgt_mpi.sites.options import EVERY_TERM, FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.prepare import Prepared
from dsgt_mpi.sites.reading.labels import listing
from dsgt_mpi.sites.reading.request import SITE
from dsgt_mpi.sites.terms import named, parts_of

COLLINEAR = 1e-10
"""A column that the others give to this share of its length adds nothing at a site."""
ROUNDING = 1e-7
"""An error this much below its estimate, or below another site's error, measures nothing."""
TOO_SMALL = "too small for the guard"
COVER = "withheld, or the pooled fit would give away a site that is too small"
NOT_ESTIMABLE = "the term does not vary enough there"
NO_ESTIMATE = "its rows alone give no estimate"
NO_ERROR = "its rows alone give no standard error"


def compare(
    prepared: Prepared, sites: dict[str, Rows], pool: Pool, options: FitOptions, method: Method, site_level: Mask
) -> list[BySite]:
    """``sites`` are the hosted ones, by their short names."""
    chosen = _chosen(prepared, options, site_level)
    if KINDS[method.kind].clustered and options.cluster in (None, "site"):
        method = Method("hc2")

    per_site = site_level.copy()
    for group, columns in prepared.groups.items():
        per_site[columns] |= SITE in parts_of(group)
    alone = Alone(prepared.terms, chosen, per_site, pool.local(), replace(options, online=False), Method(method.kind))

    own = []
    with pool.world.together():
        for site, (name, rows) in zip(prepared.sites, sites.items(), strict=True):
            found: list[Effect | str] = [TOO_SMALL] * len(chosen)
            allowed = prepared.guard.allows(site, chosen)
            if allowed.any():
                estimates = alone.estimates(name, rows)
                found = [answer if shown else TOO_SMALL for answer, shown in zip(estimates, allowed, strict=True)]
            own.append((name, found))
    _withhold_cover([found for _, found in own], prepared, pool)
    everyone = [site for rank in pool.world.allgather(own) for site in rank]

    comparisons = []
    for position, term in enumerate(chosen):
        answers = [(name, found[position]) for name, found in everyone]
        largest = max((answer.std_error or 0 for _, answer in answers if isinstance(answer, Effect)), default=0)
        answers = [(name, NO_ERROR if _is_rounding(answer, largest) else answer) for name, answer in answers]
        effects = [answer for _, answer in answers if isinstance(answer, Effect)]
        left_out = {name: answer for name, answer in answers if isinstance(answer, str)}
        comparisons.append(meta_analysis.compare(prepared.terms[term], effects, left_out))
    return comparisons


def _withhold_cover(hosted: list[list[Effect | str]], prepared: Prepared, pool: Pool) -> None:
    """Replace some answers, before any is sent. The pooled fit less the shown sites tells of all the others."""
    reasons = [[answer if isinstance(answer, str) else "" for answer in answers] for answers in hosted]
    everyone = np.array([site for rank in pool.world.allgather(reasons) for site in rank])
    sizes = np.array([site.rows_used for site in prepared.described])
    for term, by_site in enumerate(everyone.T):
        cover = suppression.cover((by_site == TOO_SMALL) & (sizes > 0), by_site == "", sizes, pool.network.host)
        for site, answers in zip(pool.network.hosted, hosted, strict=True):
            if site in cover:
                answers[term] = COVER


def _is_rounding(answer: Effect | str, largest_error: float) -> bool:
    """A site whose rows are fitted exactly would otherwise take all the weight."""
    if isinstance(answer, str):
        return False
    return not (answer.std_error or 0) > ROUNDING * max(largest_error, abs(answer.estimate))


def _chosen(prepared: Prepared, options: FitOptions, site_level: Mask) -> list[int]:
    assert isinstance(options.by_site, list)
    if EVERY_TERM in options.by_site:
        require(not site_level.all(), "no term varies within a site; name one for --by-site, such as Intercept")
        return np.flatnonzero(~site_level).tolist()
    chosen = list(dict.fromkeys(i for name in options.by_site for i in named(name, prepared.terms, prepared.groups)))
    constant = [prepared.terms[i] for i in chosen if site_level[i] and prepared.terms[i] != "Intercept"]
    require(not constant, f"no site can estimate a term that is constant within it: {listing(constant)}")
    return chosen


@dataclass
class Alone:
    """The model at one site, without the terms that are redundant there."""

    terms: list[str]
    chosen: list[int]
    per_site: Mask
    """The terms that only adjust others for some sites, such as ``site`` and ``x:site``. Those others take them in."""
    pool: Pool
    options: FitOptions
    method: Method

    def estimates(self, name: str, rows: Rows) -> list[Effect | str]:
        """For each chosen term, the site's estimate or the reason why it has none."""
        if not len(rows):
            return [NO_ESTIMATE] * len(self.chosen)
        design, columns = rows.design.narrowed()
        rows = FAMILIES[self.options.family].identified(
            replace(rows, design=Design.of(np.array(design.toarray(), order="F")))
        )
        kept, estimable = _independent(rows.design.dense, self.per_site[columns])
        wanted = set(self.chosen) & set(columns[estimable].tolist())
        if not wanted:
            return [NOT_ESTIMABLE] * len(self.chosen)

        columns = columns[kept].tolist()
        rows = replace(rows, design=Design.of(rows.design.dense[:, kept]))
        try:
            found = estimation.estimate([rows], self.pool, [self.terms[i] for i in columns], self.options, self.method)
        except DsgtError:  # its text could describe the site's rows
            return [NO_ESTIMATE] * len(self.chosen)

        answers: list[Effect | str] = []
        for term in self.chosen:
            if term not in wanted:
                answers.append(NOT_ESTIMABLE)
                continue
            position, freedom = columns.index(term), found.errors.freedom
            estimate, error = float(found.estimate[position]), float(found.std_error[position])
            if np.isfinite(error):
                answers.append(Effect(name, estimate, error, float(freedom.by_term[position]) if freedom else None))
            else:
                answers.append(NO_ERROR)
        return answers


def _independent(matrix: Array2, ignored: Mask) -> tuple[Mask, Mask]:
    """Columns that span all the others, the earliest first; and those that no other depends on, but for ``ignored``."""
    norms = np.linalg.norm(matrix, axis=0)
    factor = np.linalg.qr(matrix / np.where(norms > 0, norms, 1), mode="r")
    kept, basis = np.zeros(len(norms), bool), np.zeros((len(factor), 0))
    for position, column in enumerate(factor.T):
        for _ in range(2):  # Gram–Schmidt loses digits unless it is repeated
            column = column - basis @ (column @ basis)
        if np.linalg.norm(column) > COLLINEAR:
            kept[position], basis = True, np.column_stack([basis, column / np.linalg.norm(column)])
    estimable = kept.copy()
    if kept.any():
        recipes = np.linalg.lstsq(factor[:, kept], factor[:, ~kept & ~ignored])[0]
        estimable[kept] = (np.abs(recipes) < np.sqrt(COLLINEAR)).all(axis=1)
    return kept, estimable
