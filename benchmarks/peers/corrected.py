"""The default recipe in JAX, on the built-in logistic problem.

As in dsgt-mpi, Newton's method fits the first samples. Then preconditioned tracking runs in epochs that double, and
each renews the anchor and the preconditioner. Every sample also adds to its agent's G, H, S and fourth powers at the
anchor, by matrix products over a chunk. Threads share the runs, and NumPy's SFC64 draws the samples,
since it is faster than JAX's generator. It does less in that it has no verdict and no test for dependence.

python -m benchmarks.peers.corrected PROBLEM.npz RUNS ITERATIONS
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # each call runs on its caller's thread
CHUNK, NEWTON_STEPS = 200, 5


def samples(problem, normal, uniform):
    """Features (agent, sample, d) and responses (agent, sample)."""
    w = problem["location"][:, None] + problem["scale"][:, None] * normal
    return w, uniform * (1 + jnp.exp(-(w * problem["coefficients"][:, None]).sum(-1))) < 1


@partial(jax.jit, donate_argnums=1)
def add_to_sums(problem, sums, anchor, normal, uniform):
    (gradient, hessian, scatter, fourth), (w, v) = sums, samples(problem, normal, uniform)
    p = jax.nn.sigmoid((w * anchor).sum(-1))
    g, rooted = w * (p - v)[..., None], w * jnp.sqrt(p * (1 - p))[..., None]
    return (gradient + g.sum(1), hessian + rooted.mT @ rooted, scatter + g.mT @ g, fourth + (g**4).sum(1)), w, v


@partial(jax.jit, donate_argnums=1)
def track(weights, tracker, preconditioner, steps, w, v):
    def one_round(now, given):
        (x, y, old, total), (step, w, v) = now, given
        x = weights @ x - step * y
        g = w @ preconditioner * (jax.nn.sigmoid((w * x).sum(-1)) - v)[:, None]
        return (x, weights @ y + g - old, g, total + x), None

    return jax.lax.scan(one_round, tracker, (steps, w.swapaxes(0, 1), v.T))[0]


def newton(w, v):
    w, v, x = w.reshape(-1, w.shape[-1]), v.ravel(), np.zeros(w.shape[-1])
    for _ in range(NEWTON_STEPS):
        p = expit(w @ x)
        rooted = w * np.sqrt(p * (1 - p))[:, None]
        x -= np.linalg.solve(rooted.T @ rooted, (p - v) @ w)
    return x


def one_run(problem, iterations, seed):
    """The corrected estimate, its Σ, and the first agent's average."""
    rng, (agents, dim) = np.random.Generator(np.random.SFC64(seed)), problem["location"].shape
    normal, uniform = np.empty((agents, CHUNK, dim)), np.empty((agents, CHUNK))
    sums = tuple(jnp.zeros((agents, *[dim] * axes)) for axes in (1, 2, 2, 1))
    epoch_end, tracker, preconditioner = CHUNK, None, None
    for done in range(CHUNK, iterations + 1, CHUNK):
        rng.standard_normal(out=normal)
        rng.random(out=uniform)
        if done == CHUNK:
            anchor = newton(*map(np.asarray, jax.jit(samples)(problem, normal, uniform)))
        sums, w, v = add_to_sums(problem, sums, anchor, normal, uniform)
        if tracker:
            steps = 0.5 / dim * (CHUNK / np.arange(done - CHUNK, done)) ** 0.505
            tracker = track(problem["weights"], tracker, preconditioner, steps, w, v)
        if done in (epoch_end, iterations):
            gradient, hessian = np.array(sums[0]), np.asarray(sums[1])
            bread = np.linalg.inv(hessian.sum(0))
            move = -bread @ gradient.sum(0)
            anchor, gradient = anchor + move, gradient + hessian @ move
            sums, preconditioner, epoch_end = (jnp.array(gradient), *sums[1:]), bread * agents * done, 2 * done
            x = tracker[0] if tracker else jnp.array(np.tile(anchor, (agents, 1)))
            total = tracker[3] if tracker else jnp.zeros_like(x)
            tracker = x, jnp.zeros_like(x), jnp.array(gradient / done @ preconditioner), total
    scatter = np.asarray(sums[2]).sum(0) - gradient.T @ gradient / iterations
    return anchor, bread @ scatter @ bread * iterations, np.asarray(tracker[3])[0] / (iterations - CHUNK)


def study(problem, runs, iterations):
    one_run(problem, 3 * CHUNK, 0)  # compiles
    start = time.perf_counter()
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        estimates, covariances, averages = zip(
            *pool.map(partial(one_run, problem, iterations), range(runs)), strict=True
        )
    seconds = time.perf_counter() - start
    found = {"estimate": estimates, "average": averages, "covariance": np.mean(covariances, axis=0)}
    return {name: np.array(values).tolist() for name, values in found.items()} | {"seconds": seconds}


if __name__ == "__main__":
    arrays = {name: jnp.array(values) for name, values in np.load(sys.argv[1]).items()}
    print(json.dumps(study(arrays, int(sys.argv[2]), int(sys.argv[3]))))
