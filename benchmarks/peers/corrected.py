"""The default recipe's sums in JAX, on the built-in logistic problem.

Preconditioned tracking runs in a scan, and each chunk's G, H and S are matrix products. JAX is given its first
point and preconditioner, so it does no warm-up.

python -m benchmarks.peers.corrected PROBLEM.npz RUNS ITERATIONS
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
CHUNK = 50


def study(problem, runs, iterations):
    weights, anchor = problem["weights"], problem["anchor"]
    location, scale, coefficients = (problem[name][:, None, None] for name in ("location", "scale", "coefficients"))
    agents, dim = len(weights), len(anchor)

    def mix(values):
        return (weights @ values.reshape(agents, -1)).reshape(values.shape)

    @jax.jit
    def advance(state, key, preconditioner):
        tracker, gradient, hessian, scatter = state
        first, second = jax.random.split(key)
        w = location + scale * jax.random.normal(first, (agents, runs, CHUNK, dim))
        v = jax.random.uniform(second, w.shape[:3]) < jax.nn.sigmoid((w * coefficients).sum(-1))

        def step(tracker, sample):
            (x, y, old), (w, v) = tracker, sample
            x = mix(x) - 0.01 * jnp.einsum("rij,arj->ari", preconditioner, y)
            g = w * (jax.nn.sigmoid((w * x).sum(-1)) - v)[..., None]
            return (x, mix(y) + g - old, g), None

        tracker, _ = jax.lax.scan(step, tracker, (jnp.moveaxis(w, 2, 0), jnp.moveaxis(v, 2, 0)))
        p = jax.nn.sigmoid(w @ anchor)
        g = w * (p - v)[..., None]
        return tracker, gradient + g.sum(2), hessian + w.mT @ (w * (p * (1 - p))[..., None]), scatter + g.mT @ g

    vector, matrix = jnp.zeros((agents, runs, dim)), jnp.zeros((agents, runs, dim, dim))
    state, preconditioner = ((vector + anchor, vector, vector), vector, matrix, matrix), matrix[0] + jnp.eye(dim)
    keys = jax.random.split(jax.random.key(0), iterations // CHUNK)
    jax.block_until_ready(advance(state, keys[0], preconditioner))
    start = time.perf_counter()
    for key in keys:
        state = advance(state, key, preconditioner)
    gradient, hessian, scatter = map(np.asarray, state[1:])
    bread = np.linalg.inv(hessian.sum(0))
    scatter = scatter.sum(0) - gradient.transpose(1, 2, 0) @ gradient.transpose(1, 0, 2) / iterations
    estimate = anchor - (bread @ gradient.sum(0)[..., None])[..., 0]
    covariance = (bread @ scatter @ bread).mean(0) * iterations
    return {"estimate": estimate.tolist(), "covariance": covariance.tolist(), "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    print(json.dumps(study(dict(np.load(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3]))))
