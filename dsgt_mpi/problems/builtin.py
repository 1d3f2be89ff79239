"""The built-in problems: the paper's ridge regression, and three regressions whose agents differ."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array, Indices, aligned
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State
from dsgt_mpi.problems import sampling, truth
from dsgt_mpi.problems.base import MAX_DIM, Feed, Model, Samples, Share, Truth, numbered_terms
from dsgt_mpi.problems.derivatives import BINOMIAL, GAUSSIAN, HUBER, POISSON, Loss, differentiate
from dsgt_mpi.problems.sampling import Population

KINDS = 20
"""Agents are of at most this many kinds. Neighbours on a ring are alike, which is the hard case for mixing."""


@dataclass
class Regression(Model):
    name: str
    loss: Loss
    kinds: Population
    compiled = True

    def __post_init__(self) -> None:
        self.dim = self.kinds.location.shape[1]
        self.terms = numbered_terms(self.dim)

    def kind_of(self, agents: int) -> Indices:
        return np.arange(agents) * min(agents, len(self.kinds.noise)) // agents

    def feed(self, share: Share) -> Feed:
        uniform, *arrays = self.kinds
        kinds = self.kind_of(share.all_agents)[share.agents]
        return RegressionFeed(share, self.loss, Population(uniform, *(array[kinds] for array in arrays)))

    def truth(self, agents: int) -> Truth:
        return truth.solve(self.loss, self.kinds, np.bincount(self.kind_of(agents)))


class RegressionFeed(Feed):
    loss: Loss

    def __init__(self, share: Share, loss: Loss, population: Population) -> None:
        super().__init__(share)
        self.loss, self.population = loss, population
        self.rng = np.random.Generator(np.random.SFC64(0))
        self.live = np.ctypeslib.as_array(
            (ctypes.c_uint64 * 4).from_address(self.rng.bit_generator.ctypes.state_address)
        )
        self.streams = np.zeros((len(share.agents), len(self.live), len(share.lanes)), np.uint64)
        for a, agent in enumerate(share.agents):
            for block in share.blocks():
                self.streams[a, :, block.start - share.lanes.start] = share.bits(agent, block).state["state"]["state"]

    def state(self) -> State:
        return {"streams": self.streams}

    def draw(self, first: int, count: int) -> Samples:
        (agents, dim), lanes = self.population.location.shape, len(self.share.lanes)
        samples = aligned(count, agents, dim, lanes), aligned(count, agents, lanes)
        sampling.draw(self.rng, self.live, self.streams, self.share.block, self.loss.family, self.population, *samples)
        return samples

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        features, responses = samples
        gradients, curvatures = aligned(*features.shape), aligned(*responses.shape)
        differentiate(self.loss, features, responses, points, gradients, curvatures)
        if hessian is not None:
            add_products(hessian, features, curvatures, self.loss.penalty * len(features))
        return gradients


def _units(dim: int, scale: float, spread: float) -> Array:
    """Feature j is multiplied by its unit. They run from scale / spread to scale · spread."""
    options.whole("dim", dim, 1, MAX_DIM)
    spread = options.between("spread", spread, 1e-20, 1e20)
    return options.between("scale", scale, 1e-20, 1e20) * np.geomspace(1 / spread, spread, dim)


def ridge(
    name: str, *, dim: int = 3, high: float = 20.0, gamma: float = 1.0, scale: float = 1.0, spread: float = 1.0
) -> Regression:
    """Equation (54): (wᵀx − v)² + γ‖x‖², with w uniform on [0, high] and every agent alike."""
    units = _units(dim, scale, spread)[None]
    require(0 <= gamma < 1e20, f"gamma must be a number from 0 to 1e20, not {gamma}")
    coefficients = np.maximum(np.linspace(0, 100, dim), 1)
    width = options.between("high", high, 1e-20, 1e20) * units
    return Regression(
        name, Loss(GAUSSIAN, 2.0, 2 * gamma), Population(True, 0 * units, width, coefficients / units, np.ones(1))
    )


def _unlike(
    family: int, size: float, name: str, *, dim: int = 3, scale: float = 1.0, spread: float = 1.0
) -> Regression:
    """Normal features. Each kind of agent has its own means, spreads, coefficients and noise."""
    units, rng = _units(dim, scale, spread), np.random.default_rng(family)
    location = 0.3 + rng.uniform(-0.8, 0.8, (KINDS, dim))
    width = np.exp(rng.uniform(-0.4, 0.4, (KINDS, dim)))
    coefficients = size * ((-1) ** np.arange(dim) + rng.uniform(-0.8, 0.8, (KINDS, dim))) / np.sqrt(dim)
    noise = np.exp(rng.uniform(-0.7, 0.7, KINDS))
    kinds = Population(False, location * units, width * units, coefficients / units, noise)
    return Regression(name, Loss(family, 1.0, 0.0), kinds)


BUILT_IN: dict[str, Callable[..., Regression]] = {
    "ridge": ridge,
    "logistic": partial(_unlike, BINOMIAL, 1.0),
    "poisson": partial(_unlike, POISSON, 0.5),
    "huber": partial(_unlike, HUBER, 1.0),
}
