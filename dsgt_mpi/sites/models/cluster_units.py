"""Independent clusters, for Bell and McCaffrey's CR2.

All that matters of a cluster's rows Z is ZᵀZ. So they are replaced by at most as many rows as there are terms, turned
so that each has a leverage of its own. Clusters of one size are then handled together.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Array3, Indices
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import gram, root
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.models.rows import Scores
from dsgt_mpi.sites.models.units import Moments, Scatter, Units, inflation

SMALL_CLUSTER = 24
"""Up to this many rows, an eigendecomposition of their size is cheaper than one more turn of a Python loop."""
BATCH_ROWS = 4096
"""Small enough for a batch to stay in the processor's cache."""
WIDE_BATCH_ROWS = 96
"""At a site with more levels than this. A batch then touches few of them, however many there are."""
MAX_KEPT_NUMBERS = 25_000_000
"""The batches of a larger design are made again for each pass."""
MAX_SHARED_NUMBERS = 20_000_000
"""For the cross-products of all clusters that span sites, which every rank holds."""


@dataclass
class Batch:
    columns: Indices
    """The terms that its clusters touch."""
    rows: Array3
    """Of shape (clusters, rows, columns)."""
    leverage: Array2
    gradients: Array2
    """Of the loss, of shape (clusters, columns)."""
    weights: Array1

    @property
    def square(self) -> tuple[Any, ...]:
        """Its part of a matrix (terms, terms)."""
        return np.ix_(self.columns, self.columns)

    def gram(self, weights: Array2) -> Array2:
        return gram((self.rows * np.sqrt(weights)[..., None]).reshape(-1, len(self.columns)))

    @property
    def concentration(self) -> Array2:
        """Each row's weight in `Scatter.concentration`. For a cluster of one row, leverage / (1 − leverage)."""
        inflated = inflation(self.leverage)
        seen = self.leverage * (inflated > 0)
        weight = (seen.sum(axis=1) + seen.max(axis=1)) / 2 * inflated.max(axis=1)
        return weight[:, None] * (inflated > 0)


class ClusterUnits(Units):
    def __init__(self, objective: Objective, point: Array1, inverse: Array2, shared: int | None) -> None:
        """``shared`` is the number of clusters if they span sites."""
        super().__init__(objective, point, inverse)
        self.shared = shared
        self._kept: list[Batch] | None = None

    def scatter(self, power: float) -> Scatter:
        gradients, unseen, concentration = np.zeros((3, *self.inverse.shape))
        cross, clusters = np.zeros(len(self.pull)), 0
        for batch in self.batches:
            # A gradient's part along each turned row grows by the factor 1 / (1 − leverage) ** power.
            growth = (inflation(batch.leverage) ** power - 1) / np.maximum(batch.leverage, 1e-8)
            along = batch.rows @ (batch.gradients @ self.inverse[batch.square])[..., None]
            adjusted = batch.gradients + (growth[:, None, :] @ (along * batch.rows))[:, 0]
            gradients[batch.square] += gram(adjusted)
            unseen[batch.square] += batch.gram(1.0 * (inflation(batch.leverage) == 0))
            concentration[batch.square] += batch.gram(batch.concentration)
            cross[batch.columns] += batch.weights @ adjusted
            cross += batch.weights @ batch.weights * self.pull / 2
            clusters += len(adjusted)
        gradients += np.outer(cross, self.pull) + np.outer(self.pull, cross)
        gradients, unseen, concentration, units = self._total(
            gradients, unseen, concentration, np.array(1.0 * clusters)
        )
        return Scatter(gradients, unseen, concentration, round(float(units)))

    def moments(self) -> Moments:
        moments = np.zeros((4, len(self.pull)))
        for batch in self.batches:
            inflated = inflation(batch.leverage)
            squares = (batch.rows @ self.loadings[batch.square]) ** 2
            weights = np.stack([inflated > 0, batch.concentration, inflated, batch.leverage * (inflated > 0)], axis=1)
            seen, concentrated, grown, levered = np.moveaxis(weights @ squares, 1, 0)
            moments[:, batch.columns] += np.sum([seen, concentrated, seen**2, seen**2 + grown * levered], axis=1)
        return Moments(*self._total(moments)[0])

    def pairs(self, terms: Indices) -> tuple[Array1, list[Array2]]:
        own, matrices = np.zeros(len(terms)), np.zeros((len(terms), *self.inverse.shape))
        for batch in self.batches:
            inflated = inflation(batch.leverage)[..., None]
            loadings = batch.rows @ self.loadings[np.ix_(batch.columns, terms)]
            seen = np.sum(loadings**2 * (inflated > 0), axis=1)
            levered = np.sum(loadings**2 * inflated * batch.leverage[..., None], axis=1)
            own += np.sum(seen**2 - levered**2, axis=0)
            vectors = np.moveaxis((loadings * np.sqrt(inflated)).mT @ batch.rows, 1, 0)
            matrices[(slice(None), *batch.square)] += vectors.mT @ vectors
        own, matrices = self._total(own, matrices)
        return own, list(matrices)

    def _total(self, *sums: Array) -> list[Array]:
        """Every rank holds all clusters that span sites already."""
        return self.objective.pool.total(*sums) if self.shared is None else list(sums)

    @property
    def batches(self) -> Iterable[Batch]:
        if self._kept is not None:
            return self._kept
        if self.shared is not None:
            self._kept = list(self._across_sites(self.shared))
            return self._kept
        batches = (batch for scores in self.objective.site_scores(self.point) for batch in self._within(scores))
        if self.objective.rows * len(self.pull) > MAX_KEPT_NUMBERS:
            return batches
        self._kept = list(batches)
        return self._kept

    def _within(self, scores: Scores) -> Iterator[Batch]:
        order, starts, sizes = _by_cluster(scores)
        levels = sum(np.count_nonzero(np.bincount(factor.codes)) for factor in scores.design.factors)
        batch_rows = WIDE_BATCH_ROWS if levels > WIDE_BATCH_ROWS else BATCH_ROWS
        for size in np.unique(sizes[(sizes > 0) & (sizes <= SMALL_CLUSTER)]):
            members = order[starts[sizes == size, None] + np.arange(size)]
            for first in range(0, len(members), batch_rows // size):
                part = scores.take(members[first : first + batch_rows // size].ravel())
                design, columns = part.design.narrowed()
                if len(columns):
                    shape = (-1, size, len(columns))
                    rows = design.toarray() * np.sqrt(part.curvature)[:, None]
                    gradients = part.score_design.narrowed()[0].toarray() * part.slope[:, None]
                    weights = part.weights.reshape(-1, size).sum(axis=1)
                    yield self._turned(columns, rows.reshape(shape), gradients.reshape(shape).sum(axis=1), weights)
        for start, size in zip(starts[sizes > SMALL_CLUSTER], sizes[sizes > SMALL_CLUSTER], strict=True):
            part = scores if size == len(scores) else scores.take(order[start : start + size])
            design, columns = part.design.narrowed()
            if len(columns):
                rows = root(design.gram(part.curvature)).T
                gradient = part.score_design.column_sums(part.slope)[columns]
                yield self._turned(columns, rows[None], gradient[None], part.weights.sum(keepdims=True))

    def _across_sites(self, clusters: int) -> Iterator[Batch]:
        design, width = self.objective.sites[0].design, len(self.pull)
        require(
            clusters * width**2 <= MAX_SHARED_NUMBERS,
            f"{clusters:,} clusters that span sites are too many for {width:,} terms: "
            f"clusters times terms squared can be at most {MAX_SHARED_NUMBERS:,}",
        )
        squares, gradients, weights = (
            np.zeros((clusters, width, width)),
            np.zeros((clusters, width)),
            np.zeros(clusters),
        )
        for scores in self.objective.site_scores(self.point):
            order, starts, sizes = _by_cluster(scores)
            for cluster in np.flatnonzero(sizes):
                part = scores.take(order[starts[cluster] : starts[cluster] + sizes[cluster]])
                squares[cluster] += design.assemble(part.design.products(part.curvature))
                gradients[cluster] += part.score_design.column_sums(part.slope)
                weights[cluster] += part.weights.sum()
        squares, gradients, weights = self.objective.pool.total(squares, gradients, weights)
        used = weights > 0
        yield self._turned(np.arange(width), root(squares[used]).mT, gradients[used], weights[used])

    def _turned(self, columns: Indices, rows: Array3, gradients: Array2, weights: Array1) -> Batch:
        if rows.shape[1] > len(columns):
            rows = np.linalg.qr(rows, mode="r")
        leverage, turn = np.linalg.eigh(rows @ self.inverse[np.ix_(columns, columns)] @ rows.mT)
        return Batch(columns, turn.mT @ rows, np.maximum(leverage, 0), gradients, weights)


def _by_cluster(scores: Scores) -> tuple[Indices, Indices, Indices]:
    """The rows in order of cluster, and each cluster's start and size in that order."""
    clusters = np.zeros(len(scores), np.int64) if scores.clusters is None else scores.clusters
    sizes = np.bincount(clusters)
    return np.argsort(clusters, kind="stable"), np.cumsum(sizes) - sizes, sizes
