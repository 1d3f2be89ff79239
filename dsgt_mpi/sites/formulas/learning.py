"""The transforms whose constants come from the data, which the sites learn together from sums.

Each takes the arguments of formulaic's function of that name, and gives its columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.formulas import splines
from dsgt_mpi.sites.formulas.pooled import PooledColumn

State = dict[str, Any]
MAX_DEGREE = 20


class Learner(NamedTuple):
    learn: Callable[..., State]
    """From a `PooledColumn` and the call's other arguments."""
    apply: Callable[..., Any]
    """From a site's values, the call's other arguments, and the keyword ``_state``."""
    spans_intercept: Callable[[list[Any], dict[str, Any]], bool] = lambda arguments, keywords: False


def learn_scale(data: PooledColumn, center: Any = True, scale: Any = True, ddof: float = 1) -> State:
    """``center`` and ``scale`` are each true, false, or the number to use."""
    middle = data.mean(np.positive) if center is True else float(center)
    if scale is not True:
        return {"center": middle, "scale": float(scale) or None}
    variance = data.mean(lambda x: (x - middle) ** 2)
    require(variance > 1e-28 * data.mean(np.square), "its data are constant")  # to within their rounding
    return {"center": middle, "scale": (variance * data.size / (data.size - ddof)) ** 0.5}


def learn_standardize(data: PooledColumn, center: Any = True, rescale: Any = True, ddof: float = 0) -> State:
    return learn_scale(data, center, rescale, ddof)


def scaled(x: Any, *arguments: Any, _state: State, **keywords: Any) -> Any:
    return (x - _state["center"]) / (_state["scale"] or 1.0)


def learn_poly(data: PooledColumn, degree: int = 1, raw: bool = False) -> State:
    """The coefficients of the three-term recurrence of orthogonal polynomials."""
    options.whole("its degree", degree, 1, MAX_DEGREE)
    alpha: list[float] = []
    norms: list[float] = []
    for k in range(0 if raw else degree + 1):
        norms.append(data.total(lambda x: _monic(x, alpha, norms)[-1] ** 2))
        rounding = 1e-20 * norms[k - 1] * norms[1] / norms[0] if k else 0
        require(norms[k] > rounding, "its data have too few values")
        if k < degree:
            alpha.append(data.total(lambda x: x * _monic(x, alpha, norms)[-1] ** 2) / norms[k])
    return {"alpha": alpha, "norms2": norms}


def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: State) -> dict[int, Array]:
    x = np.asarray(x, float)
    if raw:
        return {k: x ** (k + 1) for k in range(degree)}
    columns = _monic(x, _state["alpha"], _state["norms2"])
    return {k: columns[k] / _state["norms2"][k] ** 0.5 for k in range(1, degree + 1)}


def _monic(x: Array, alpha: list[float], norms: list[float]) -> list[Array]:
    """The polynomials of degree 0 to ``len(alpha)``."""
    columns = [np.ones_like(x)]
    for k, shift in enumerate(alpha):
        columns.append((x - shift) * columns[k])
        if k:
            columns[-1] -= norms[k] / norms[k - 1] * columns[k - 1]
    return columns


NATURAL = Learner(partial(splines.learn_cubic, "cr"), partial(splines.basis, "cr"), splines.is_unconstrained)
LEARNERS = {
    "center": Learner(partial(learn_scale, scale=False), scaled),
    "scale": Learner(learn_scale, scaled),
    "standardize": Learner(learn_standardize, scaled),
    "poly": Learner(learn_poly, poly),
    "bs": Learner(splines.learn_b_spline, partial(splines.basis, "bs"), splines.includes_intercept),
    "cc": Learner(partial(splines.learn_cubic, "cc"), partial(splines.basis, "cc"), splines.is_unconstrained),
    "cr": NATURAL,
    "cs": NATURAL,
}
