"""A site's rows as the models see them, and what each row adds to a fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dsgt_mpi.core.arrays import Array1, Indices
from dsgt_mpi.sites.models.design import Design

SMALL_SITE = 16_384
"""In rows. A smaller site would not fill one block of a sum."""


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
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                value = value[rows]
            elif isinstance(value, Design):
                value = value.take(rows)
            taken[name] = value
        return type(self)(**taken)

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


def gathered(sites: list[Rows]) -> tuple[list[Rows], list[Rows]]:
    """The sites, and the same rows with all small sites as one part. Both share their designs' memory.

    A sum over independent rows then costs a few calls to NumPy, and not a few for each of a thousand sites.
    """
    small = [index for index, site in enumerate(sites) if 0 < len(site) < SMALL_SITE]
    if len(small) < 2:
        return sites, sites
    names = ("weights", "copies", "outcome", "offset")
    arrays: dict[str, Any] = {name: np.concatenate([getattr(sites[i], name) for i in small]) for name in names}
    design = Design.joined([sites[i].design for i in small])
    parts = [replace(sites[small[0]], design=design, clusters=None, **arrays)]
    parts += [site for site in sites if len(site) >= SMALL_SITE]

    sites, start = sites.copy(), 0
    for index in small:
        stop = start + len(sites[index])
        sites[index], start = replace(sites[index], design=design.take(slice(start, stop))), stop
    return sites, parts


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
