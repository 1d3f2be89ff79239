"""What a regression family adds to its loss: the link, the outcomes it allows, and the name of exp(estimate)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from dsgt_mpi.problems import losses


class Family(NamedTuple):
    derivatives: Callable[[Any, Any], tuple[Any, Any]]
    link: Callable[[Any], Any]
    mean: Callable[[Any], Any]
    low: float = -np.inf
    high: float = np.inf
    ratio: str = ""


FAMILIES = {
    "gaussian": Family(losses.gaussian, np.positive, np.positive),
    "binomial": Family(losses.binomial, special.logit, special.expit, 0, 1, "odds ratio"),
    "poisson": Family(losses.poisson, np.log, np.exp, 0, np.inf, "rate ratio"),
}
