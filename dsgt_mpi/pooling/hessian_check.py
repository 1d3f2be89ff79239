"""Refusing a user's Hessian or Jacobian that is not the derivative of their gradient."""

import numpy as np

from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import quadratic, root
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.pooling.sums import Pooled
from dsgt_mpi.problems.functions import FunctionFeed

OFFSET = 0.01
"""In standard errors: short enough for the gradient to be straight, and long enough to rise above rounding."""
ROUNDING = 1e-11
"""After a perfect fit the offset is below this share of the point, and rounding hides the change."""
LEAST_ERROR, LEAST_Z = 0.02, 6
"""The relative error that would matter to a region, and the standard errors by which it must stand out."""


def check(kept: Kept, pooled: Pooled) -> None:
    """For one lane. A derivative that is right only on average, such as the Fisher information, passes."""
    feed, point, precision = kept.feed, pooled.anchor[0], pooled.precision[0]
    if not isinstance(feed, FunctionFeed) or not feed.derivative:
        return
    offset = OFFSET * root(pooled.covariance[0]) @ np.linspace(1, 2, len(point))
    if (np.abs(offset) <= ROUNDING * np.abs(point)).any():
        return
    with kept.guard():
        errors = [feed.hessian_errors(samples, point[:, None], offset[:, None]) for samples in kept.chunks]
    each = np.concatenate(errors)[..., 0]
    total, squares = kept.consensus(each.sum(axis=0), (each**2).sum(axis=0))
    share = np.sqrt(quadratic(precision, total) / quadratic(precision, pooled.hessian[0] @ offset - total))
    require(
        not (share > LEAST_ERROR and (total**2 > LEAST_Z**2 * squares).any()),
        f"{feed.derivative_name} is not the derivative of gradient: they differ by about {share:.0%}; "
        "correct it, or leave it out, and differences of gradients will serve",
    )
