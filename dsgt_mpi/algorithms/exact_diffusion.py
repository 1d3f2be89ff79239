"""Exact diffusion (Yuan, Ying, Zhao and Sayed): adapt, correct, then combine.

    ψ_{k+1} = x_k − α_k g_k,  from ψ_0 = x_0
    x_{k+1} = ½ (I + W) (ψ_{k+1} + x_k − ψ_k)

The correction x − ψ cancels the pull of an agent's own optimum, with one message in place of tracking's two.
"""

from dsgt_mpi.algorithms.base import Algorithm, Neighbours, Variables
from dsgt_mpi.core.arrays import Array


class ExactDiffusion(Algorithm):
    linear = True
    two_way = True

    def start(self, x: Array, g: Array, alpha: float) -> Variables:
        return {"x": x, "psi": x - alpha * g}

    def step(self, state: Variables, g: Array, alpha: float, neighbours: Neighbours) -> Variables:
        psi = state["x"] - alpha * g
        corrected = psi + state["x"] - state["psi"]
        return {"x": (corrected + neighbours.mix(corrected)) / 2, "psi": psi}
