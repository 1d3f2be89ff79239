"""Σ_t (W_t − l_t x̄)(W_t − l_t x̄)ᵀ, where W_t sums the l_t iterates since the start of t's batch."""

from abc import ABC, abstractmethod

import numpy as np

from dsgt_mpi.core.arrays import Array, by_lane
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimator, Evidence, Iterates


class PartialSums(Estimator, ABC):
    """The state has the latest W as ``running``, Σ l W as ``weighted``, and Σ W Wᵀ as ``products``.

    They are taken about an ``origin`` that follows the path, since about zero they would cancel.
    """

    @abstractmethod
    def lengths(self, count: int) -> Array:
        """Of the batches among the first ``count`` iterates."""

    def start(self, x: Array) -> State:
        agents, dim, lanes = x.shape
        vectors = {name: np.zeros(x.shape) for name in ("origin", "running", "weighted")}
        return vectors | {"products": np.zeros((agents, dim, dim, lanes))}

    def update(self, state: State, iterates: Iterates) -> None:
        path, total, first = iterates
        stop = first + len(path)
        if stop.bit_length() > first.bit_length():  # the count has doubled
            self._move_origin(state, total / len(path) - state["origin"], first)
        lengths = self.lengths(stop)
        for length, end in zip(lengths, np.cumsum(lengths), strict=True):
            if end <= first:
                continue
            seen = max(first - (end - length), 0)  # of this batch, in earlier calls
            sums = path[end - length + seen - first : end - first] - state["origin"]
            if seen:
                sums[0] += state["running"]
            np.cumsum(sums, axis=0, out=sums)
            state["running"][...] = sums[-1]
            state["weighted"] += np.tensordot(np.arange(seen + 1.0, length + 1), sums, 1)
            add_products(state["products"], sums)

    def spread(self, state: State, evidence: Evidence) -> Array:
        """The sum in this module's title, as (agent, lane, d, d)."""
        return by_lane(self._products_about(state, evidence.average.mT - state["origin"], evidence.iterates))

    def _move_origin(self, state: State, shift: Array, count: int) -> None:
        state["products"][...] = self._products_about(state, shift, count)
        state["weighted"] -= self._squares(count) * shift
        state["running"] -= self.lengths(count)[-1:].sum() * shift
        state["origin"] += shift

    def _squares(self, count: int) -> float:
        """Σ_t l_t²"""
        lengths = self.lengths(count).astype(float)
        return (lengths * (lengths + 1) * (2 * lengths + 1)).sum() / 6

    def _products_about(self, state: State, shift: Array, count: int) -> Array:
        crossed = shift[:, :, None] * (self._squares(count) / 2 * shift - state["weighted"])[:, None]
        return state["products"] + crossed + crossed.transpose(0, 2, 1, 3)
