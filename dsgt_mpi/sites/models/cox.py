"""Cox's model, with a baseline hazard for each site and stratum. Only sums over a site's event times leave it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from dsgt_mpi.core.arrays import Array, Array1, Array2
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.core.linalg import invert, quadratic
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.models.objective import Goodness, HazardTest, Objective, Totals
from dsgt_mpi.sites.models.partial_likelihood import PartialLikelihood
from dsgt_mpi.sites.models.risk_sets import RiskSets
from dsgt_mpi.sites.models.rows import Rows, Scores
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.labels import listing

MAX_EVENTS = 100_000_000
"""Efron's method holds a few numbers for each."""


class Cox(Objective):
    ratio = "hazard ratio"
    mean = np.exp

    def __init__(self, sites: list[Rows], pool: Pool, terms: list[str], ridge: Array1) -> None:
        sites = list(pool.map(self.identified, sites))
        varying, events, copies = pool.total(
            np.sum([site.design.dense.any(axis=0) for site in sites], axis=0, dtype=float),
            sum(np.sum(site.weights * site.outcome) for site in sites),
            sum(np.sum(site.copies * site.outcome) for site in sites),
        )
        require(copies <= MAX_EVENTS, f"a Cox model can have at most {MAX_EVENTS:,} events, with their frequencies")
        require(
            varying.all(),
            "each site and stratum has its own baseline hazard, which absorbs these terms; leave them out: "
            + listing([terms[i] for i in np.flatnonzero(varying == 0)]),
        )
        self.events, self.sets = float(events), list(pool.map(RiskSets, sites))
        self._latest: tuple[Array1, list[PartialLikelihood]] | None = None
        self._scores: list[Scores] = []
        self._power, self._clustered = 0.0, False
        super().__init__(sites, pool, terms, ridge)

    @staticmethod
    def identified(rows: Rows) -> Rows:
        """Centred within each stratum, which changes no risk set's odds. A constant becomes exactly zero."""
        matrix = rows.design.toarray()
        if len(rows) and rows.strata is None:
            matrix -= matrix[0].copy()
            matrix -= matrix.mean(axis=0)
        elif len(rows):
            _, first, strata = np.unique(np.asarray(rows.strata), return_index=True, return_inverse=True)
            for column in matrix.T:
                column -= column[first][strata]
                column -= (np.bincount(strata, column) / np.bincount(strata))[strata]
        offset = rows.offset - rows.offset[0] if len(rows) else rows.offset
        return replace(rows, design=Design.of(matrix), offset=offset)

    def start(self) -> Array1:
        if not self.events:
            raise NoRegionError("no estimate exists: no site has an event")
        return np.zeros(len(self.terms))

    def usual_curvature(self) -> float:
        return self.events

    def loss_totals(self, point: Array1) -> Totals:
        self._latest = None  # the solver may have changed the columns
        gradient, hessian = self._total(PartialLikelihood.derivatives, point)
        return gradient, hessian

    def site_scores(self, point: Array1) -> Iterable[Scores]:
        def scores(site: PartialLikelihood) -> Scores:
            rows, leverage = site.rows, site.baseline_leverage()
            if self._clustered:
                leverage = _between_clusters(rows, site.sets, leverage)
            expected, distances, gradients = site.residuals((1 - leverage) ** -self._power)
            return Scores(
                Design.of(distances),
                rows.weights,
                rows.copies,
                rows.clusters,
                curvature=expected,
                score_design=Design.of(gradients),
                slope=rows.weights,
                squares=rows.weights**2 / rows.copies,
            )

        sites = self._at(point)
        if not self._scores:
            self._scores = list(self.pool.map(scores, sites))
        return self._scores

    def allow_for_baseline(self, power: float, clustered: bool) -> None:
        self._power, self._clustered = power, clustered
        self._scores = []

    def working_information(self, point: Array1, information: Array2) -> Array2:
        """For its leverage, a row is a Poisson count at its mean distance from those at risk with it."""
        return self.scores_information(point)

    def goodness(self, point: Array1) -> Goodness:
        (log_likelihood,) = self._total(lambda site: [site.log_likelihood()], point)
        return Goodness(log_likelihood=float(log_likelihood), parameters=len(self.terms), events=self.events)

    def hazard_tests(self, point: Array1, hessian: Array2, groups: dict[str, list[int]]) -> list[HazardTest]:
        """Grambsch and Therneau's score tests that each coefficient is not β + γ g(t), and that none is."""

        def sums(site: PartialLikelihood) -> tuple[Array, ...]:
            time = _time_scale(site.rows, site.sets)
            return *site.derivatives(time), site.derivatives(time**2)[1]

        score, cross, square = self._total(sums, point)
        variance = square - cross @ invert(hessian)[0] @ cross
        to_terms = np.linalg.inv(self.columns.basis.block).T
        tests = []
        for name, columns in (groups | {"all terms": list(range(len(self.terms)))}).items():
            chosen = to_terms[columns]
            inverse, definite = invert(chosen @ variance @ chosen.T)
            if definite:
                statistic = float(quadratic(inverse, chosen @ score))
                tests.append(HazardTest(name, statistic, len(columns), float(special.chdtrc(len(columns), statistic))))
        return tests

    def _at(self, point: Array1) -> list[PartialLikelihood]:
        """The last point's sums are kept, since the errors and the tests all need them."""
        if self._latest is None or not np.array_equal(self._latest[0], point):
            self._latest, self._scores = None, []
            sites = self.pool.map(lambda rows, sets: PartialLikelihood(rows, sets, point), self.sites, self.sets)
            self._latest = point.copy(), list(sites)
        return self._latest[1]

    def _total(self, function: Callable[[PartialLikelihood], Sequence[Any]], point: Array1) -> list[Array]:
        by_site = self.pool.map(function, self._at(point))
        return self.pool.total(*(np.sum(part, axis=0) for part in zip(*by_site, strict=True)))


def _between_clusters(rows: Rows, sets: RiskSets, leverage: Array1) -> Array1:
    """The baseline's leverage on clusters. It takes nothing from a cluster that holds its whole stratum."""
    clusters = np.zeros(len(rows)) if rows.clusters is None else rows.clusters
    strata = np.zeros(len(rows), np.int64) if rows.strata is None else rows.strata
    counts = pd.Series(clusters).groupby(strata).nunique()[sets.strata].to_numpy()
    return np.where(counts > 1, np.maximum(leverage, 1 / counts), 0)


def _time_scale(rows: Rows, sets: RiskSets) -> Array1:
    """g(t) for each risk set: one less the site's own Kaplan–Meier curve just before t, so that it holds no time."""
    whole = sets if rows.strata is None else RiskSets(replace(rows, strata=None))
    surviving = np.cumprod(1 - whole.event_weights / whole.sums(rows.weights)[0])
    scale = np.clip(1 - np.append(1.0, surviving)[:-1], 0, 1)
    return scale if whole is sets else scale[np.searchsorted(whole.times, sets.times)]
