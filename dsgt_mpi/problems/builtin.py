"""The built-in problems: the paper's ridge regression, and four regressions whose agents differ."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.problems.base import MAX_DIM
from dsgt_mpi.problems.derivatives import BINOMIAL, GAUSSIAN, HUBER, POISSON, QUANTILE, Loss
from dsgt_mpi.problems.population import Population
from dsgt_mpi.problems.regression import Regression

KINDS = 20
"""Agents are of at most this many kinds."""
MAX_HETEROGENEITY = {GAUSSIAN: 1000, BINOMIAL: 20, POISSON: 5, HUBER: 20, QUANTILE: 20}
"""Beyond these, the truth needs too fine a quadrature, or Poisson rates grow too large to draw from."""


def _units(dim: int, scale: float, spread: float) -> Array:
    """Feature j is multiplied by its unit. They run from scale / spread to scale · spread."""
    options.whole("dim", dim, 1, MAX_DIM)
    spread = options.between("spread", spread, 1e-20, 1e20)
    return options.between("scale", scale, 1e-20, 1e20) * np.geomspace(1 / spread, spread, dim)


def _check_shared(family: int, memory: float, heterogeneity: float, solution: str) -> None:
    options.between("memory", memory, -1, 1)
    most = MAX_HETEROGENEITY[family]
    require(0 <= heterogeneity <= most, f"heterogeneity must be a number from 0 to {most}, not {heterogeneity}")
    options.one_of("solution", solution, ["free", "fixed"])


def ridge(
    name: str,
    *,
    dim: int = 3,
    high: float = 20.0,
    gamma: float = 1.0,
    scale: float = 1.0,
    spread: float = 1.0,
    memory: float = 0.0,
    heterogeneity: float = 0.0,
    solution: str = "fixed",
) -> Regression:
    """Equation (54): (wᵀx − v)² + γ‖x‖², with w uniform on [0, high]. Agents can differ in their coefficients."""
    _check_shared(GAUSSIAN, memory, heterogeneity, solution)
    require(0 <= gamma < 1e20, f"gamma must be a number from 0 to 1e20, not {gamma}")
    units, kinds = _units(dim, scale, spread), KINDS if heterogeneity else 1
    width = np.tile(options.between("high", high, 1e-20, 1e20) * units, (kinds, 1))
    usual = np.maximum(np.linspace(0, 100, dim), 1)
    coefficients = usual + heterogeneity * np.random.default_rng(GAUSSIAN).uniform(-1, 1, (kinds, dim))
    population = Population(True, memory, np.zeros_like(width), width, coefficients / units, np.ones(kinds))
    centre = usual / units if solution == "fixed" else None
    return Regression(name, Loss(GAUSSIAN, 2.0, 2 * gamma), population, centre)


def _with_normal_features(
    loss: Loss,
    size: float,
    name: str,
    *,
    dim: int = 3,
    scale: float = 1.0,
    spread: float = 1.0,
    memory: float = 0.0,
    heterogeneity: float = 1.0,
    solution: str = "free",
) -> Regression:
    """Each kind of agent has its own means, spreads, noise and coefficients, whose usual length is ``size``.

    Beyond a heterogeneity of 1 only the coefficients move further apart, so that the problem stays well conditioned.
    """
    _check_shared(loss.family, memory, heterogeneity, solution)
    units, rng, unlike = _units(dim, scale, spread), np.random.default_rng(loss.family), min(heterogeneity, 1)
    location = 0.3 + unlike * rng.uniform(-0.8, 0.8, (KINDS, dim))
    width = np.exp(unlike * rng.uniform(-0.4, 0.4, (KINDS, dim)))
    signs = (-1) ** np.arange(dim)
    coefficients = size * (signs + heterogeneity * rng.uniform(-0.8, 0.8, (KINDS, dim))) / np.sqrt(dim)
    noise = np.exp(unlike * rng.uniform(-0.7, 0.7, KINDS))
    population = Population(False, memory, location * units, width * units, coefficients / units, noise)
    centre = size * signs / np.sqrt(dim) / units if solution == "fixed" else None
    return Regression(name, loss, population, centre)


def quantile(
    name: str,
    *,
    tau: float = 0.5,
    dim: int = 3,
    scale: float = 1.0,
    spread: float = 1.0,
    memory: float = 0.0,
    heterogeneity: float = 1.0,
    solution: str = "free",
) -> Regression:
    """Quantile regression at level τ. An agent's errors are normal, and shifted so that their τ-quantile is 0."""
    loss = Loss(QUANTILE, 1.0, 0.0, options.between("tau", tau, 0, 1))
    return _with_normal_features(
        loss,
        1.0,
        name,
        dim=dim,
        scale=scale,
        spread=spread,
        memory=memory,
        heterogeneity=heterogeneity,
        solution=solution,
    )


BUILT_IN: dict[str, Callable[..., Regression]] = {
    "ridge": ridge,
    "logistic": partial(_with_normal_features, Loss(BINOMIAL, 1.0, 0.0), 1.0),
    "poisson": partial(_with_normal_features, Loss(POISSON, 1.0, 0.0), 0.5),
    "huber": partial(_with_normal_features, Loss(HUBER, 1.0, 0.0), 1.0),
    "quantile": quantile,
}
