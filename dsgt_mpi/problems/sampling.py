"""Compiled sampling for the built-in problems, from NumPy's generators."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4, Words1, Words3
from dsgt_mpi.core.compiled import inline, kernel, reordered, scratch
from dsgt_mpi.problems.derivatives import BINOMIAL, GAUSSIAN, POISSON, in_predictor

OUTLIER_SHARE, OUTLIER_SIZE = 0.1, 5.0
"""How often the noise of a Huber problem is larger, and by what factor."""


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
            eta[i] = rng.random() < in_predictor(BINOMIAL, eta[i], 0.0)[0]
    elif family == POISSON:
        for i in range(width):
            eta[i] = _count(rng, np.exp(eta[i]))
    else:
        for i in range(width):
            eta[i] += noise * (OUTLIER_SIZE if rng.random() < OUTLIER_SHARE else 1.0) * rng.standard_normal()


@reordered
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
        total = 0.0
        for j in range(dim):
            low, size, coefficient = location[a, j], scale[a, j], coefficients[a, j]
            for i in range(np.uintp(width)):
                features[s, a, j, start + i] = w = low + size * z[np.uintp(j * width) + i]
                if width == 1:  # in a register
                    total += coefficient * w
                else:
                    eta[i] = (eta[i] if j else 0.0) + coefficient * w
        if width == 1:
            eta[0] = total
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
            if lanes == 1:  # a constant, so that the loops over lanes compile away
                _draw(rng, family, population, features, responses, z, eta, a, 0, 1)
            else:
                _draw(rng, family, population, features, responses, z, eta, a, first, min(block, lanes - first))
            for word in range(len(live)):
                streams[a, word, first] = live[word]
