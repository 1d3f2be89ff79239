"""What the loop asks of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.stateful import Stateful
from dsgt_mpi.problems.derivatives import Loss

MAX_DIM = 2_000

Samples = tuple[NDArray[Any], ...]
"""The parts of a sample, each of shape (sample, hosted agent, …, lane)."""


def in_lanes(chunks: list[Samples], lanes: Mask) -> list[Samples]:
    """The chunks, with the chosen lanes only."""
    if lanes.all():
        return chunks
    return [tuple(part.compress(lanes, axis=-1) for part in samples) for samples in chunks]


def everywhere(point: Array, agents: int) -> Array:
    """A point (d, lane), as the ``points`` of `Feed.gradients`."""
    return np.broadcast_to(point, (1, agents, *point.shape)).copy()


class Truth(NamedTuple):
    solution: Array
    covariance: Array | None
    """Σ, the limit of the estimate's covariance times the samples per agent."""


class Share(NamedTuple):
    """The samples that one feed supplies: those of some agents, in some replications."""

    seed: int
    agents: range
    all_agents: int
    lanes: range
    """The replications' numbers."""
    block: int
    """Replications that are usually drawn at once. Neither this nor ``chunk`` changes any sample."""
    batch_size: int
    chunk: int
    """Iterations that are usually drawn at once."""

    def blocks(self) -> list[range]:
        return [self.lanes[first : first + self.block] for first in range(0, len(self.lanes), self.block)]


class Feed(Stateful, ABC):
    """Samples for the hosted agents, and the loss's derivatives on them. ``first`` is the first sample's number."""

    loss: Loss | None = None
    """Set when samples are (features, responses) under a loss that the kernels know."""
    smooth = True
    """False if a sample's gradient is known to be a step function, so that its Hessian says nothing."""

    def __init__(self, share: Share) -> None:
        self.share = share

    @abstractmethod
    def draw(self, first: int, count: int) -> Samples:
        """The next ``count`` samples."""

    @abstractmethod
    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        """Each sample's gradient, as (sample, agent, d, lane); adds their Hessians to ``hessian`` (agent, d, d, lane).

        The samples are divided evenly among ``points`` (point, agent, d, lane).
        Without ``first`` the points are trials, where an overflow is no error.
        """

    def guard(self, world: World) -> AbstractContextManager[Any]:
        """Surrounds calls to this feed, if they can fail on some ranks only."""
        return nullcontext()

    def in_loop(self, samples: Samples, path: Array, first: int, out: Array, world: World) -> Callable[[int], None]:
        """A function that puts round t's gradients, at ``path[t + 1]``, in ``out``."""

        def fill(t: int) -> None:
            batch = tuple(part[t * len(out) : (t + 1) * len(out)] for part in samples)
            out[...] = self.gradients(batch, path[t + 1 : t + 2], None)

        return fill


class Model(ABC):
    """A problem, as the loop sees it."""

    dim: int
    terms: list[str]
    name: str
    compiled = False
    """Whether its samples and gradients come from kernels, and so from several threads at once."""
    replicable = True
    """Whether it can supply many independent runs, as a study needs."""

    @abstractmethod
    def feed(self, share: Share) -> Feed: ...

    def truth(self, agents: int) -> Truth | None:
        return None

    def fingerprint(self, agent: int, agents: int) -> str:
        """Tells whether a checkpoint is of this agent's problem."""
        return self.name


def numbered_terms(dim: int) -> list[str]:
    return [f"x{j + 1}" for j in range(dim)]
