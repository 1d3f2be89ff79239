"""Compiled sampling and derivatives for the problems with a linear predictor η = wᵀx."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.arrays import Array1, Array2, Array3, Array4, Words1, Words3
from dsgt_mpi.compiled import inline, kernel
from dsgt_mpi.problems import losses

GAUSSIAN, BINOMIAL, POISSON, HUBER = range(4)
OUTLIER_SHARE, OUTLIER_SIZE = 0.1, 5.0
"""How often the noise of a Huber problem is larger, and by what factor."""

_gaussian, _binomial = inline(losses.gaussian), inline(losses.binomial)
_poisson, _huber = inline(losses.poisson), inline(losses.huber)


class Loss(NamedTuple):
    """weight · loss(η, response) + penalty · ‖x‖² / 2"""

    family: int
    weight: float
    penalty: float


class Population(NamedTuple):
    """Each agent's features are location + scale · z, with z uniform on [0, 1] or standard normal."""

    uniform: bool
    location: Array2
    scale: Array2
    coefficients: Array2
    noise: Array1


@inline
def _response(rng: np.random.Generator, family: int, eta: float, noise: float) -> float:
    if family == BINOMIAL:
        return 1.0 * (rng.random() < _binomial(eta, 0.0)[0])
    if family == POISSON:
        return float(rng.poisson(np.exp(eta)))
    if family == HUBER and rng.random() < OUTLIER_SHARE:
        noise *= OUTLIER_SIZE
    return eta + noise * rng.standard_normal()


@kernel
def draw(
    rng: np.random.Generator,
    live: Words1,
    streams: Words3,
    block: int,
    family: int,
    population: Population,
    features: Array4,
    responses: Array3,
) -> None:
    """Fill features (sample, agent, d, lane) and responses (sample, agent, lane).

    ``live`` is the memory of the generator's state. Each stream (agent, word, block's first lane) takes a turn in it.
    """
    count, agents, dim, lanes = features.shape
    uniform, location, scale, coefficients, noise = population
    for a in range(agents):
        for first in range(0, lanes, block):
            own = range(np.uintp(first), np.uintp(min(first + block, lanes)))
            for word in range(len(live)):
                live[word] = streams[a, word, first]
            for s in range(count):
                for j in range(dim):
                    low, width, coefficient = location[a, j], scale[a, j], coefficients[a, j]
                    for lane in own:
                        w = low + width * (rng.random() if uniform else rng.standard_normal())
                        features[s, a, j, lane] = w
                        responses[s, a, lane] = (responses[s, a, lane] if j else 0.0) + coefficient * w
                for lane in own:
                    responses[s, a, lane] = _response(rng, family, responses[s, a, lane], noise[a])
            for word in range(len(live)):
                streams[a, word, first] = live[word]


@inline
def _derivatives(family: int, eta: float, response: float) -> tuple[float, float]:
    if family == GAUSSIAN:
        return _gaussian(eta, response)
    if family == BINOMIAL:
        return _binomial(eta, response)
    return _poisson(eta, response) if family == POISSON else _huber(eta, response)


@inline
def _differentiate(
    loss: Loss, features: Array4, responses: Array3, points: Array4, gradients: Array4, curvatures: Array3, lanes: int
) -> None:
    count, agents, dim, _ = features.shape
    family, weight, penalty = loss
    slopes = np.empty(lanes)
    for s in range(count):
        p = s * len(points) // count
        for a in range(agents):
            for lane in range(lanes):
                slopes[lane] = features[s, a, 0, lane] * points[p, a, 0, lane]
            for j in range(1, dim):
                for lane in range(lanes):
                    slopes[lane] += features[s, a, j, lane] * points[p, a, j, lane]
            if family == GAUSSIAN:  # apart from the rest, so that this loop runs in vectors
                for lane in range(lanes):
                    slope, curvature = _derivatives(GAUSSIAN, slopes[lane], responses[s, a, lane])
                    slopes[lane], curvatures[s, a, lane] = weight * slope, weight * curvature
            else:
                for lane in range(lanes):
                    slope, curvature = _derivatives(family, slopes[lane], responses[s, a, lane])
                    slopes[lane], curvatures[s, a, lane] = weight * slope, weight * curvature
            for j in range(dim):
                for lane in range(lanes):
                    gradients[s, a, j, lane] = slopes[lane] * features[s, a, j, lane] + penalty * points[p, a, j, lane]


@kernel
def differentiate(
    loss: Loss, features: Array4, responses: Array3, points: Array4, gradients: Array4, curvatures: Array3
) -> None:
    """Each sample's gradient, and its second derivative in η. The samples are divided evenly among the points."""
    if features.shape[3] == 1:  # a constant, so that the loops over lanes compile away
        _differentiate(loss, features, responses, points, gradients, curvatures, 1)
    else:
        _differentiate(loss, features, responses, points, gradients, curvatures, features.shape[3])
