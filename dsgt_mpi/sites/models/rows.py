"""A site's rows as the models see them, and what each row adds to a fit."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from dsgt_mpi.core.arrays import Array1, Indices
from dsgt_mpi.sites.models.design import Design


@dataclass(frozen=True)
class ByRow:
    """Its arrays have shape (rows,). One that the user did not give is a constant that takes no memory."""

    design: Design
    weights: Array1
    """Multiplies the row's loss, and includes its copies."""
    copies: Array1
    """How many observations the row stands for."""
    clusters: Indices | None

    def __len__(self) -> int:
        return len(self.design)

    def take(self, rows: Any) -> Self:
        taken: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                taken[field.name] = value[rows]
            elif isinstance(value, Design):
                taken[field.name] = value.take(rows)
        return replace(self, **taken)

    def block(self, start: int, stop: int) -> Self:
        return self.take(slice(start, stop))


@dataclass(frozen=True)
class Rows(ByRow):
    """A site, or a block of it."""

    outcome: Array1
    offset: Array1
    grouped: bool = False
    """Whether the outcome is the share of events among copies that are each 0 or 1."""
    strata: Indices | None = None
    start: Array1 | None = None
    stop: Array1 | None = None


@dataclass(frozen=True)
class Scores(ByRow):
    """At the estimate, a row x of `design` adds ``curvature`` x xᵀ to the information.

    The same row u of `score_design` adds ``slope`` u to the gradient. In a generalised linear model, u is x.
    """

    curvature: Array1
    score_design: Design
    slope: Array1
    squares: Array1
    """The sum of the squared slopes of the row's copies."""
