"""How far an agent's average iterate falls short of the efficient estimate, and the step that makes that least.

The theory ignores this excess, since it vanishes as k grows. Here it is in squared standard errors for each
coordinate, and steps are in units where the agents' mean Hessian is the identity. Its parts:

    lag       1 / (2 α k)                           the latest samples are not yet in the average
    leak      α² · Profile.leak                     noise that the network does not average out
    uneven    Profile.unevenness                    samples count unequally, whatever the step
    restarts  α² · Profile.start_error / (k₀ k)     an epoch starts from an estimate of each agent's mean gradient
    feedback  FEEDBACK · spread                     gradients are noisier away from the solution
    bias      (nonlinearity · spread)² · samples    the iterates are spread over a gradient that is no straight line
"""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.engine.outline import MEAN
from dsgt_mpi.engine.pilot import Profile
from dsgt_mpi.engine.protocol import Protocol

SAFETY = 0.55
"""The share of the pilot's stable step that is used, since samples are more curved than their mean."""
MOST_SPREAD = 0.05
"""The iterates' squared distance from x*, in units of one sample's noise. Beyond it, that noise feeds itself."""
MOST_BEND = 0.1
"""How far the gradient may leave a straight line over the iterates' spread, as a share of its change."""
BIAS_SHARE = 0.6
"""The nonlinearity is measured along single directions, whose effects partly cancel. Calibrated by simulation."""
MOST_DOUBLINGS = 5
"""Of the warm-up, on a slow network. Beyond that the algorithm starts in any case, and the verdict judges it."""
FEEDBACK = 3
"""A sample's Hessian adds noise in proportion to the spread. Its kurtosis sets the factor, and a normal one has 3."""


class History(NamedTuple):
    """The epochs of a run so far."""

    starts: Indices
    lengths: Indices
    steps: Array
    """At some evenly spaced rounds of each, from its start to its end, as (epoch, round, lane)."""

    def mean(self, values: Array) -> Array:
        """Over all rounds, of values that are shaped like the steps."""
        return np.average(values.mean(axis=1), axis=0, weights=self.lengths)


class Excess:
    def __init__(self, protocol: Protocol, profile: Profile, dim: int, batch_size: int) -> None:
        self.profile, self.dim, self.samples = profile, dim, batch_size * protocol.weights.agents
        self.steps = np.geomspace(1e-9, SAFETY * profile.stable_step, 200)
        self.spread = _spread(protocol, self.steps) * dim / batch_size

    def best_step(self, iterations: int, curvature: Array, nonlinearity: Array) -> Array:
        """Each lane's longest step for the epoch that follows these iterations.

        It must be stable at the most curved agent, and keep the iterates where the loss is nearly quadratic.
        Within that, it makes the excess at the epoch's end least.
        """
        stable = self.steps[-1] / curvature
        quadratic = np.interp(np.minimum(MOST_SPREAD, (MOST_BEND / nonlinearity) ** 2), self.spread, self.steps)
        end = 2 * iterations
        lag = 1 / (2 * self.steps * end)
        apart = self.steps**2 * (self.profile.leak + self.profile.start_error / (iterations * end))
        excess = lag + apart + FEEDBACK * self.spread + self._bias(np.outer(nonlinearity, self.spread), end)
        return np.min([stable, quadratic, self.steps[excess.argmin(axis=1)]], axis=0)

    def _bias(self, departure: Array, iterations: int) -> Array:
        return BIAS_SHARE * departure**2 * iterations * self.samples / self.dim

    @np.errstate(divide="ignore")
    def first_round(self, warm_up: int) -> int:
        """The start is held for about 1/α rounds. Unless it rests on as many samples, it counts too much."""
        for doublings in range(MOST_DOUBLINGS):
            k = warm_up << doublings
            if k * self.best_step(k, np.ones(1), np.zeros(1))[0] >= 0.7:  # between two doublings, the nearer
                return k
        return warm_up << MOST_DOUBLINGS

    def of_run(self, history: History, nonlinearity: Array) -> Array:
        """For each lane."""
        steps, start, count = history.steps, history.starts[0], history.lengths.sum()
        spread = history.mean(np.interp(steps, self.steps, self.spread))
        held_first, held_last = np.fmin(1 / steps[0, 0], count), np.fmin(1 / steps[-1, -1], count)
        # The average gives the samples before its start the weight of 1/α samples, in place of their number.
        lag = held_last / 2 + (held_first - start) ** 2 / start
        restarts = self.profile.start_error * (steps[:, 0] ** 2 / history.starts[:, None]).sum(axis=0)
        leak = self.profile.leak * history.mean(steps**2) + self.profile.unevenness
        return (lag + restarts) / count + leak + FEEDBACK * spread + self._bias(nonlinearity * spread, start + count)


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
