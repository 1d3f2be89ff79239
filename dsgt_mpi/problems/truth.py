"""x* and Σ of the built-in problems, from their distributions and without a sample."""

from collections.abc import Callable

import numpy as np

from dsgt_mpi.core import newton
from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.problems import normal_moments, uniform_moments
from dsgt_mpi.problems.base import Truth
from dsgt_mpi.problems.derivatives import BINOMIAL, POISSON, Loss
from dsgt_mpi.problems.population import Agent, Population

Moments = tuple[Array, Array, Array]
"""An expected gradient and Hessian, and the gradient's covariance."""


def solve(loss: Loss, kinds: Population, counts: Indices) -> Truth:
    """Minimise the expected loss, with ``counts`` agents of each kind."""
    moments = uniform_moments.moments if kinds.uniform else normal_moments.moments

    def totals(x: Array, memory: float = 0.0) -> Moments:
        return _total(kinds, counts, lambda agent: moments(loss, x, agent, memory))

    solution = _root(totals, kinds.coefficients.mean(axis=0))
    _, hessian, covariance = totals(solution, kinds.memory)
    return Truth(solution, sandwich(invert(hessian)[0], covariance))


def centred(loss: Loss, kinds: Population, counts: Indices, centre: Array) -> Population:
    """Shift all coefficients together, until x* is what it would be if every agent had the coefficients ``centre``."""

    def at_centre(shift: Array, agent: Agent) -> Moments:
        """The expected gradient at the centre, with its sign turned so that it grows with the shift."""
        coefficients = agent.coefficients + shift
        if loss.family in (BINOMIAL, POISSON):  # here x and the coefficients can change places
            return normal_moments.moments(loss, coefficients, agent._replace(coefficients=centre), 0.0)
        gradient, *rest = normal_moments.moments(loss, centre, agent._replace(coefficients=coefficients), 0.0)
        return -gradient, rest[0], rest[1]

    # Agents with uniform features differ only in their coefficients, and x* is linear in the mean of these.
    shift = centre - np.average(kinds.coefficients[: len(counts)], axis=0, weights=counts)
    if not kinds.uniform:
        shift = _root(lambda trial: _total(kinds, counts, lambda agent: at_centre(trial, agent)), shift)
    return kinds._replace(coefficients=kinds.coefficients + shift)


def _total(kinds: Population, counts: Indices, moments_of: Callable[[Agent], Moments]) -> Moments:
    dim = kinds.location.shape[1]
    totals = np.zeros(dim), np.zeros((dim, dim)), np.zeros((dim, dim))
    for kind, count in enumerate(counts):
        for total, moment in zip(totals, moments_of(kinds.agent(kind)), strict=True):
            total += count * moment
    return totals


def _root(totals: Callable[[Array], Moments], start: Array) -> Array:
    """Newton's method, until the error is 10⁻⁹ of the standard error of one sample for each agent."""

    def evaluate(points: Array) -> newton.Totals:
        return newton.Totals(*(total[None] for total in totals(points[0])))

    found = newton.solve(evaluate, start[None], tolerance=1e-9, max_passes=100)
    require(found.converged, "this problem's solution cannot be computed accurately; choose milder parameters")
    return found.point[0]
