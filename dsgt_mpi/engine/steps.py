"""The step of the automatic recipe, in units where the agents' mean Hessian is the identity."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.engine.plan import Plan

SIZE, DECAY = 1.5, 0.505


def schedule(iteration: Indices | int) -> Array:
    """The step wherever nothing limits it."""
    return SIZE / np.power(iteration, DECAY)


def longest(plan: Plan, iterations: int, curvature: Array, bend: Array) -> Array:
    """Each lane's longest step for the next epoch. ``curvature`` is the largest at any agent.

    The step must be stable on this graph, and keep the iterates where the loss is nearly quadratic. Within that,
    a shorter step makes their average lag, and a longer one spreads them over the loss's bend, which biases it.
    """
    steps = np.geomspace(1e-9, plan.weights.stable_step / 2, 200)
    modes = np.append(plan.weights.eigenvalues.real, 1.0)[:, None]
    shares = np.append(np.full(len(modes) - 1, (plan.agents - 1) / max(len(modes) - 1, 1)), 1) / plan.agents
    # Each mode of the weights filters the gradient's noise. This is the iterates' squared distance from x*.
    spread = shares @ (2 * steps**2 / ((1 - modes**2 + steps) * ((1 + modes) ** 2 - 2 * steps)))
    spread *= plan.dim / plan.batch_size
    safe = np.interp(np.minimum(0.05, (0.1 / bend) ** 2), spread, steps)
    lag = plan.dim / (steps * 2 * iterations)
    bias = np.outer(bend, spread) ** 2 * (2 * iterations * plan.batch_size * plan.agents)
    return np.min([steps[-1] / curvature, safe, steps[(4 * lag + bias).argmin(axis=1)]], axis=0)
