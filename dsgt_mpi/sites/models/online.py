"""One shuffled pass through the gradient-tracking loop, with each site's table as its agent's problem."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1
from dsgt_mpi.engine.one_pass import corrected_estimate
from dsgt_mpi.engine.settings import SimulationOptions
from dsgt_mpi.problems.base import Feed, Model, Samples, Share
from dsgt_mpi.sites.models.glm import GeneralisedLinear

MAX_ITERATIONS = 256
"""Each costs a round of messages, and more of them gain nothing once the batches are large."""
SMALLEST_BATCH = 8
"""At the largest site, so that a small table is not fed through in hundreds of rounds."""
NO_ROW = -1


class TableFeed(Feed):
    """A sample is a row's number. Every site runs out after the same iterations, so each counts by its rows.

    Smaller sites pad their mini-batches with `NO_ROW`, and skip iterations to keep ``least`` rows in a batch.
    """

    def __init__(self, share: Share, objective: GeneralisedLinear, iterations: int, least: int) -> None:
        super().__init__(share)
        self.objective, self.batches = objective, []
        for agent, site in zip(share.agents, objective.sites, strict=True):
            order = np.random.default_rng([share.seed, agent]).permutation(len(site))
            count = max(min(iterations, len(order) // least), 1)
            turns = (2 * np.arange(count) + 1) * iterations // (2 * count)
            self.batches.append(dict(zip(turns.tolist(), np.array_split(order, count), strict=True)))

    def draw(self, first: int, count: int) -> Samples:
        size = self.share.batch_size
        numbers = np.full((count // size, size, len(self.batches)), NO_ROW)
        for a, batches in enumerate(self.batches):
            for t in range(len(numbers)):
                batch = np.sort(batches.get(first // size + t, []))
                numbers[t, : len(batch), a] = batch
        return (numbers.reshape(count, -1, 1),)

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        objective, (point,), (numbers,) = self.objective, points, samples
        penalty = objective.penalty / objective.rows
        gradients = np.zeros((len(numbers), *point.shape))
        for a, site in enumerate(objective.sites):
            used = np.flatnonzero(numbers[:, a, 0] != NO_ROW)
            chosen, x = numbers[used, a, 0], point[a, :, 0]
            rows = site.take(chosen)
            slope, curvature = objective.derivatives(objective.predictor(rows, x), rows.outcome)
            gradients[used, a, :, 0] = rows.design.toarray() * (rows.weights * slope)[:, None] + penalty @ x
            if hessian is not None:
                hessian[a, :, :, 0] += rows.design.gram(rows.weights * curvature) + len(used) * penalty
        return gradients


class Tables(Model):
    name = "the sites' tables"

    def __init__(self, objective: GeneralisedLinear, iterations: int, least: int) -> None:
        self.terms, self.dim, self.arguments = objective.terms, len(objective.terms), (objective, iterations, least)

    def feed(self, share: Share) -> Feed:
        return TableFeed(share, *self.arguments)


def one_pass(objective: GeneralisedLinear, least: int, seed: int) -> Array1:
    """The corrected estimate after every row has been drawn once."""
    network, traffic = objective.pool.network, objective.pool.traffic
    sizes = np.array([len(site.outcome) for site in objective.sites], float)
    largest = int(network.consensus(sizes, traffic=traffic, merge=np.maximum)[0])
    iterations = max(min(MAX_ITERATIONS, largest // max(least, SMALLEST_BATCH)), 1)
    size = max(-(-largest // iterations), 2 * least - 1)
    tables, graph = Tables(objective, iterations, least), network.weights.matrix
    options = SimulationOptions(problem=tables, graph=graph, batch_size=size, start=objective.start(), seed=seed)
    return corrected_estimate(network, options, iterations, traffic)
