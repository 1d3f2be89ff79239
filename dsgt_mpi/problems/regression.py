"""A regression whose samples and gradients come from kernels, and whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array, Indices, aligned
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State
from dsgt_mpi.problems import sampling, truth
from dsgt_mpi.problems.base import Feed, Model, Samples, Share, Truth, numbered_terms
from dsgt_mpi.problems.derivatives import QUANTILE, Loss, differentiate
from dsgt_mpi.problems.generators import STATE_WORDS
from dsgt_mpi.problems.population import Population
from dsgt_mpi.problems.seeds import Purpose, seed_words


@dataclass
class Regression(Model):
    name: str
    loss: Loss
    kinds: Population
    """A row for each kind of agent. Where there are more agents than kinds, neighbours on a ring are alike."""
    centre: Array | None = None
    """If given, all agents' coefficients are shifted together until x* is what these coefficients alone would give."""
    _shifted: dict[int, Population] = field(default_factory=dict)
    compiled = True

    def __post_init__(self) -> None:
        self.dim = self.kinds.location.shape[1]
        self.terms = numbered_terms(self.dim)

    def _kind_of(self, agents: Indices, all_agents: int) -> Indices:
        return agents * min(all_agents, len(self.kinds.noise)) // all_agents

    def _counts(self, agents: int) -> Indices:
        """How many agents are of each kind."""
        return np.bincount(self._kind_of(np.arange(agents), agents))

    def _kinds_among(self, agents: int) -> Population:
        if self.centre is None:
            return self.kinds
        if agents not in self._shifted:
            self._shifted[agents] = truth.centred(self.loss, self.kinds, self._counts(agents), self.centre)
        return self._shifted[agents]

    def feed(self, share: Share) -> Feed:
        kinds = self._kind_of(np.array(share.agents), share.all_agents)
        return RegressionFeed(share, self.loss, self._kinds_among(share.all_agents).take(kinds))

    def truth(self, agents: int) -> Truth:
        return truth.solve(self.loss, self._kinds_among(agents), self._counts(agents))


class RegressionFeed(Feed):
    loss: Loss

    def __init__(self, share: Share, loss: Loss, population: Population) -> None:
        super().__init__(share)
        self.loss, self.population, self.scheme = loss, population, sampling.scheme_of(loss, population)
        self.smooth = loss.family != QUANTILE
        (agents, dim), lanes = population.location.shape, len(share.lanes)
        self.streams = np.ones((agents, STATE_WORDS, lanes), np.uint64)  # the last word is a counter
        self.streams[:, :-1] = seed_words(share.seed, Purpose.BUILT_IN, share.agents, share.lanes).swapaxes(1, 2)
        self.latent = np.full((agents, dim + 1 if population.memory else 0, lanes), np.nan)

    def state(self) -> State:
        if self.population.memory:
            return {"streams": self.streams, "latent": self.latent}
        return {"streams": self.streams}

    def draw(self, first: int, count: int) -> Samples:
        (agents, dim), lanes = self.population.location.shape, len(self.share.lanes)
        features, responses = aligned(count, agents, dim, lanes), aligned(count, agents, lanes)
        sampling.draw(self.scheme, self.population, self.streams, self.latent, features, responses)
        return features, responses

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        features, responses = samples
        gradients, curvatures = aligned(*features.shape), aligned(*responses.shape)
        differentiate(self.loss, features, responses, points, gradients, curvatures)
        if hessian is not None and self.smooth:
            add_products(hessian, features, curvatures, self.loss.penalty * len(features))
        return gradients

    def in_loop(self, samples: Samples, path: Array, first: int, out: Array, world: World) -> Callable[[int], None]:
        (features, responses), size = samples, len(out)
        curvatures = aligned(size, *responses.shape[1:])

        def fill(t: int) -> None:
            batch = slice(t * size, (t + 1) * size)
            differentiate(self.loss, features[batch], responses[batch], path[t + 1 : t + 2], out, curvatures)

        return fill
