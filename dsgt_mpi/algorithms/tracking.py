"""Distributed stochastic gradient tracking: Algorithm 1 of Zhao and Liu.

    y_k     = W y_{k−1} + g_k − g_{k−1},  from y_0 = g_0
    x_{k+1} = W x_k − α_k y_k

The trackers y always add up to the agents' gradients, so each agent follows the gradient of the joint problem.
"""

from dsgt_mpi.algorithms.base import Algorithm, Neighbours, Variables
from dsgt_mpi.core.arrays import Array


class Tracking(Algorithm):
    linear = True

    def start(self, x: Array, g: Array, alpha: float) -> Variables:
        return {"x": x, "y": 0 * g, "g_old": g}

    def step(self, state: Variables, g: Array, alpha: float, neighbours: Neighbours) -> Variables:
        y = neighbours.share(state["y"]) + g - state["g_old"]
        x = neighbours.mix(state["x"]) - alpha * y
        return {"x": x, "y": y, "g_old": g}
