"""Checks on the values that users pass, and the ``name:key=value,…`` form of graphs and problems."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from dsgt_mpi.core.errors import InputError, require

T = TypeVar("T")


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    limits = f"from {low} to {high:,}" if high < math.inf else f"of at least {low}"
    fits = isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high
    require(fits, f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def between(name: str, value: Any, low: float, high: float = math.inf) -> float:
    limits = f"strictly between {low:g} and {high:g}" if high < math.inf else f"above {low:g}"
    require(isinstance(value, Real) and low < float(value) < high, f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def numbers(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    import numpy as np

    try:
        array = np.array(value, float, ndmin=len(shape))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, not {value!r:.60}") from None
    require(array.shape == shape, f"{name} must have shape {shape}, not {array.shape}")
    require(np.isfinite(array).all(), f"{name} must be finite")
    return array


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    require(isinstance(value, str) and value in choices, f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return value


def build(kind: str, spec: str, makers: Mapping[str, Callable[..., T]], *arguments: Any) -> T:
    """Call the maker that ``spec`` names. Its keyword-only parameters are the keys, typed by their defaults."""
    name, _, pairs = spec.partition(":")
    maker = makers[one_of(kind, name, makers)]
    parameters = inspect.signature(maker).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    given = {}
    for pair in filter(None, pairs.split(",")):
        key, _, text = (part.strip() for part in pair.partition("="))
        require(key in defaults, f"{kind} {name} has no parameter {key!r}; it takes {', '.join(defaults) or 'none'}")
        try:
            given[key] = type(defaults[key])(text)
        except ValueError:
            raise InputError(f"{kind} {name}: {key} needs a value like {defaults[key]}, not {text!r}") from None
    return maker(*arguments, **given)
