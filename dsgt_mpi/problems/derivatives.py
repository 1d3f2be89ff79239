"""Compiled gradients and curvatures for the losses with a linear predictor η = wᵀx."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.core.compiled import expanded, inline, kernel, reordered, scratch
from dsgt_mpi.core.vectors import WIDTH, load, repeat, store
from dsgt_mpi.problems import losses
from dsgt_mpi.problems.exponential import exp

GAUSSIAN, BINOMIAL, POISSON, HUBER, QUANTILE = range(5)
COLUMNS = 64
"""Agents are taken together until their lanes number this many, so that a single run fills the vectors too."""


class Loss(NamedTuple):
    """weight · loss(η, response) + penalty · ‖x‖² / 2"""

    family: int
    weight: float
    penalty: float
    tau: float = 0.5
    """The level of a quantile."""


def _compiled(loss: Callable[..., Any]) -> Callable[..., Any]:
    """The same definition, with the exponential function that runs in vectors."""
    return inline(FunctionType(loss.__code__, vars(losses) | {"exp": exp}))


_gaussian, _binomial, _poisson = _compiled(losses.gaussian), _compiled(losses.binomial), _compiled(losses.poisson)
_huber, _quantile = _compiled(losses.huber), _compiled(losses.quantile)


@inline
def _in_predictor(loss: Loss, eta: Array1, responses: Array1, slopes: Array1, curvatures: Array1) -> None:
    """The first two derivatives in η. Each family has a loop of its own, which can then run in vectors."""
    if loss.family == GAUSSIAN:
        for i in range(len(responses)):
            slopes[i], curvatures[i] = _times(loss.weight, _gaussian(eta[i], responses[i]))
    elif loss.family == BINOMIAL:
        for i in range(len(responses)):
            slopes[i], curvatures[i] = _times(loss.weight, _binomial(eta[i], responses[i]))
    elif loss.family == POISSON:
        for i in range(len(responses)):
            slopes[i], curvatures[i] = _times(loss.weight, _poisson(eta[i], responses[i]))
    elif loss.family == HUBER:
        for i in range(len(responses)):
            slopes[i], curvatures[i] = _times(loss.weight, _huber(eta[i], responses[i]))
    else:
        for i in range(len(responses)):
            slopes[i], curvatures[i] = _times(loss.weight, _quantile(eta[i], responses[i], loss.tau))


@inline
def _times(weight: float, pair: tuple[float, float]) -> tuple[float, float]:
    return weight * pair[0], weight * pair[1]


@reordered
def _predict(w: Array3, x: Array3, eta: Array1) -> None:
    """η = wᵀx, as (agent · lane), from w and x (agent, d, lane)."""
    agents, dim, lanes = w.shape
    if lanes == 1 and x.shape[2] == 1:  # an agent's features lie side by side, so this sum runs in vectors
        for a in range(agents):
            total = 0.0
            for j in range(dim):
                total += w[a, j, 0] * x[a, j, 0]
            eta[a] = total
        return
    in_vectors = lanes - lanes % WIDTH
    for a in range(agents):
        for lane in range(0, in_vectors, WIDTH):
            totals = repeat(0.0)
            for j in range(dim):
                totals += load(w, (a, j, lane)) * load(x, (a, j, lane))
            store(eta, (a * lanes + lane,), totals)
        for lane in range(in_vectors, lanes):
            total = 0.0
            for j in range(dim):
                total += w[a, j, lane] * x[a, j, lane]
            eta[a * lanes + lane] = total


@inline
def _chain(slopes: Array1, w: Array3, penalty: float, x: Array3, gradient: Array3) -> None:
    """gradient = slope · w + penalty · x, with the shapes of `_predict`."""
    agents, dim, lanes = w.shape
    if lanes == 1 and x.shape[2] == 1 and gradient.shape[2] == 1:
        for a in range(agents):
            slope = slopes[a]
            for j in range(dim):
                gradient[a, j, 0] = slope * w[a, j, 0] + penalty * x[a, j, 0]
        return
    in_vectors = lanes - lanes % WIDTH
    for a in range(agents):
        for lane in range(0, in_vectors, WIDTH):
            vector = load(slopes, (a * lanes + lane,))
            for j in range(dim):
                at = a, j, lane
                store(gradient, at, vector * load(w, at) + repeat(penalty) * load(x, at))
        for lane in range(in_vectors, lanes):
            slope = slopes[a * lanes + lane]
            for j in range(dim):
                gradient[a, j, lane] = slope * w[a, j, lane] + penalty * x[a, j, lane]


@expanded
def _differentiate(
    loss: Loss, w: Array4, y: Array2, x: Array4, gradients: Array4, curvatures: Array2, spare: Array2, together: int
) -> None:
    """As `differentiate`, with the responses and curvatures as (sample, agent · lane)."""
    count, agents, _, lanes = w.shape
    eta, slopes = spare[0], spare[1]
    for s in range(count):
        p = s * len(x) // count
        for first in range(0, agents, together):
            stop = first + together
            features, points = w[s, first:stop], x[p, first:stop]
            _predict(features, points, eta)
            _in_predictor(loss, eta, y[s, first * lanes : stop * lanes], slopes, curvatures[s, first * lanes :])
            _chain(slopes, features, loss.penalty, points, gradients[s, first:stop])


@kernel
def differentiate(
    loss: Loss, features: Array4, responses: Array3, points: Array4, gradients: Array4, curvatures: Array3
) -> None:
    """Each sample's gradient, and its second derivative in η. The samples are divided evenly among the points.

    features, gradients: (sample, agent, d, lane). responses, curvatures: (sample, agent, lane).
    points: (point, agent, d, lane).
    """
    _, agents, _, lanes = features.shape
    together = max(COLUMNS // lanes, 1)
    spare = scratch(2 * together * lanes).reshape(2, together * lanes)
    flat_responses = responses.reshape(len(responses), agents * lanes)
    flat_curvatures = curvatures.reshape(len(curvatures), agents * lanes)
    _differentiate(loss, features, flat_responses, points, gradients, flat_curvatures, spare, together)
