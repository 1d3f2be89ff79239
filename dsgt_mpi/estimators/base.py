"""The interface of an estimator."""

import math
from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, by_lane
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.core.stateful import State
from dsgt_mpi.regions.distributions import Distribution

LEAST_SHOWN = 0.25
"""Windows that show less of the spread are shorter than the iterates' memory, and are flagged."""


class Iterates(NamedTuple):
    """Some consecutive iterates. How many come at once varies, and must not change the result."""

    path: Array
    """As (iterate, agent, d, lane). Other estimators read it too, so it must not be changed."""
    total: Array
    """Their sum, as (agent, d, lane)."""
    first: int
    """How many came before them."""

    @classmethod
    def of(cls, path: Array, first: int) -> "Iterates":
        return cls(path, total_of(path), first)


class Evidence(NamedTuple):
    """What a recipe offers at a report. Arrays are (agent, lane, …), or (lane, …) if the agents share them."""

    average: Array
    iterates: int
    """How many are in the average."""
    covariance: Array
    """H⁻¹SH⁻¹, over the number of samples."""
    distribution: Distribution
    corrected: Array
    """One Newton step on the sums of all agents."""
    allowance: Array
    """The variance that a run of this length gives the average, over its limit. The paper's recipe takes it as 1."""
    memory: Array
    """Iterations over which the iterates stay correlated, on average. Both are of shape (lane, 1, 1)."""

    def share_shown(self, length: float) -> Array:
        """The variance of a sum of this many iterates, which are nearly AR(1), over its long-run value.

        Under the paper's recipe, which makes no such correction, it is 1.
        """
        return 1 + self.memory / length * np.expm1(-length / self.memory)

    def widened(self, covariance: Array, shown: Array) -> Array:
        """A covariance from windows of iterates, which show only this share of their spread."""
        return self.allowance * covariance / np.maximum(shown, LEAST_SHOWN)


class Estimate(NamedTuple):
    point: Array
    covariance: Array
    distribution: Distribution
    window: float = math.inf
    """The typical run of iterates that the covariance rests on."""


class Estimator:
    """A covariance for each agent's average iterate. Subclass it, and write `start`, `update` and `covariance`.

    Arrays hold this rank's agents on their first axis, and replications, called lanes, on their last.
    Treat each agent and lane on its own, and keep all that changes in the state.
    """

    def start(self, x: Array) -> State:
        """Arrays of shape (agent, …, lane), by name, for iterates like x (agent, d, lane). Checkpoints save them."""
        return {}

    def update(self, state: State, iterates: Iterates) -> None:
        """Take in new iterates, by changing the state's arrays."""

    def covariance(self, state: State, average: Array, count: int) -> Array:
        """Of the ``average`` (agent, d, lane) of ``count`` iterates, as (agent, d, d, lane). Changes no state."""
        raise InputError(f"{type(self).__name__} needs a method covariance(state, average, count)")

    def freedom(self, count: int) -> float | None:
        """The covariance's degrees of freedom, for Hotelling's cut-off. None gives the χ² cut-off."""
        return None

    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        agents, lanes, dim = evidence.average.shape
        covariance = np.asarray(self.covariance(state, evidence.average.mT, evidence.iterates))
        require(
            covariance.shape == (agents, dim, dim, lanes),
            f"{type(self).__name__}.covariance gave the shape {covariance.shape}, "
            f"not (agent, d, d, lane) = {(agents, dim, dim, lanes)}",
        )
        freedom = self.freedom(evidence.iterates)
        distribution = Distribution() if freedom is None else Distribution("hotelling", freedom)
        # The window is unknown. It is taken to be long enough, but finite, since such a covariance is noisy.
        return Estimate(evidence.average, by_lane(covariance), distribution, window=evidence.iterates)


def total_of(path: Array) -> Array:
    return (np.ones(len(path)) @ path.reshape(len(path), -1)).reshape(path.shape[1:])
