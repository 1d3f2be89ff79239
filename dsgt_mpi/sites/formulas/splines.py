"""Knots that all sites share. Once they are written out, formulaic's splines work row by row."""

import math
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.formulas.pooled import PooledColumn

MAX_KNOTS = 200
MAX_DEGREE = 20


def basis(name: str, x: Any, *arguments: Any, _state: dict[str, Any], **keywords: Any) -> dict[int, Array]:
    """The state holds every argument, with the knots in place of ``df``."""
    return dict(TRANSFORMS[name](np.asarray(x, float), **_state))


def learn_b_spline(
    data: PooledColumn,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str | None = None,
) -> dict[str, Any]:
    options.whole("its degree", degree, 0, MAX_DEGREE)
    without_knots = degree + bool(include_intercept)
    inner = 0 if df is None else options.whole("df", df, max(without_knots, 1), MAX_KNOTS) - without_knots
    if extrapolation is None:  # learned bounds may leave a few rows outside
        extrapolation = "extend" if None in (lower_bound, upper_bound) else "raise"
    state = _knots(data, df, knots, inner, lower_bound, upper_bound)
    return state | {"degree": degree, "include_intercept": include_intercept, "extrapolation": extrapolation}


def learn_cubic(
    name: str,
    data: PooledColumn,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
    *,
    extrapolation: str = "extend",
) -> dict[str, Any]:
    """A natural spline, ``cr``, or a cyclic one, ``cc``."""
    require(df is not None or knots is not None, "give df or knots")
    require(constraints in (None, "center"), "constraints must be 'center', if given")
    require(name != "cc" or None not in (lower_bound, upper_bound), "give its period by lower_bound and upper_bound")
    without_knots = (1 if name == "cc" else 2) - (constraints is not None)
    inner = 0 if df is None else options.whole("df", df, max(without_knots, 1), MAX_KNOTS) - without_knots
    state = _knots(data, df, knots, inner, lower_bound, upper_bound) | {"extrapolation": extrapolation}
    if constraints:

        def columns(x: Array) -> Array:
            padded = np.append(x, state["lower_bound"])  # formulaic needs a row
            return np.column_stack(list(basis(name, padded, _state=state).values()))[:-1]

        state["constraints"] = [data.mean(columns)]
    return state


def includes_intercept(arguments: list[Any], keywords: dict[str, Any]) -> bool:
    return any(arguments[3:4]) or bool(keywords.get("include_intercept"))


def is_unconstrained(arguments: list[Any], keywords: dict[str, Any]) -> bool:
    return not (any(arguments[4:5]) or keywords.get("constraints"))


def _knots(data: PooledColumn, df: Any, knots: Any, inner: int, lower: Any, upper: Any) -> dict[str, Any]:
    """The given knots, or ``inner`` of them at evenly spaced quantiles."""
    require(df is None or knots is None, "give df or knots, not both")
    given = -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)
    if knots is None:
        knots = data.within(*given).quantiles(np.linspace(0, 1, inner + 2)[1:-1]) if inner else []
    knots = sorted(map(float, knots))
    require(len(knots) <= MAX_KNOTS, f"it has over {MAX_KNOTS} knots")
    if lower is None or upper is None:
        low, high = _ends(data)
        lower, upper = low if lower is None else lower, high if upper is None else upper
    require(lower < upper, "its data have too few values, or its bounds are in the wrong order")
    edges = [lower, *knots, upper]
    if df is None:
        require(edges == sorted(edges), f"its knots must lie between {lower:g} and {upper:g}")
    else:
        require(np.all(np.diff(edges) > 0), "too many of its values are tied; lower df, or write knots=[…]")
    return {"knots": knots, "lower_bound": lower, "upper_bound": upper}


def _ends(data: PooledColumn) -> tuple[float, float]:
    """An extreme is one person's value. So the ends are `min_cell` rows in, and rounded to two digits of the range."""
    skipped = min(max(data.min_cell - 1, 0), (data.size - 1) // 4)
    low, high = data.order_statistics(np.array([skipped, data.size - 1 - skipped])).tolist()
    if data.min_cell <= 1 or low == high:
        return low, high
    digits = 1 - math.floor(math.log10(high - low))
    return round(low, digits), round(high, digits)
