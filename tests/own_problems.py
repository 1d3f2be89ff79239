"""Users' problems with dependence, equations, jumps and hills. Their truth is known in closed form."""

import numpy as np
from scipy import optimize, stats
from scipy.signal import lfilter

from dsgt_mpi import Problem, Rows

LENGTH = 2000


def autoregressive(rng, memory, columns=2):
    """Stationary from the first row, with unit variance."""
    shocks = rng.standard_normal((LENGTH, columns))
    shocks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks, axis=0)


def long_run(memory):
    """The ratio of the long-run variance to the plain one."""
    return (1 + memory) / (1 - memory)


def mean_of(stream, own, common=0.0, dim=2):
    """``own`` and ``common`` are the long-run variances of an agent's own part of a reading, and of the shared part."""
    truth = {"solution": np.zeros(dim), "covariance": lambda agents: np.eye(dim) * (own / agents + common)}
    return Problem(dim, stream=stream, gradient=np.subtract, **truth)


def sensors(memory):
    return mean_of(lambda agent, rng: autoregressive(rng, memory), long_run(memory))


def shared_shock(memory=0.0):
    def stream(agent, rng, shared):
        return autoregressive(rng, memory) + autoregressive(shared, memory)

    return mean_of(stream, long_run(memory), long_run(memory))


def slow_part(size, memory):
    def stream(agent, rng):
        return autoregressive(rng, 0) + size * autoregressive(rng, memory)

    return mean_of(stream, 1 + size**2 * long_run(memory))


def moving_average(terms):
    return mean_of(lambda agent, rng: lfilter(np.ones(terms), [1], rng.normal(size=(2100, 2)), axis=0)[100:], terms**2)


def seasonal(period=24, memory=0.8):
    def stream(agent, rng):
        return autoregressive(rng, memory, 2 * period)[: LENGTH // period + 1].reshape(-1, 2)

    return mean_of(stream, long_run(memory))


def changing(shape, size, agents, columns=1, memory=0.0):
    """The mean of some columns follows ``shape`` over [0, 1], times ``size`` standard errors of the final estimate."""
    change = size * np.sqrt(long_run(memory) / LENGTH / agents) * shape(np.linspace(0, 1, LENGTH))
    offset = np.outer(change, np.arange(2) < columns)
    return mean_of(lambda agent, rng: autoregressive(rng, memory) + offset, long_run(memory))


def markov_regression(memory=0.9):
    solution = np.array([1, -1, 0.5])

    def stream(agent, rng):
        error, *features = autoregressive(rng, memory, 3).T
        w = np.column_stack([np.ones(LENGTH), *features])
        return Rows(w, w @ solution + error)

    variances = np.diag([long_run(memory), long_run(memory**2), long_run(memory**2)])
    return Problem(
        3,
        stream=stream,
        gradient=lambda x, w, y: w * ((w * x).sum(axis=1) - y)[:, None],
        solution=solution,
        covariance=lambda agents: variances / agents,
    )


def instruments(unit=1.0, sign=1, given=False):
    """Two regressors share the outcome's error. Regressors, instruments and outcome each have other units."""
    first_stage = np.array([[1, 0, 0], [0, 1, 0.6], [0, -0.5, 1]])
    solution, units = np.array([0.5, 1, -0.5]), np.array([1 / unit, 1, unit])

    def sample(rng, agent, size):
        z, error = np.column_stack([np.ones(size), rng.normal(size=(size, 2))]), rng.normal(size=size)
        w = z @ first_stage + (error[:, None] + rng.normal(size=(size, 3))) * [0, 0.7, 0.7]
        return sign * z * units[[2, 0, 1]], w * units, unit * (w @ solution + error)

    bread = np.linalg.inv(first_stage) * (unit / units)[:, None]
    return Problem(
        3,
        sample=sample,
        gradient=lambda x, z, w, y: z * ((w * x).sum(axis=1) - y)[:, None],
        jacobian=(lambda x, z, w, y: z[:, :, None] * w[:, None]) if given else None,
        solution=solution * unit / units,
        covariance=lambda agents: bread @ bread.T / agents,
    )


def temporal_differences(unit=1.0, sign=1, discount=0.9):
    """TD(0) along a walk round three states. At the solution the errors are martingale differences."""
    chances, reward, spread = np.array([0.1, 0.8, 0.1]), np.array([1.0, 0, -1]), np.array([2, 0.3, 0.3])
    moves, units = np.array([np.roll(chances, state) for state in range(3)]), np.array([1 / unit, 1, unit])
    value = np.linalg.solve(np.eye(3) - discount * moves, reward)

    def stream(agent, rng):
        states = (rng.integers(3) + rng.choice(3, LENGTH + 1, p=chances).cumsum()) % 3
        features, now = np.diag(units)[states], states[:-1]
        return Rows(features[:-1], features[1:], rng.normal(reward[now], spread[now]))

    scatter = ((moves * ((value - reward)[:, None] - discount * value) ** 2).sum(axis=1) + spread**2) / 3
    bread = np.linalg.inv((np.eye(3) - discount * moves) / 3) / units[:, None]
    return Problem(
        3,
        stream=stream,
        gradient=lambda x, now, then, gain: sign * now * (((now - discount * then) * x).sum(axis=1) - gain)[:, None],
        solution=value / units,
        covariance=lambda agents: bread * scatter @ bread.T / agents,
    )


def moments():
    """A normal sample's mean and variance. At the start, 0, the Jacobian is −I, like a loss at its maximum."""
    return Problem(
        2,
        sample=lambda rng, agent, size: rng.normal(3, 2, size),
        gradient=lambda x, z: np.column_stack([z - x[:, 0], z**2 - x[:, 0] ** 2 - x[:, 1]]),
        solution=[3, 4],
        covariance=lambda agents: np.diag([4, 32]) / agents,
    )


def quantile(tau, unit=1.0, errors=stats.norm):
    solution, units, shift = np.array([1, -2, 0.5]), np.array([1 / unit, 1, unit]), errors.ppf(tau)

    def sample(rng, agent, size):
        w = np.column_stack([np.ones(size), rng.normal(size=(size, 2))])
        return w * units, (w @ solution + errors.rvs(size=size, random_state=rng) - shift) / unit

    variance = tau * (1 - tau) / errors.pdf(shift) ** 2
    return Problem(
        3,
        sample=sample,
        gradient=lambda x, w, y: w * ((y < (w * x).sum(axis=1)) - tau)[:, None],
        solution=solution / units / unit,
        covariance=lambda agents: np.diag(variance / (units * unit) ** 2) / agents,
    )


def hinge(ridge):
    """A support vector machine. The ridge alone is a positive definite Hessian, but the wrong one."""
    first = optimize.brentq(lambda x: ridge * x - stats.norm.cdf(1 / x - 1) + stats.norm.pdf(1 / x - 1), 0.01, 50)
    return Problem(
        2,
        sample=lambda rng, agent, size: rng.normal([1, 0], 1, (size, 2)),
        gradient=lambda x, z: ridge * x - z * ((z * x).sum(axis=1) < 1)[:, None],
        solution=[first, 0],
    )


def frequency():
    """The basin of the solution, 2, is (1.53, 2.45)."""

    def sample(rng, agent, size):
        t = rng.uniform(0, 10, (size, 1))
        return t, np.sin(2 * t) + rng.normal(size=(size, 1))

    return Problem(1, sample=sample, gradient=lambda x, t, y: (np.sin(x * t) - y) * t * np.cos(x * t), solution=[2])


def angle():
    """A minimum at every whole turn."""
    return Problem(
        1,
        sample=lambda rng, agent, size: rng.normal(0, 0.3, (size, 1)),
        gradient=lambda x, z: np.sin(x - z),
        solution=[0],
    )


def wells():
    """A shallow well at 0, and a deeper one across a plain."""

    def sample(rng, agent, size):
        return rng.normal(0, 0.3, (size, 1)) + 30 * (rng.random((size, 1)) < 0.6)

    return Problem(1, sample=sample, gradient=lambda x, z: (x - z) * np.exp(-((x - z) ** 2) / 2), solution=[0])
