"""Compiled sampling and derivatives for the problems with a linear predictor η = wᵀx."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.arrays import Array1, Array2, Array3, Array4, Words1, Words3
from dsgt_mpi.compiled import inline, kernel, scratch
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


@kernel
def _count(rng: np.random.Generator, rate: float) -> int:
    """Not inline, because Numba's Poisson sampler allocates."""
    return rng.poisson(rate)


@inline
def _responses(rng: np.random.Generator, family: int, noise: float, eta: Array1, width: int) -> None:
    """Replace each linear predictor by a response."""
    if family == GAUSSIAN:
        for i in range(width):
            eta[i] += noise * rng.standard_normal()
    elif family == BINOMIAL:
        for i in range(width):
            eta[i] = rng.random() < _binomial(eta[i], 0.0)[0]
    elif family == POISSON:
        for i in range(width):
            eta[i] = _count(rng, np.exp(eta[i]))
    else:
        for i in range(width):
            eta[i] += noise * (OUTLIER_SIZE if rng.random() < OUTLIER_SHARE else 1.0) * rng.standard_normal()


@inline
def _draw(
    rng: np.random.Generator,
    family: int,
    population: Population,
    features: Array4,
    responses: Array3,
    z: Array1,
    eta: Array1,
    a: int,
    first: int,
    width: int,
) -> None:
    """One agent's samples in one block of lanes. The generator gets loops of its own, where it is fastest."""
    uniform, location, scale, coefficients, noise = population
    dim, start = features.shape[2], np.uintp(first)
    for s in range(len(features)):
        if uniform:
            for i in range(dim * width):
                z[i] = rng.random()
        else:
            for i in range(dim * width):
                z[i] = rng.standard_normal()
        for j in range(dim):
            low, size, coefficient = location[a, j], scale[a, j], coefficients[a, j]
            for i in range(np.uintp(width)):
                features[s, a, j, start + i] = w = low + size * z[np.uintp(j * width) + i]
                eta[i] = (eta[i] if j else 0.0) + coefficient * w
        _responses(rng, family, noise[a], eta, width)
        for i in range(np.uintp(width)):
            responses[s, a, start + i] = eta[i]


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
    _, agents, dim, lanes = features.shape
    z, eta = scratch(dim * block), scratch(block)
    for a in range(agents):
        for first in range(0, lanes, block):
            for word in range(len(live)):
                live[word] = streams[a, word, first]
            if block == 1:  # a constant, so that the loops over lanes compile away
                _draw(rng, family, population, features, responses, z, eta, a, first, 1)
            else:
                _draw(rng, family, population, features, responses, z, eta, a, first, min(block, lanes - first))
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
    loss: Loss,
    features: Array4,
    responses: Array3,
    points: Array4,
    gradients: Array4,
    curvatures: Array3,
    slopes: Array1,
    lanes: int,
) -> None:
    count, agents, dim, _ = features.shape
    family, weight, penalty = loss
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
    slopes = scratch(features.shape[3])
    if len(slopes) == 1:  # a constant, so that the loops over lanes compile away
        _differentiate(loss, features, responses, points, gradients, curvatures, slopes, 1)
    else:
        _differentiate(loss, features, responses, points, gradients, curvatures, slopes, len(slopes))
