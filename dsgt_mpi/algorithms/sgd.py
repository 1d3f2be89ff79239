"""Decentralised stochastic gradient descent (Nedić and Ozdaglar).

    x_{k+1} = W x_k − α_k g_k

Each agent is pulled towards its own optimum, so where those differ it stays about α / gap from the others.
"""

from dsgt_mpi.algorithms.base import Algorithm, Neighbours, Variables
from dsgt_mpi.core.arrays import Array


class Sgd(Algorithm):
    linear = True

    def step(self, state: Variables, g: Array, alpha: float, neighbours: Neighbours) -> Variables:
        return {"x": neighbours.mix(state["x"]) - alpha * g}
