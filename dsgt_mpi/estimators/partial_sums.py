"""Σ_t (W_t − l_t x̄)(W_t − l_t x̄)ᵀ, where W_t sums the l_t iterates since the start of t's batch."""

from abc import abstractmethod

import numpy as np

from dsgt_mpi.core.arrays import Array, by_lane
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Evidence, Method, Shape


class PartialSums(Method):
    """The sums are taken about an origin that follows the path, since about zero they would cancel."""

    def state(self) -> State:
        return {"origin": self.origin, "running": self.running, "weighted": self.weighted, "products": self.products}

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.origin, self.running, self.weighted = np.zeros((3, shape.agents, shape.dim, shape.lanes))
        self.products = np.zeros((shape.agents, shape.dim, shape.dim, shape.lanes))

    @abstractmethod
    def lengths(self, count: int) -> Array:
        """Of the batches among the first ``count`` iterates."""

    def update(self, path: Array, total: Array, count: int) -> None:
        stop = count + len(path)
        if stop.bit_length() > count.bit_length():
            shift = total / len(path) - self.origin
            self.products[...] = self._about(shift, count)
            self.weighted -= self._squares(count) * shift
            self.running -= self.lengths(count)[-1:].sum() * shift
            self.origin += shift
        lengths = self.lengths(stop)
        for length, end in zip(lengths, np.cumsum(lengths), strict=True):
            if end > count:
                earlier = max(count - (end - length), 0)
                sums = path[end - length + earlier - count : end - count] - self.origin
                sums[0] += self.running * (earlier > 0)
                np.cumsum(sums, axis=0, out=sums)
                self.running[...] = sums[-1]
                self.weighted += np.tensordot(np.arange(earlier + 1.0, length + 1), sums, 1)
                add_products(self.products, sums)

    def spread(self, evidence: Evidence) -> Array:
        return by_lane(self._about(evidence.average.transpose(0, 2, 1) - self.origin, evidence.iterates))

    def _squares(self, count: int) -> float:
        lengths = self.lengths(count).astype(float)
        return (lengths * (lengths + 1) * (2 * lengths + 1)).sum() / 6

    def _about(self, shift: Array, count: int) -> Array:
        crossed = shift[:, :, None] * (self._squares(count) / 2 * shift - self.weighted)[:, None]
        return self.products + crossed + crossed.transpose(0, 2, 1, 3)
