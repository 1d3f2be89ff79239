"""Losses, each as its first two derivatives in the linear predictor η.

Every function runs on NumPy arrays as it stands, and on scalars inside the compiled kernels.
"""

from typing import Any

import numpy as np
from numpy import exp  # by this name, the kernels put their own in its place

HUBER_BEND = 1.345
"""Huber's choice, which is 95% efficient for normal errors."""


def gaussian(eta: Any, y: Any) -> tuple[Any, Any]:
    """½ (η − y)²"""
    return eta - y, 1.0


def binomial(eta: Any, y: Any) -> tuple[Any, Any]:
    """log(1 + exp η) − y η"""
    odds = exp(np.minimum(eta, 700.0))
    failure = 1 / (1 + odds)
    success = odds * failure
    return (1 - y) * success - y * failure, success * failure


def poisson(eta: Any, y: Any) -> tuple[Any, Any]:
    """exp η − y η"""
    rate = exp(eta)
    return rate - y, rate


def huber(eta: Any, y: Any) -> tuple[Any, Any]:
    """½ (η − y)² near zero, and linear beyond the bend."""
    return np.minimum(np.maximum(eta - y, -HUBER_BEND), HUBER_BEND), 1.0 * (np.abs(eta - y) < HUBER_BEND)


def quantile(eta: Any, y: Any, tau: float) -> tuple[Any, Any]:
    """(y − η)(τ − 1{y < η}). Its slope is a step, so no single sample has any curvature."""
    return 1.0 * (y < eta) - tau, 0.0
