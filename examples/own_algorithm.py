"""Gradient tracking with momentum: dsgt coverage --algorithm examples/own_algorithm.py:Momentum"""

import dsgt_mpi


class Momentum(dsgt_mpi.Algorithm):
    """The tracker y follows a moving average of each agent's gradients, in place of the gradients themselves."""

    def __init__(self, beta=0.7):
        self.beta = beta

    def start(self, x, g, alpha):
        return {"x": x, "y": 0 * g, "momentum": g}

    def step(self, state, g, alpha, neighbours):
        momentum = self.beta * state["momentum"] + (1 - self.beta) * g
        y = neighbours.share(state["y"]) + momentum - state["momentum"]
        x = neighbours.mix(state["x"]) - alpha * y
        return {"x": x, "y": y, "momentum": momentum}
