"""H for a gradient with jumps, from central differences that are wide enough to cross many of them.

``widths`` (lane, d, d) has the half-width of one difference in each column. The columns are chosen so that they
change the gradient sum by equally many standard errors in orthogonal directions, which makes them free of units.
"""

import numpy as np

from dsgt_mpi.core.arrays import Array, lanes_last
from dsgt_mpi.core.linalg import apply, invert_jacobian, quadratic, root
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.problems.base import Feed, Samples, everywhere

WIDTH, GROWTH = 0.45, 0.3
"""With N samples, a half-width is WIDTH · (d N / √kurtosis)^GROWTH standard errors. A wider one blurs H, and a
narrower one crosses too few jumps. For a quantile the two errors balance at this power of N, which leaves each at
N^−0.4. In a tail the kurtosis is high and the density changes fast. WIDTH was set on quantiles from 0.5 to 0.99."""
MOST_CHANGE = 3
"""The factor by which one adjustment may change a width, since the H that it rests on can be mostly noise."""
LOG_RANGE, HALVINGS = 70, 9
"""The first width is sought from e⁻⁷⁰ to e⁷⁰, which covers any units, and is found to about 15%."""


def half_width(rows: int, kurtosis: Array) -> Array:
    """In standard errors, for each lane, given the kurtosis (lane, d) of the gradient's coordinates."""
    return WIDTH * (kurtosis.shape[1] * rows / np.sqrt(kurtosis.mean(axis=1))) ** GROWTH


def freedom(rows: int, kurtosis: Array) -> Array:
    """The degrees of freedom (lane, d) that H's noise is worth, where `inflation` has not allowed for it.

    They are about twice the number of jumps that a difference crosses.
    """
    return 2 * half_width(rows, kurtosis)[:, None] * np.sqrt(rows / kurtosis)


def inflation(nonlinearity: Array, target: Array, rows: int) -> Array:
    """The factor by which differences ``target`` standard errors wide make the covariance too small in a heavy tail.

    If the forward and the backward difference are H (1 ± r), their harmonic mean H (1 − r²) is exact for Cauchy's tail.
    """
    return 1 + 2 * np.minimum((nonlinearity * target) ** 2 / rows, 1)


def hessian(feed: Feed, samples: Samples, point: Array, widths: Array) -> Array:
    """Each agent's sum over the samples, as (agent, d, d, lane). ``point`` is (lane, d)."""

    def total(at: Array) -> Array:
        return feed.gradients(samples, everywhere(at.T, samples[0].shape[1]), None).sum(axis=0)

    changes = [total(point + column) - total(point - column) for column in np.moveaxis(widths, 2, 0)]
    try:
        inverse = np.linalg.inv(widths)
    except np.linalg.LinAlgError:  # they grow without end in a direction that the gradient ignores
        inverse = invert_jacobian(widths, widths @ widths.mT, np.ones(len(widths), bool))[0]
    return np.einsum("kail,kjl->aijl", changes, lanes_last(inverse)) / 2


def search(kept: Kept, point: Array, precision: Array, target: Array) -> Array:
    """Widths of ``target`` standard errors, before H is known. They take H as a multiple of S, found by bisection."""
    dim, shape = point.shape[1], root(precision)
    direction = apply(shape, np.full(dim, dim**-0.5))
    log_size = np.zeros(len(point))
    for halving in range(1, HALVINGS + 1):
        offset = np.exp(log_size)[:, None] * direction
        ahead, behind = kept.totals([point + offset, point - offset])
        narrow = quadratic(precision, (ahead - behind) / 2) < target**2
        log_size += np.where(narrow, LOG_RANGE, -LOG_RANGE) / 2**halving
    return np.exp(log_size)[:, None, None] * shape


def adjusted(widths: Array, hessian: Array, precision: Array, target: Array) -> tuple[Array, Array]:
    """Widths that suit these pooled H and S⁻¹, and the largest factor (lane,) by which the old ones were off."""
    changes = root(precision).mT @ hessian @ widths / target[:, None, None]
    left, sizes, right = np.linalg.svd(np.nan_to_num(changes, posinf=0, neginf=0))
    limited = np.clip(sizes, 1 / MOST_CHANGE, MOST_CHANGE)
    return widths @ (right.mT / limited[:, None]) @ left.mT, np.maximum(sizes[:, 0], 1 / sizes[:, -1])
