"""Waiting times whose mean is exp(wᵀx). Each agent sees its own range of w."""

import numpy as np

import dsgt_mpi

SOLUTION = np.array([1.0, -0.5, 0.25])


def sample(rng, agent, size):
    w = rng.normal(agent % 5 / 4, 1, (size, 3))
    return w, rng.exponential(np.exp(w @ SOLUTION))


def gradient(x, w, wait):
    return w * (1 - wait * np.exp(-(w * x).sum(axis=1)))[:, None]


problem = dsgt_mpi.Problem(3, sample=sample, gradient=gradient, solution=SOLUTION)
