"""Stochastic gradient descent on a server: the baseline, with the same samples and no graph.

x_{k+1} = x_k − α_k · the mean of all agents' g_k
"""

from dsgt_mpi.algorithms.base import Algorithm, Neighbours, Variables
from dsgt_mpi.core.arrays import Array


class Central(Algorithm):
    linear = True

    def step(self, state: Variables, g: Array, alpha: float, neighbours: Neighbours) -> Variables:
        return {"x": state["x"] - alpha * neighbours.mean(g)}
