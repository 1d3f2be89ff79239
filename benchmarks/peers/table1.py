"""The paper's recipe on its ridge problem, vectorised over agents and runs, in NumPy or in JAX.

python -m benchmarks.peers.table1 numpy|jax WEIGHTS.npy RUNS K1,K2,…
"""

import json
import math
import sys
import time
from itertools import pairwise

import numpy as np

BETA = np.array([1.0, 50.0, 100.0])


def gradient(w, noise, x):
    return 2 * w * ((w * (x - BETA)).sum(-1) - noise)[..., None] + 2 * x


def step(xp, weights, state, k, w, noise):
    """Arrays are (agent, run, …), so that mixing is one matrix product."""
    x, y, old, s, h, total = state
    n = len(weights)

    def mix(values):
        return (weights @ values.reshape(n, -1)).reshape(values.shape)

    new_x = mix(x) - 0.1 / k**0.505 * y
    g = gradient(w, noise, new_x)
    cross = g[..., :, None] * (g - old)[..., None, :]
    s = (k - 1) / k * mix(s) + n / k * cross  # made symmetric at the report
    h = (k - 1) / k * mix(h) + 2 * n / k * (w[..., :, None] * w[..., None, :] + xp.eye(3))
    return new_x, mix(y) + g - old, g, s, h, total + x


def numpy_engine(weights, runs):
    rng, shape = np.random.Generator(np.random.SFC64(0)), (len(weights), runs)

    def draw(_):
        return 2 * rng.random((*shape, 3)), rng.standard_normal(shape)

    def advance(state, first, stop):
        for k in range(first + 1, stop + 1):
            state = step(np, weights, state, k, *draw(k))
        return state

    return draw, advance


def jax_engine(weights, runs):
    import jax

    jax.config.update("jax_enable_x64", True)
    key, shape = jax.random.key(0), (len(weights), runs)

    def draw(k):
        first, second = jax.random.split(jax.random.fold_in(key, k))
        return 2 * jax.random.uniform(first, (*shape, 3)), jax.random.normal(second, shape)

    @jax.jit
    def advance(state, first, stop):  # a loop with traced ends compiles once for all batch lengths
        return jax.lax.fori_loop(first + 1, stop + 1, lambda k, now: step(jax.numpy, weights, now, k, *draw(k)), state)

    return draw, advance


def edges(horizon):
    batches = math.ceil(1.5 * horizon**0.2475)
    return [round(horizon * (j / (batches + 1)) ** (1 / 0.495)) for j in range(1, batches + 2)]


def study(engine, weights, runs, horizons):
    """The first agent's estimates, and its plug-in and batch-means Σ, at the last horizon."""
    draw, advance = engine(weights, runs)
    zeros = np.zeros((len(weights), runs, 3))
    g = np.asarray(gradient(*draw(0), zeros))
    state, totals, report = (zeros, g, g, *[np.zeros((*zeros.shape, 3))] * 2, zeros), {}, {}
    advance(state, 0, 1)[0].sum().item()
    start = time.perf_counter()
    for first, stop in pairwise([0, *sorted({edge for horizon in horizons for edge in edges(horizon)})]):
        state = advance(state, first, stop)
        totals[stop] = np.asarray(state[5][0])
        if stop in horizons:
            bread, lengths = np.linalg.inv(state[4][0]), np.diff(edges(stop))
            sums = np.diff(np.stack([totals[edge] for edge in edges(stop)], axis=-1))
            deviations = sums / lengths - sums.sum(-1, keepdims=True) / lengths.sum()
            report = {
                "estimate": totals[stop] / stop,
                "plugin": bread @ np.asarray(state[3][0] + state[3][0].mT) / 2 @ bread,
                "batch-means": (deviations * lengths) @ deviations.mT / len(lengths),
            }
    return {name: values.tolist() for name, values in report.items()} | {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    name, path, runs, horizons = sys.argv[1:]
    engine = {"numpy": numpy_engine, "jax": jax_engine}[name]
    print(json.dumps(study(engine, np.load(path), int(runs), [int(k) for k in horizons.split(",")])))
