"""The algorithms in plain NumPy, from their formulas, and a small ridge problem for them to run on."""

import numpy as np

import dsgt_mpi


class Ridge:
    """Stored samples, whose agents have different optima. Arrays are (sample, agent, …)."""

    def __init__(self, agents, samples, dim=2, seed=0):
        rng = np.random.default_rng(seed)
        self.agents, self.dim = agents, dim
        self.w = rng.uniform(0, 2, (samples, agents, dim))
        self.v = (self.w * rng.uniform(-3, 3, (agents, dim))).sum(axis=2) + rng.normal(size=(samples, agents))

    def gradient(self, x, k):
        return self.w[k] * ((self.w[k] * x).sum(axis=-1) - self.v[k])[..., None] + x

    def hessian(self, k):
        return self.w[k, ..., :, None] * self.w[k, ..., None, :] + np.eye(self.dim)

    def problem(self):
        return dsgt_mpi.Problem(
            self.dim,
            stream=lambda agent: zip(self.w[:, agent], self.v[:, agent], strict=True),
            gradient=lambda x, w, v: w * ((w * x).sum(axis=1) - v)[:, None] + x,
            hessian=lambda x, w, v: w[:, :, None] * w[:, None] + np.eye(self.dim),
        )


def metropolis(hears):
    """``hears[i, j]`` says that j sends to i."""
    degree = hears.sum(axis=1)
    weights = hears / (1 + np.maximum.outer(degree, degree))
    return weights + np.diag(1 - weights.sum(axis=1))


def pull_and_push(hears):
    linked = hears + np.eye(len(hears))
    return linked / linked.sum(axis=1, keepdims=True), linked / linked.sum(axis=0)


def tracking(gradient, x, steps, pull, push, g=None, y=None):
    """``pull(k)`` and ``push(k)`` are the weights of round k. Yields x_1, x_2, …"""
    g = gradient(x, 0) if g is None else g
    y = g if y is None else y
    for k, alpha in enumerate(steps):
        x = pull(k) @ x - alpha * y
        g, old = gradient(x, k + 1), g
        y = push(k + 1) @ y + g - old
        yield x


def sgd(gradient, x, steps, weights):
    for k, alpha in enumerate(steps):
        x = weights @ x - alpha * gradient(x, k)
        yield x


def exact_diffusion(gradient, x, steps, weights):
    old = x
    for k, alpha in enumerate(steps):
        psi = x - alpha * gradient(x, k)
        x, old = (np.eye(len(x)) + weights) / 2 @ (psi + x - old), psi
        yield x


def central(gradient, x, steps):
    for k, alpha in enumerate(steps):
        x = x - alpha * gradient(x, k).mean(axis=0)
        yield x
