"""Counting people. A row may stand for many of them, and many rows may belong to one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1, Indices


@dataclass(frozen=True)
class People:
    """Of one site."""

    per_row: Array1
    persons: Indices | None
    """Whom each row belongs to, where there are clusters."""

    def count(self, shares: Any = 1.0) -> float:
        """Those who have some trait, given the share of each row that has it."""
        if self.persons is None:
            return float(np.sum(self.per_row * shares))
        return int(np.count_nonzero(np.bincount(self.persons, np.broadcast_to(shares, len(self.persons)))))

    def by_code(self, codes: Indices, size: int, shares: Any = None) -> Any:
        """The same count within each of ``size`` groups."""
        if self.persons is None:
            return np.bincount(codes, self.per_row if shares is None else self.per_row * shares, size)
        pairs = self.persons.astype(np.int64) * size + codes
        return np.bincount(pd.unique(pairs if shares is None else pairs[shares > 0]) % size, minlength=size)

    def standing_out(self, values: Array1) -> float:
        """Those whose value is not the site's usual one."""
        return self.count(values != np.sort(values)[len(values) // 2]) if len(values) else 0.0
