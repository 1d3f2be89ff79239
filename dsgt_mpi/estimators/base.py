"""The interface of a method."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.stateful import Stateful
from dsgt_mpi.regions.distributions import Distribution


class Shape(NamedTuple):
    agents: int
    dim: int
    lanes: int
    horizons: list[int] | None
    """The iterations of all reports, under the paper's recipe. The automatic one needs none."""
    batches: int | None
    decay: float | None
    """The exponent of the step, under the paper's recipe."""


class Evidence(NamedTuple):
    """What a recipe offers at a report. Arrays are (agent, lane, …), or (lane, …) if the agents share them."""

    average: Array
    iterates: int
    """How many are in the average."""
    covariance: Array
    """H⁻¹SH⁻¹, over the number of samples."""
    law: Distribution
    corrected: Array | None = None
    signs: Any = None


class Estimate(NamedTuple):
    point: Array
    covariance: Array
    law: Distribution
    window: float = math.inf
    """The typical run of iterates that the covariance rests on."""


class Method(Stateful, ABC):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def update(self, path: Array, total: Array, count: int) -> None:
        """Take in iterates (iterate, agent, d, lane) that follow ``count`` earlier ones. ``total`` is their sum."""

    @abstractmethod
    def estimate(self, evidence: Evidence) -> Estimate: ...


def total_of(path: Array) -> Array:
    return (np.ones(len(path)) @ path.reshape(len(path), -1)).reshape(path.shape[1:])
