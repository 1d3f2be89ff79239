"""The step of the automatic recipe, in units where the agents' mean Hessian is the identity."""

import numpy as np

from dsgt_mpi.arrays import Array
from dsgt_mpi.network.weights import Weights

SIZE, DECAY = 1.5, 0.505


def schedule(iteration: Array | int) -> Array:
    """The step wherever nothing limits it."""
    return SIZE / np.power(iteration, DECAY)


def longest(weights: Weights, curvature: Array, bend: Array, noise: float) -> Array:
    """The longest step that is stable on this graph and keeps the iterates where the loss is nearly quadratic.

    ``curvature`` is the largest at any agent, ``noise`` the gradient's variance summed over directions, and
    ``bend`` the gradient's departure from a straight line at unit distance.
    """
    steps = np.geomspace(1e-7, weights.stable_step / 2, 80)
    modes = np.append(weights.eigenvalues.real, 1.0)[:, None]
    shares = np.append(np.full(len(modes) - 1, (weights.agents - 1) / max(len(modes) - 1, 1)), 1) / weights.agents
    # A mode of the weights turns noise of variance 1 into iterates of this variance.
    variance = shares @ (2 * steps**2 / ((1 - modes**2 + steps) * ((1 + modes) ** 2 - 2 * steps)))
    allowed = np.minimum(0.05, (0.05 / bend) ** 2) / noise
    return np.minimum(np.interp(allowed, variance, steps), steps[-1] / curvature)
