"""One column over all sites, known only through sums: its moments, and its quantiles by bisection on counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.pool import Pool

SIGN = np.uint64(1 << 63)


@dataclass
class PooledColumn:
    values: Array1
    """Of this rank's sites."""
    people: Array1
    """How many each value stands for."""
    pool: Pool
    min_cell: int

    def total(self, function: Callable[[Array], Array]) -> Any:
        """A function may give one column or several. The total is a number or a list."""
        with self.pool.world.together(), np.errstate(all="ignore"):
            try:
                own = self.people @ function(self.values)
            except ValueError as error:  # such as a value beyond a spline's bounds, at one rank only
                raise InputError(str(error)) from None
        return self.pool.total(own)[0].tolist()

    def mean(self, function: Callable[[Array], Array]) -> Any:
        return np.divide(self.total(function), self.size).tolist()

    @cached_property
    def size(self) -> float:
        return self.total(np.ones_like)

    def within(self, low: float, high: float) -> "PooledColumn":
        inside = (low <= self.values) & (self.values <= high)
        return PooledColumn(self.values[inside], self.people[inside], self.pool, self.min_cell)

    def quantiles(self, shares: Array1) -> Array1:
        """As NumPy gives them for the pooled rows."""
        positions = np.asarray(shares) * (self.size - 1)
        below, above = self.order_statistics(np.r_[np.floor(positions), np.ceil(positions)]).reshape(2, -1)
        return below + (positions - np.floor(positions)) * (above - below)

    def order_statistics(self, positions: Array1) -> Array1:
        """The values at these positions, from 0, in the sorted rows. Each round settles one of a double's 64 bits."""
        order = np.argsort(self.values)
        ordered, counts = self.values[order], np.r_[0, np.cumsum(self.people[order])]
        keys = np.zeros(len(positions), np.uint64)
        for bit in reversed(range(64 if len(positions) else 0)):
            trials = keys | np.uint64(1 << bit)
            (smaller,) = self.pool.total(counts[np.searchsorted(ordered, _as_doubles(trials))])
            keys = np.where(smaller <= positions, trials, keys)
        return _as_doubles(keys) + 0.0


def _as_doubles(keys: Any) -> Array1:
    """Larger keys stand for larger doubles."""
    return np.where(keys & SIGN, keys ^ SIGN, ~keys).view(float)
