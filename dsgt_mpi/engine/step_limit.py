"""How long the automatic recipe's step may be, in units where the agents' mean Hessian is the identity."""

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.engine.delivery import Protocol
from dsgt_mpi.engine.outline import MEAN
from dsgt_mpi.pooling.anchored import Guidance

SAFETY = 0.55
"""The share of the pilot's stable step that is used, since samples are more curved than their mean."""
MOST_SPREAD = 0.05
"""The iterates' squared distance from x*, in units of one sample's noise. Beyond it, that noise feeds itself."""
MOST_BEND = 0.1
"""How far the gradient may leave a straight line over the iterates' spread, as a share of its change."""
LAG_WEIGHT = 4
"""A lag counts this many times a bias, since the estimate of the loss's nonlinearity errs on the high side."""


class StepLimit:
    def __init__(self, protocol: Protocol, stable_step: float, dim: int, batch_size: int) -> None:
        self.dim, self.samples = dim, batch_size * protocol.weights.agents
        self.steps = np.geomspace(1e-9, SAFETY * stable_step, 200)
        self.spread = _spread(protocol, self.steps) * dim / batch_size

    def longest(self, iterations: int, guidance: Guidance) -> Array:
        """Each lane's longest step for the epoch that follows these iterations.

        The step must be stable at the most curved agent, and keep the iterates where the loss is nearly quadratic.
        Within that, a shorter step makes their average lag, and a longer one spreads them, which biases it.
        """
        stable = self.steps[-1] / guidance.curvature
        most_spread = np.minimum(MOST_SPREAD, (MOST_BEND / guidance.nonlinearity) ** 2)
        quadratic = np.interp(most_spread, self.spread, self.steps)

        # Both are in squared standard errors, at the epoch's end.
        end = 2 * iterations
        lag = self.dim / (self.steps * end)
        bias = np.outer(guidance.nonlinearity, self.spread) ** 2 * end * self.samples
        balanced = self.steps[(LAG_WEIGHT * lag + bias).argmin(axis=1)]
        return np.min([stable, quadratic, balanced], axis=0)


def _spread(protocol: Protocol, steps: Array) -> Array:
    """The variance of an agent's iterate at each step, for unit curvature and noise.

    Each eigenvalue λ of the weights filters the noise. The formula is tracking's, and near that of the others.
    A link that works once in ``wait`` rounds mixes that many times more slowly.
    """
    weights = protocol.weights
    together = steps / (2 - steps) / weights.agents
    if weights.agents == 1 or MEAN in protocol.outline.kinds:
        return together
    modes = 1 - (1 - np.abs(weights.eigenvalues[:, None])) / protocol.faults.wait
    apart = 2 * steps**2 / ((1 - modes**2 + steps) * np.maximum((1 + modes) ** 2 - 2 * steps, 1))
    return together + apart.mean(axis=0) * (1 - 1 / weights.agents)
