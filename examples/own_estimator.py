"""A multiplier block bootstrap: dsgt coverage --methods plugin,examples/own_estimator.py:Bootstrap"""

import numpy as np

import dsgt_mpi


class Bootstrap(dsgt_mpi.Estimator):
    """Each draw weighs every block of iterates by a normal number. The draws' spread stands for the average's."""

    def __init__(self, draws=50, block=256):
        self.draws, self.block = draws, block

    def weights(self, block):
        return np.random.default_rng(block).normal(size=self.draws)

    def start(self, x):
        agents, dim, lanes = x.shape
        return {"sums": np.zeros((agents, self.draws, dim, lanes))}

    def update(self, state, iterates):
        blocks = (iterates.first + np.arange(len(iterates.path))) // self.block
        for block in np.unique(blocks):
            total = iterates.path[blocks == block].sum(axis=0)
            state["sums"] += self.weights(block)[:, None, None] * total[:, None]

    def covariance(self, state, average, count):
        lengths = np.bincount(np.arange(count) // self.block)
        weight = sum(length * self.weights(block) for block, length in enumerate(lengths))
        errors = (state["sums"] - weight[:, None, None] * average[:, None]) / count
        return np.einsum("abil,abjl->aijl", errors, errors) / self.draws

    def freedom(self, count):
        return 1 / (self.block / count + 1 / self.draws)
