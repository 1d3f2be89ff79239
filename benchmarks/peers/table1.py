"""The paper's recipe on its ridge problem, for 20 agents and many runs, in NumPy or in JAX.

It makes the savings that dsgt-mpi makes. Runs lie on the last axis, in blocks that threads share. S and H are added up
by each agent, and only their lower halves. In JAX the features come from SFC64 streams in vectors. It also does less:
it pools S and H by one mean, and gives regions for the first agent only.

python -m benchmarks.peers.table1 numpy|jax WEIGHTS.npy RUNS K1,K2,…
"""

import json
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

BETA = np.array([1.0, 50.0, 100.0])
LOWER = [(i, j) for i in range(3) for j in range(i + 1)]
ROWS, COLUMNS = np.transpose(LOWER)
DECAY = 0.505
BLOCKS = {"numpy": 250, "jax": 64}
"""Runs in a block. NumPy's calls cost more, so it needs larger ones."""
NUMBERS_IN_A_CHUNK = 400_000


def gradient(x, w, noise):
    """Arrays are (agent, d, run), so that mixing is one matrix product."""
    residual = sum(w[:, j] * (x[:, j] - BETA[j]) for j in range(3)) - noise
    return 2 * (w * residual[:, None] + x)


def track(weights, x, y, old, step, w, noise):
    """One round of Algorithm 1."""

    def mix(values):
        return (weights @ values.reshape(len(weights), -1)).reshape(values.shape)

    x = mix(x) - step * y
    g = gradient(x, w, noise)
    return x, mix(y) + (g - old), g


def numpy_chunk(weights, state, rng, steps, noise):
    """Returns the new state and source of random numbers, and the first agent's iterates."""
    x, y, g, scatter, hessian = state
    w = rng.random((len(steps), *x.shape))
    w *= 2
    path, changes = np.empty((len(steps), *x.shape[1:])), np.empty_like(w)
    for t, step in enumerate(steps):
        path[t], old = x[0], g
        x, y, g = track(weights, x, y, old, step, w[t], noise[t])
        np.subtract(g, old, out=changes[t])
    for n, (i, j) in enumerate(LOWER):
        scatter[:, n] += np.einsum("tar,tar->ar", changes[:, :, i], changes[:, :, j])
        hessian[:, n] += np.einsum("tar,tar->ar", w[:, :, i], w[:, :, j])
    return (x, y, g, scatter, hessian), rng, path


def jax_chunk():
    """The same as a scan, in which SFC64 streams are stepped side by side. Each call runs on its caller's thread."""
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512 "
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"  # a single run's loop as one kernel
    )
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def products(values):
        return jax.numpy.stack([values[:, i] * values[:, j] for i, j in LOWER], axis=1)

    @partial(jax.jit, donate_argnums=(1, 2))
    def chunk(weights, state, streams, steps, noise):
        def one_round(carried, given):
            ((x, y, old, scatter, hessian), (a, b, c, counter)), (step, error) = carried, given
            word = a + b + counter
            streams = b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + word, counter + 1
            w = (word >> 11).astype(np.int64) * 2.0**-52
            new_x, y, g = track(weights, x, y, old, step, w, error)
            return ((new_x, y, g, scatter + products(g - old), hessian + products(w)), streams), x[0]

        (state, streams), path = jax.lax.scan(one_round, (state, streams), (steps, noise))
        return state, streams, path

    return chunk


def edges(horizon):
    batches = math.ceil(1.5 * horizon ** ((1 - DECAY) / 2))
    return [round(horizon * (j / (batches + 1)) ** (1 / (1 - DECAY))) for j in range(1, batches + 2)]


def symmetric(lower):
    """From (6, run) to (run, 3, 3)."""
    full = np.empty((lower.shape[1], 3, 3))
    full[:, ROWS, COLUMNS] = full[:, COLUMNS, ROWS] = lower.T
    return full


def report(state, path, horizon):
    """The first agent's estimate, and its plug-in and batch-means Σ."""
    scatter, hessian = (symmetric(np.asarray(total).sum(0)) / horizon for total in state[3:])
    bread = np.linalg.inv(2 * hessian + 2 * len(state[0]) * np.eye(3))
    lengths = np.diff(edges(horizon))
    sums = np.add.reduceat(path[:horizon], edges(horizon)[:-1]).T
    deviations = sums / lengths - sums.sum(-1, keepdims=True) / lengths.sum()
    return {
        "estimate": path[:horizon].mean(0).T,
        "plugin": bread @ scatter @ bread / 2,
        "batch-means": (deviations * lengths) @ deviations.mT / len(lengths),
    }


def run_block(chunk, weights, runs, horizons, seed):
    """The report at the last horizon. A chunk's length divides every horizon, so that JAX compiles once."""
    rng, agents, common = np.random.Generator(np.random.SFC64(seed)), len(weights), math.gcd(*horizons)
    longest = min(NUMBERS_IN_A_CHUNK // (3 * agents * runs), 1000)
    length = max(n for n in range(1, longest + 1) if common % n == 0)

    x, path, noise = np.zeros((agents, 3, runs)), np.empty((horizons[-1], 3, runs)), np.empty((length, agents, runs))
    source = rng if chunk is numpy_chunk else (*rng.bit_generator.random_raw((3, *x.shape)), np.uint64(1))
    g = gradient(x, 2 * rng.random(x.shape), rng.standard_normal(noise.shape[1:]))
    state = x, g.copy(), g, np.zeros((agents, 6, runs)), np.zeros((agents, 6, runs))
    for done in range(0, horizons[-1], length):
        steps = 0.1 / np.arange(done + 1, done + length + 1) ** DECAY
        state, source, path[done : done + length] = chunk(weights, state, source, steps, rng.standard_normal(out=noise))
        if done + length in horizons:
            found = report(state, path, done + length)
    return found


def study(engine, weights, runs, horizons):
    chunk, blocks = jax_chunk() if engine == "jax" else numpy_chunk, math.ceil(runs / BLOCKS[engine])
    width = math.ceil(runs / blocks)
    if runs == 1:  # a single run is timed without its compiling
        run_block(chunk, weights, width, [2000], 0)
    start = time.perf_counter()
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = list(pool.map(partial(run_block, chunk, weights, width, horizons), range(blocks)))
    joined = {name: np.concatenate([each[name] for each in reports])[:runs].tolist() for name in reports[0]}
    return joined | {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    name, path, runs, horizons = sys.argv[1:]
    print(json.dumps(study(name, np.load(path), int(runs), [int(k) for k in horizons.split(",")])))
