"""The distributions that turn a Wald statistic into a cut-off or a p-value."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.linalg import diagonal


@dataclass(frozen=True)
class Distribution:
    """The distribution of (x̂ − x*)ᵀ C⁻¹ (x̂ − x*), where C estimates the covariance of x̂.

    It is χ² when C is as good as known, and Hotelling's T² when C rests on ``freedom`` degrees of freedom.
    If C is known but for one factor that rests on them, it is the dimension times Fisher's F.
    """

    name: Literal["chi2", "f", "hotelling", "random-scaling"] = "chi2"
    freedom: Any = None
    """A number, or an array with one for each replication."""

    def p_value(self, statistic: Any, dim: int) -> Array:
        if self.name == "chi2":
            return special.chdtrc(dim, statistic)
        if self.name in ("f", "hotelling"):
            f_statistic, denominator_df = self.as_f(statistic, dim)
            return special.fdtrc(dim, denominator_df, f_statistic)
        return special.chdtrc(dim, np.divide.outer(statistic, _bridge_precisions(dim))).mean(axis=-1)

    def as_f(self, statistic: Any, dim: int) -> tuple[Any, Any]:
        """The statistic on the scale of Fisher's F, and the denominator's degrees of freedom, where they exist."""
        if self.name == "f":
            return statistic / dim, self.freedom
        if self.name == "hotelling":
            rest = self._rest(dim)
            return statistic * rest / (dim * (rest + dim - 1)), rest
        return None, None

    def cutoff(self, level: float, dim: int) -> Any:
        if self.name == "chi2":
            return special.chdtri(dim, 1 - level)
        if self.name == "f":
            return dim * special.fdtri(dim, self.freedom, level)
        if self.name == "hotelling":
            rest = self._rest(dim)
            return special.fdtri(dim, rest, level) * dim * (rest + dim - 1) / rest
        return _bridge_cutoff(level, dim)

    def _rest(self, dim: int) -> Any:
        return np.maximum(self.freedom - dim + 1, 1)


@cache
def _bridge_precisions(dim: int) -> Array:
    """Draws of a diagonal entry of V⁻¹, with V = ∫ B Bᵀ over a Brownian bridge B.

    V's distribution is the same after any rotation, so Zᵀ V⁻¹ Z is this entry times an independent χ².
    V is Σ z_m z_mᵀ / (mπ)², and the far terms are replaced by their mean.
    """
    scales = 1 / (np.pi * np.arange(1, 30 + 4 * dim))
    tail = (1 / 6 - scales @ scales) * np.eye(dim)
    rng, draws = np.random.default_rng(0), []
    for _ in range(20):
        terms = rng.standard_normal((-(-2000 // dim), dim, len(scales))) * scales
        draws.append(diagonal(np.linalg.inv(terms @ terms.mT + tail)))
    return np.ravel(draws)


@cache
def _bridge_cutoff(level: float, dim: int) -> float:
    from scipy.optimize import brentq

    return np.exp(
        brentq(lambda log: Distribution("random-scaling").p_value(np.exp(log), dim) - (1 - level), -40, 40, xtol=1e-9)
    )
