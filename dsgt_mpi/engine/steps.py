"""Step rules: α as a function of the round k."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dsgt_mpi.core import options, plugins
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import InputError, require

USUAL_DECAY = 0.505
"""The paper's exponent. Its theory needs more than ½, and the least forgets the start soonest."""
MOST_DECAY = 0.9
"""Batches grow as m^(1/(1−α)), which has no meaning from α = 1. They take this for any such exponent."""


@dataclass(frozen=True)
class PowerStep:
    """a / (k + b)^alpha"""

    a: float
    b: float
    alpha: float

    def __call__(self, first: int, count: int) -> Array:
        """The steps of ``count`` rounds."""
        return self.a / (np.arange(first, first + count) + self.b) ** self.alpha

    @property
    def decay(self) -> float:
        """The exponent that growing batches are to suit."""
        return self.alpha if self.alpha < 1 else MOST_DECAY


class FunctionStep:
    decay = USUAL_DECAY

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function, self.lock = function, threading.Lock()

    def __call__(self, first: int, count: int) -> Array:
        with self.lock:  # users' functions are called from one thread at a time
            return np.array([self._at(k) for k in range(first, first + count)])

    def _at(self, k: int) -> float:
        try:
            step = self.function(k)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"the step rule, a function of k from 0, failed at k = {k}: {error}") from None
        if not (isinstance(step, Real) and 0 <= step < math.inf):
            raise InputError(f"the step rule must give a number from 0, but gave {step!r:.60} at k = {k}")
        return float(step)


StepRule = PowerStep | FunctionStep


def rule_for(given: Any) -> StepRule:
    """From a constant, a function of k, or the place of one in a file."""
    if plugins.is_in_file(given):
        given = plugins.from_file("step rule", given)
    if callable(given):
        return FunctionStep(given)
    if isinstance(given, str):
        with suppress(ValueError):
            given = float(given)
    require(isinstance(given, Real), f"step must be a number, a function of k or path.py:name, not {given!r:.60}")
    return PowerStep(options.between("step", given, 0), 1.0, 0.0)
