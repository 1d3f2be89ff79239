"""The spread of an agent's batch means. Only the sums over cells, between possible batch edges, are stored."""

import math
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimate, Estimator, Evidence, Iterates, total_of
from dsgt_mpi.regions.distributions import Distribution

SPARE_BATCHES = 6
"""With fewer batches than d plus this, Hotelling's cut-off is large."""
EXTRA_BATCHES = 2
"""Equal batches are this many more, which keeps their regions within 1.5 times the true radius."""
CELLS_IN_A_BATCH = 4
"""About. At least half of the cells are in use, so batches can be of nearly equal length at any horizon."""


class GrowingBatches(Estimator):
    """Equation (47), with the paper's χ² cut-off. The batches depend on the horizon, and on the step's ``decay``."""

    def __init__(self, horizons: list[int], decay: float, batches: int | None) -> None:
        self.decay, self.batches = decay, batches
        self.cell_edges = np.unique([0, *(edge for horizon in horizons for edge in self._edges(horizon))])

    def _edges(self, horizon: int) -> list[int]:
        """The batch before the first edge is dropped."""
        batches = self.batches or math.ceil(1.5 * horizon ** ((1 - self.decay) / 2))
        return [round(horizon * (j / (batches + 1)) ** (1 / (1 - self.decay))) for j in range(1, batches + 2)]

    def start(self, x: Array) -> State:
        return {"cells": np.zeros((len(x), len(self.cell_edges) - 1, *x.shape[1:]))}

    def update(self, state: State, iterates: Iterates) -> None:
        _add_to_cells(state["cells"], self.cell_edges, iterates)

    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        edges = self._edges(evidence.iterates)
        spread, _ = _spread(state["cells"], self.cell_edges, edges)
        covariance = spread / (len(edges) - 1) / evidence.iterates
        return Estimate(evidence.average, covariance, Distribution(), window=evidence.iterates / len(edges))


class EqualBatches(Estimator):
    """A few batches of nearly equal length, and Hotelling's cut-off.

    They are made of equal cells, which merge in pairs when they run out, so no horizon is needed.
    """

    def __init__(self, dim: int, batches: int | None) -> None:
        self.batches = batches or dim + SPARE_BATCHES + EXTRA_BATCHES
        self.cells = CELLS_IN_A_BATCH * (batches or dim + SPARE_BATCHES)

    def _cell_length(self, count: int) -> int:
        return 1 << (max(count - 1, 0) // self.cells).bit_length()

    def start(self, x: Array) -> State:
        return {"cells": np.zeros((len(x), self.cells, *x.shape[1:]))}

    def update(self, state: State, iterates: Iterates) -> None:
        cells, length = state["cells"], self._cell_length(iterates.first)
        while length < self._cell_length(iterates.first + len(iterates.path)):
            merged = cells[:, ::2] + cells[:, 1::2]
            cells[...] = np.concatenate([merged, np.zeros_like(merged)], axis=1)
            length *= 2
        _add_to_cells(cells, length * np.arange(self.cells + 1), iterates)

    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        count, length = evidence.iterates, self._cell_length(evidence.iterates)
        starts = length * np.round(np.arange(self.batches) * count / self.batches / length)
        spread, batches = _spread(state["cells"], length * np.arange(self.cells + 1), [*starts, count])
        freedom = max(batches - 1, 1)
        shown = (batches * evidence.share_shown(count / batches) - evidence.share_shown(count)) / freedom
        covariance = evidence.widened(spread / freedom / count, shown)
        return Estimate(evidence.average, covariance, Distribution("hotelling", freedom), count / (batches + 1))


def _add_to_cells(cells: Array, edges: Indices, iterates: Iterates) -> None:
    path, total, first = iterates
    for cell in range(edges.searchsorted(first, "right") - 1, edges.searchsorted(first + len(path))):
        part = path[max(edges[cell] - first, 0) : edges[cell + 1] - first]
        cells[:, cell] += total if len(part) == len(path) else total_of(part)


def _spread(cells: Array, cell_edges: Indices, batch_edges: Any) -> tuple[Array, int]:
    """Σ length · (batch mean − mean)(batch mean − mean)ᵀ as (agent, lane, d, d), and the batches that are not empty."""
    edges = np.unique(batch_edges)
    cuts, lengths = cell_edges.searchsorted(edges), np.diff(edges)
    sums = np.add.reduceat(cells[:, : cuts[-1]], cuts[:-1], axis=1).transpose(0, 3, 2, 1)
    deviations = sums / lengths - sums.sum(axis=-1, keepdims=True) / lengths.sum()
    return (deviations * lengths) @ deviations.mT, len(lengths)
