"""The interface of an algorithm."""

from abc import ABC, abstractmethod
from typing import Protocol

from dsgt_mpi.core.arrays import Array

Variables = dict[str, Array]
"""An algorithm's state, by name. Each array has the shape (agent, …, lane), and ``x`` has (agent, d, lane)."""


class Neighbours(Protocol):
    """The only way for an agent to learn about others. Values have the shape of x."""

    round: int
    """The paper's k, from 0."""

    def mix(self, values: Array) -> Array:
        """W values: each agent's weighted average of itself and those that it hears."""

    def share(self, values: Array) -> Array:
        """As `mix`, for values whose sum over the agents must be kept. On a directed graph that is C values."""

    def mean(self, values: Array) -> Array:
        """The exact mean over all agents, as a server would give it."""


class Algorithm(ABC):
    """A rule for each agent's next iterate. Subclass it, and write `step`.

    Arrays hold this rank's agents on their first axis, and replications, called lanes, on their last.
    Treat each agent and lane on its own, and keep all that changes in the state.
    """

    linear = False
    """Set this if `step` is linear in its arrays, with coefficients a + b · alpha, and mixes nothing twice in a round.

    The engine then reads the coefficients off `step`, and runs it compiled.
    """
    equal_weights = False
    """Whether agents weigh all their neighbours alike, even where Metropolis weights exist."""
    two_way = False
    """Whether it is right only if both ends of a link use the same exchange, with the same weight."""

    def start(self, x: Array, g: Array, alpha: float) -> Variables:
        """The state at the point x, before a step of size alpha.

        ``g`` is how far each agent's mean gradient is known to lie from that of all agents. The paper's recipe knows
        nothing, and passes zeros. The automatic recipe starts the algorithm anew in each epoch.
        """
        return {"x": x}

    @abstractmethod
    def step(self, state: Variables, g: Array, alpha: float, neighbours: Neighbours) -> Variables:
        """The next state. ``g`` is each agent's gradient at its x, on a new sample."""
