"""A confidence region, and the intervals, tests and pictures that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert, quadratic, root, sandwich
from dsgt_mpi.regions.distributions import Distribution

Term = str | int
Contrast = str | Sequence[str] | Mapping[str, float] | ArrayLike
"""A term, several terms, weights by term, or a matrix with one row for each combination."""


class HypothesisTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


class WaldTest(HypothesisTest):
    """Where the covariance rests on few degrees of freedom, the p-value is that of ``f_statistic``, not of χ²."""

    f_statistic: float | None = None
    denominator_df: float | None = None
    reason: str | None = None
    """Why the statistic and the p-value are NaN, if they are."""

    def __repr__(self) -> str:
        if self.reason:
            return f"WaldTest(statistic=nan, df={self.df}, p_value=nan, reason={self.reason!r})"
        if self.f_statistic is None:
            return super().__repr__()
        return (
            f"WaldTest(statistic={self.statistic:.6g}, df={self.df}, f_statistic={self.f_statistic:.6g}, "
            f"denominator_df={self.denominator_df:.6g}, p_value={self.p_value:.6g})"
        )


class Ellipse(NamedTuple):
    """The points p of a plane with (p − centre)ᵀ shape⁻¹ (p − centre) ≤ 1."""

    centre: Array
    shape: Array

    def boundary(self, points: int = 200) -> Array:
        """A closed curve, of shape (points, 2)."""
        angle = np.linspace(0, 2 * np.pi, points)
        return self.centre + (root(self.shape) @ [np.cos(angle), np.sin(angle)]).T


@dataclass(frozen=True, eq=False)
class Region:
    """The ellipsoid of points z with (z − estimate)ᵀ covariance⁻¹ (z − estimate) ≤ cutoff."""

    terms: list[str]
    estimate: Array
    covariance: Array
    """Of the estimate, so already divided by the number of samples."""
    level: float = 0.95
    distribution: Distribution = field(default_factory=Distribution)

    @property
    def joint_distribution(self) -> Distribution:
        """Of the Wald statistic of all terms."""
        return self.distribution

    @property
    def term_distribution(self) -> Distribution:
        """Of each term's own Wald statistic."""
        return self.distribution

    @property
    def cutoff(self) -> float:
        return float(self.joint_distribution.cutoff(self.level, len(self.terms)))

    @property
    def std_error(self) -> Array:
        return np.sqrt(np.abs(np.diag(self.covariance)))

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def z_values(self) -> Array:
        return self.estimate / self.std_error

    @property
    def p_values(self) -> Array:
        """Two-sided, for each term being zero."""
        return self.term_distribution.p_value(self.z_values**2, 1)

    def at_level(self, level: float) -> Self:
        return replace(self, level=options.between("level", level, 0, 1))

    def contains(self, point: ArrayLike) -> bool:
        return self._statistic(self._point(point)) <= self.cutoff

    def intervals(self, simultaneous: bool = False) -> Array:
        """A (lower, upper) row for each term. Simultaneous intervals all hold at once, at the region's level."""
        cutoff = self.cutoff if simultaneous else self.term_distribution.cutoff(self.level, 1)
        return self.estimate[:, None] + np.outer(np.sqrt(cutoff) * self.std_error, [-1, 1])

    def contrast(self, contrast: Contrast) -> "Region":
        """The region for linear combinations of the terms, at the same level."""
        matrix = self._matrix(contrast)
        names = [self._name(row) for row in matrix]
        return replace(self, terms=names, estimate=matrix @ self.estimate, covariance=sandwich(matrix, self.covariance))

    def wald_test(self, contrast: Contrast | None = None, value: ArrayLike = 0) -> WaldTest:
        """Test that the combinations, by default all terms, equal ``value``."""
        region = self if contrast is None else self.contrast(contrast)
        df = len(region.terms)
        statistic = region._statistic(region._point(np.full(df, value) if np.ndim(value) == 0 else value))
        distribution = region.joint_distribution
        test = WaldTest(statistic, df, float(distribution.p_value(statistic, df)))
        f_statistic, denominator_df = distribution.as_f(statistic, df)
        if f_statistic is not None:
            test.f_statistic, test.denominator_df = float(f_statistic), float(denominator_df)
        return test

    def projection(self, first: Term, second: Term) -> Ellipse:
        """The region's shadow on the plane of two terms."""
        pair = self._pair(first, second)
        return Ellipse(self.estimate[pair], self.cutoff * self.covariance[np.ix_(pair, pair)])

    def slice(self, first: Term, second: Term, through: ArrayLike | None = None) -> Ellipse | None:
        """The cut by the plane of two terms through a point, by default the estimate. None if the plane misses."""
        pair, precision = self._pair(first, second), invert(self.covariance)[0]
        nearest = (self.estimate if through is None else self._point(through)).copy()
        shape = invert(precision[np.ix_(pair, pair)])[0]
        nearest[pair] -= shape @ precision[pair] @ (nearest - self.estimate)
        room = self.cutoff - self._statistic(nearest)
        return Ellipse(nearest[pair], room * shape) if room > 0 else None

    def _repr_html_(self) -> str:
        import pandas as pd

        lower, upper = self.intervals().T
        columns = {"estimate": self.estimate, "std error": self.std_error, "p": self.p_values}
        table = pd.DataFrame(columns | {"lower": lower, "upper": upper}, self.terms)
        note = (
            f"A {100 * self.level:g}% confidence region. Each interval holds on its own. "
            f"The joint region has the cut-off {self.cutoff:.4g}."
        )
        cells = table.to_html(float_format="{:.6g}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{note}</p>{cells}</div>'

    def _statistic(self, point: Array) -> float:
        return float(quadratic(invert(self.covariance)[0], point - self.estimate))

    def _name(self, weights: Array) -> str:
        used = np.flatnonzero(weights)
        if len(used) == 1 and weights[used[0]] == 1:
            return self.terms[used[0]]
        return " ".join(f"{weights[i]:+g} {self.terms[i]}" for i in used)

    def _point(self, point: ArrayLike) -> Array:
        values = np.atleast_1d(np.asarray(point, float))
        require(values.shape == self.estimate.shape, f"expected {len(self.terms)} numbers, not shape {values.shape}")
        return values

    def _index(self, term: Term) -> int:
        if isinstance(term, str):
            return self.terms.index(options.one_of("term", term, self.terms))
        return options.whole("a term's position", term, 0, len(self.terms) - 1)

    def _pair(self, first: Term, second: Term) -> list[int]:
        pair = [self._index(first), self._index(second)]
        require(pair[0] != pair[1], "a plane needs two different terms")
        return pair

    def _matrix(self, contrast: Any) -> Array:
        unit = np.eye(len(self.terms))
        if isinstance(contrast, Mapping):
            weights = options.numbers("a contrast's weights", list(contrast.values()), (len(contrast),))
            contrast = weights @ unit[[self._index(term) for term in contrast]]
        elif np.asarray(contrast).dtype.kind == "U":
            contrast = unit[[self._index(str(term)) for term in np.atleast_1d(contrast)]]
        matrix = np.atleast_2d(np.asarray(contrast, float))
        require(np.isfinite(matrix).all(), "a contrast's weights must be finite")
        require(matrix.shape[1:] == (len(unit),), f"a contrast needs {len(unit)} columns, not shape {matrix.shape}")
        require(np.linalg.matrix_rank(matrix) == len(matrix), "the contrast's rows must be linearly independent")
        return matrix
