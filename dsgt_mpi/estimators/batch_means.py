"""The spread of an agent's batch means. Only the sums between possible batch edges are stored, never the path."""

import math

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimate, Evidence, Method, Shape, total_of
from dsgt_mpi.regions.distributions import Distribution


class BatchMeans(Method):
    """The paper's recipe has the growing batches of (47), and its χ² cut-off.

    The automatic one has a few batches of nearly equal length, and Hotelling's cut-off. They are made of
    equal cells, which merge in pairs when they run out, so no horizon is needed.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.batches = shape.batches or shape.dim + 6
        self.edges = np.unique([0, *(edge for horizon in shape.horizons or [] for edge in self._growing(horizon))])
        cells = len(self.edges) - 1 if shape.horizons else 4 * self.batches
        self.cells = np.zeros((shape.agents, cells, shape.dim, shape.lanes))

    def state(self) -> State:
        return {"cells": self.cells}

    def _growing(self, horizon: int) -> list[int]:
        """The edges of (47), after the batch that it drops."""
        assert self.shape.decay is not None
        batches = self.shape.batches or math.ceil(1.5 * horizon ** ((1 - self.shape.decay) / 2))
        return [round(horizon * (j / (batches + 1)) ** (1 / (1 - self.shape.decay))) for j in range(1, batches + 2)]

    def _cell_edges(self, count: int) -> Indices:
        if self.shape.horizons:
            return self.edges
        cells = self.cells.shape[1]
        return np.arange(cells + 1) << (max(count - 1, 0) // cells).bit_length()

    def update(self, path: Array, total: Array, count: int) -> None:
        edges, stop = self._cell_edges(count + len(path)), count + len(path)
        for _ in range(int(edges[1] // self._cell_edges(count)[1]).bit_length() - 1):
            merged = self.cells[:, ::2] + self.cells[:, 1::2]
            self.cells[...] = np.concatenate([merged, np.zeros_like(merged)], axis=1)
        for cell in range(edges.searchsorted(count, "right") - 1, edges.searchsorted(stop)):
            part = path[max(edges[cell] - count, 0) : edges[cell + 1] - count]
            self.cells[:, cell] += total if len(part) == len(path) else total_of(part)

    def estimate(self, evidence: Evidence) -> Estimate:
        count, cell_edges = evidence.iterates, self._cell_edges(evidence.iterates)
        if self.shape.horizons:
            wanted = self._growing(count)
        else:
            wanted = [*np.round(np.arange(self.batches) * count / self.batches / cell_edges[1]) * cell_edges[1], count]
        edges = np.unique(wanted)
        cuts, lengths = cell_edges.searchsorted(edges), np.diff(edges)
        sums = np.add.reduceat(self.cells[:, : cuts[-1]], cuts[:-1], axis=1).transpose(0, 3, 2, 1)
        deviations = sums / lengths - sums.sum(axis=-1, keepdims=True) / lengths.sum()
        spread = (deviations * lengths) @ deviations.mT / count
        if self.shape.horizons:
            return Estimate(evidence.average, spread / (len(wanted) - 1), Distribution())
        freedom = max(len(lengths) - 1, 1)
        return Estimate(
            evidence.average, spread / freedom, Distribution("hotelling", freedom), count / (len(lengths) + 1)
        )
