"""Compiled sampling for the built-in problems. Each agent in each replication has a random stream of its own.

Streams are taken in tiles that fill a bank of generators: 64 lanes of one agent, or fewer lanes of several agents.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4, Indices, Words1, Words3
from dsgt_mpi.core.compiled import expanded, inline, kernel, scratch
from dsgt_mpi.core.vectors import WIDTH, load, repeat, spread, store
from dsgt_mpi.problems.derivatives import BINOMIAL, HUBER, POISSON, QUANTILE, Loss
from dsgt_mpi.problems.exponential import normal_cdf
from dsgt_mpi.problems.generators import BANK_SIZE, SLOTS, STATE_WORDS, normals, uniforms
from dsgt_mpi.problems.population import Population
from dsgt_mpi.problems.responses import respond


class Scheme(NamedTuple):
    """How a sample's random numbers arise. Row j < d is for feature j, row d the error, and row d + 1 an outlier."""

    family: int
    shift: float
    """Added to a normal error, so that the loss is least at the true coefficients."""
    uniform_rows: Indices
    normal_rows: Indices
    copula_rows: Indices
    """With memory every series is normal. These rows are then made uniform by the normal distribution function."""


def scheme_of(loss: Loss, population: Population) -> Scheme:
    dim = population.location.shape[1]
    uniform = np.append(np.full(dim, population.uniform), loss.family in (BINOMIAL, POISSON))
    copula = uniform & (population.memory != 0)
    uniform &= ~copula
    uniform_rows = np.flatnonzero(np.append(uniform, loss.family == HUBER))
    shift = -NormalDist().inv_cdf(loss.tau) if loss.family == QUANTILE else 0.0
    return Scheme(loss.family, shift, uniform_rows, np.flatnonzero(~uniform), np.flatnonzero(copula))


class Tile(NamedTuple):
    """Slot ``a * lanes + lane`` of the bank is agent ``first_agent + a`` in lane ``first_lane + lane``."""

    first_agent: int
    agents: int
    first_lane: int
    lanes: int


@inline
def _swap(tile: Tile, streams: Words3, bank: Words1) -> None:
    """Exchange the tile's states with the bank's: once to take them out, and once to put them back."""
    for a in range(tile.agents):
        for word in range(STATE_WORDS):
            stored = streams[tile.first_agent + a, word, tile.first_lane :]
            live = bank[word * SLOTS + a * tile.lanes :]
            for lane in range(tile.lanes):
                stored[lane], live[lane] = live[lane], stored[lane]


@inline
def _remember(tile: Tile, memory: float, latent: Array3, z: Array2) -> None:
    """Turn new normal numbers into the next values of AR(1) series. A series starts in its stationary law."""
    novelty = math.sqrt(1 - memory * memory)
    for a in range(tile.agents):
        for row in range(latent.shape[1]):
            last, new = latent[tile.first_agent + a, row, tile.first_lane :], z[row, a * tile.lanes :]
            for lane in range(tile.lanes):
                following = memory * last[lane] + novelty * new[lane]
                last[lane] = new[lane] = new[lane] if math.isnan(following) else following


@inline
def _place_features(tile: Tile, population: Population, z: Array2, features: Array3, eta: Array1) -> None:
    """Fill the tile's part of one sample's features (agent, d, lane), and give each slot its linear predictor."""
    location, scale, coefficients = population.location, population.scale, population.coefficients
    dim, in_vectors = features.shape[1], tile.lanes - tile.lanes % WIDTH
    for lane in range(0, in_vectors, WIDTH):
        for a in range(tile.agents):
            agent, slot, totals = tile.first_agent + a, a * tile.lanes + lane, repeat(0.0)
            for j in range(dim):
                w = spread(location, (agent, j)) + spread(scale, (agent, j)) * load(z, (j, slot))
                store(features, (agent, j, tile.first_lane + lane), w)
                totals += spread(coefficients, (agent, j)) * w
            store(eta, (slot,), totals)
    for lane in range(in_vectors, tile.lanes):
        _place_one_lane(tile, lane, population, z, features, eta)


@inline
def _place_one_lane(tile: Tile, lane: int, population: Population, z: Array2, features: Array3, eta: Array1) -> None:
    """The same sums in the same order, number by number. Unsigned indices need no test for a negative one."""
    column = np.uintp(tile.first_lane + lane)
    for a in range(tile.agents):
        agent, slot, total = np.uintp(tile.first_agent + a), np.uintp(a * tile.lanes + lane), 0.0
        for j in range(features.shape[1]):
            w = population.location[agent, j] + population.scale[agent, j] * z[j, slot]
            features[agent, j, column] = w
            total += population.coefficients[agent, j] * w
        eta[slot] = total


@kernel
def draw(
    scheme: Scheme, population: Population, streams: Words3, latent: Array3, features: Array4, responses: Array3
) -> None:
    """Fill features (sample, agent, d, lane) and responses (sample, agent, lane).

    streams: the generators' states, as (agent, word, lane).
    latent: with memory, the last values of the AR(1) series, as (agent, d + 1, lane); NaN before the first sample.
    """
    count, agents, dim, lanes = features.shape
    bank = scratch(BANK_SIZE).view(np.uint64)
    bank[:] = 0
    z = scratch((dim + 2) * SLOTS).reshape(dim + 2, SLOTS)
    eta, noise = scratch(SLOTS), scratch(SLOTS)
    flat_responses = responses.reshape(count, agents * lanes)
    together = max(SLOTS // lanes, 1)
    for first_agent in range(0, agents, together):
        for first_lane in range(0, lanes, SLOTS):
            tile = Tile(first_agent, min(together, agents - first_agent), first_lane, min(SLOTS, lanes - first_lane))
            _draw_tile(tile, scheme, population, streams, latent, features, flat_responses, bank, z, eta, noise)


@expanded
def _draw_tile(
    tile: Tile,
    scheme: Scheme,
    population: Population,
    streams: Words3,
    latent: Array3,
    features: Array4,
    responses: Array2,
    bank: Words1,
    z: Array2,
    eta: Array1,
    noise: Array1,
) -> None:
    count, _, dim, lanes = features.shape
    first, slots = tile.first_agent * lanes + tile.first_lane, tile.agents * tile.lanes
    for a in range(tile.agents):
        for lane in range(tile.lanes):
            noise[a * tile.lanes + lane] = population.noise[tile.first_agent + a]
    stepped = slots + -slots % WIDTH if slots > WIDTH else slots  # whole vectors are faster, even with idle slots
    _swap(tile, streams, bank)
    for s in range(count):
        for row in scheme.uniform_rows:
            uniforms(bank, z[row], stepped)
        for row in scheme.normal_rows:
            normals(bank, z[row], stepped)
        if population.memory:
            _remember(tile, population.memory, latent, z)
        for row in scheme.copula_rows:
            series = z[row]
            for slot in range(stepped):
                series[slot] = normal_cdf(series[slot])
        _place_features(tile, population, z, features[s], eta)
        respond(scheme.family, eta, z[dim], z[dim + 1], noise, scheme.shift, responses[s, first : first + slots])
    _swap(tile, streams, bank)
