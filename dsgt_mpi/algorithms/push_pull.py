"""Push-pull (Pu, Shi, Xu and Nedić): gradient tracking for directed graphs.

    y_k     = C y_{k−1} + g_k − g_{k−1}
    x_{k+1} = R x_k − α_k y_k

R gives equal weights to an agent and those that it hears. C gives equal shares to an agent and those that it sends to.
"""

from dsgt_mpi.algorithms.tracking import Tracking


class PushPull(Tracking):
    """With these weights, `mix` is R and `share` is C."""

    equal_weights = True
