"""The constants of formulaic's ``center``, ``scale`` and ``poly``, from sums over every site."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require

State = dict[str, Any]
Total = Callable[[Callable[[Array], Array]], float]
"""The sum of a function of the transform's data, over all rows of all sites."""


def center(total: Total) -> State:
    return {"center": total(np.positive) / total(np.ones_like), "scale": None}


def scale(total: Total, *, ddof: float = 1) -> State:
    mean = center(total)["center"]
    squares = total(lambda x: (x - mean) ** 2)
    require(squares > 1e-28 * total(np.square), "its data are constant")
    return {"center": mean, "scale": (squares / (total(np.ones_like) - ddof)) ** 0.5}


def poly(total: Total, degree: int = 1, raw: bool = False) -> State:
    """The coefficients of the three-term recurrence of orthogonal polynomials."""
    alpha: list[float] = []
    norms: list[float] = []

    def next_squared(x: Array) -> Array:
        previous, current = np.zeros_like(x), np.ones_like(x)
        for k, shift in enumerate(alpha):
            previous, current = current, (x - shift) * current - norms[k] / norms[max(k - 1, 0)] * previous
        return current**2

    options.whole("its degree", degree, 1, 20)
    for k in range(0 if raw else degree + 1):
        norms.append(total(next_squared))
        require(norms[k] > (1e-20 * norms[k - 1] * norms[1] / norms[0] if k else 0), "its data have too few values")
        if k < degree:
            alpha.append(total(lambda x: x * next_squared(x)) / norms[k])
    return {"alpha": alpha, "norms2": norms}


LEARNERS: dict[str, Callable[..., State]] = {
    "center": center,
    "scale": scale,
    "standardize": partial(scale, ddof=0),
    "poly": poly,
}
