"""Compiled gradients and curvatures for the losses with a linear predictor η = wᵀx."""

from typing import NamedTuple

from dsgt_mpi.core.arrays import Array1, Array3, Array4
from dsgt_mpi.core.compiled import inline, kernel, scratch
from dsgt_mpi.core.products import lane_dots
from dsgt_mpi.problems import losses

GAUSSIAN, BINOMIAL, POISSON, HUBER, QUANTILE = range(5)

_gaussian, _binomial = inline(losses.gaussian), inline(losses.binomial)
_poisson, _huber = inline(losses.poisson), inline(losses.huber)
_quantile = inline(losses.quantile)


class Loss(NamedTuple):
    """weight · loss(η, response) + penalty · ‖x‖² / 2"""

    family: int
    weight: float
    penalty: float
    tau: float = 0.5
    """The level of a quantile."""


@inline
def in_predictor(family: int, tau: float, eta: float, response: float) -> tuple[float, float]:
    if family == GAUSSIAN:
        return _gaussian(eta, response)
    if family == BINOMIAL:
        return _binomial(eta, response)
    if family == POISSON:
        return _poisson(eta, response)
    if family == HUBER:
        return _huber(eta, response)
    return _quantile(eta, response, tau)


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
    family, weight, penalty, tau = loss
    for s in range(count):
        p = s * len(points) // count
        for a in range(agents):
            lane_dots(features, (s, a), points, (p, a), slopes, lanes)
            if family == GAUSSIAN:  # apart from the rest, so that this loop runs in vectors
                for lane in range(lanes):
                    slope, curvature = in_predictor(GAUSSIAN, tau, slopes[lane], responses[s, a, lane])
                    slopes[lane], curvatures[s, a, lane] = weight * slope, weight * curvature
            else:
                for lane in range(lanes):
                    slope, curvature = in_predictor(family, tau, slopes[lane], responses[s, a, lane])
                    slopes[lane], curvatures[s, a, lane] = weight * slope, weight * curvature
            only = slopes[0]
            for j in range(dim):
                for lane in range(lanes):
                    slope = only if lanes == 1 else slopes[lane]
                    gradients[s, a, j, lane] = slope * features[s, a, j, lane] + penalty * points[p, a, j, lane]


@kernel
def differentiate(
    loss: Loss, features: Array4, responses: Array3, points: Array4, gradients: Array4, curvatures: Array3
) -> None:
    """Each sample's gradient, and its second derivative in η. The samples are divided evenly among the points."""
    slopes = scratch(features.shape[3])
    if features.shape[3] == 1 and points.shape[3] == 1 and gradients.shape[3] == 1:
        # A constant, so that the loops over lanes compile away
        _differentiate(loss, features, responses, points, gradients, curvatures, slopes, 1)
    else:
        _differentiate(loss, features, responses, points, gradients, curvatures, slopes, len(slopes))
