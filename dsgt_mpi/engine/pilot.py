"""What an algorithm does on a network, found by pilot runs that need no data: every agent has the loss ½ ‖x − z‖²."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.base import World
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.errors import DivergenceError
from dsgt_mpi.engine.protocol import Protocol
from dsgt_mpi.engine.recursion import Recursion
from dsgt_mpi.problems.base import Feed, Samples, Share
from dsgt_mpi.problems.derivatives import GAUSSIAN, Loss, differentiate
from dsgt_mpi.topology.faults import Faults

LONGEST, RATIO, LANES = 1.9, 0.8, 16
"""Lanes try steps that fall by this ratio. Even a single agent is unstable from 2."""
PILOTS = 4
"""Each tries the next shorter steps, which ends near 10⁻⁶."""
MOST_ROUNDS, LEAST_ROUNDS, MESSAGES = 1024, 64, 100_000
"""A pilot passes about this many messages. A slower instability is left to the automatic recipe's restarts."""
AGENT_LANES = 320
"""The noisy pilot averages over about this many agents in all its lanes."""
COMPRESSED_DIM = 4
"""A single number is quantised exactly, so with compression a pilot needs a few."""
PIECE = 64
"""Rounds that are run at once."""
ALPHA = 0.01
"""What the algorithm is told; the rest of each lane's step is in P. It suits one that looks only at signs, too."""
NEGLIGIBLE = 1e-6
"""With this share of the stable step, the loss pulls nothing back, and only the network matters."""
MOST_UNEVENNESS, LEAST_SHARING = 0.03, 0.02
"""The first costs half a point of coverage. Below the second, the trackers would hardly mix."""


class Profile(NamedTuple):
    """``leak`` and ``start_error`` are variances of Σ_k (x_i − the agents' mean x), times the agents."""

    stable_step: float
    """Times the curvature. It is at most a fifth below the limit."""
    leak: float
    """For each round, over α², from gradients with unit noise. Tracking on a fixed graph has next to none."""
    start_error: float
    """In all, over α², from a unit error in what `Algorithm.start` is told of an agent's mean gradient."""
    unevenness: float
    """The relative variance of the weights that samples get in the agents' mean. A share that arrives late has less."""


class Bowl(Feed):
    """The gradient is x less the sample's noise, which is the same in each coordinate."""

    def __init__(self, share: Share, dim: int, noise: Array) -> None:
        """``noise`` has each lane's standard deviation."""
        super().__init__(share)
        self.dim, self.noise, self.rng = dim, noise, np.random.default_rng(0)
        # The penalty gives x, and a squared error with tiny features gives the noise.
        self.loss: Loss = Loss(GAUSSIAN, 1.0, 1.0)

    def draw(self, first: int, count: int) -> Samples:
        agents, lanes, tiny = len(self.share.agents), len(self.share.lanes), 1e-8
        responses = np.zeros((count, agents, lanes))
        noisy = np.flatnonzero(self.noise)
        responses[..., noisy] = self.rng.standard_normal((count, agents, len(noisy))) * self.noise[noisy] / tiny
        return np.full((count, agents, self.dim, lanes), tiny), responses

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        gradients = np.empty(samples[0].shape)
        differentiate(self.loss, samples[0], samples[1], points, gradients, np.empty(samples[1].shape))
        return gradients


class Pilot:
    def __init__(self, protocol: Protocol, steps: Array, noise: Array) -> None:
        """With one lane for each step, in one process. The links' noise is left out: it has the data's units."""
        quiet = Faults([model for model in protocol.faults.models if not model.noise], protocol.faults.seed)
        weights, dim = protocol.weights, COMPRESSED_DIM if quiet.shortens else 1
        self.network = Network(weights, World())
        self.feed = Bowl(Share(0, self.network.hosted, weights.agents, range(len(steps)), 1, 1, PIECE), dim, noise)
        self.recursion = Recursion(replace(protocol, faults=quiet), self.network, self.feed, np.zeros(dim), True)
        self.recursion.preconditioner.matrix[0] = np.eye(dim)[:, :, None] * steps / ALPHA

        messages = len(weights.messages(0, 1)[0]) + weights.agents
        talking_rounds = np.clip(MESSAGES // messages, LEAST_ROUNDS, MOST_ROUNDS)
        self.pieces = int(talking_rounds * min(quiet.wait, PIECE)) // PIECE

    def piece(self, number: int) -> Array:
        """The next iterates, as (round, agent, d, lane)."""
        first, self.samples = number * PIECE, self.feed.draw(0, PIECE)
        return self.recursion.advance(self.network, self.samples, first, first, np.full(PIECE, ALPHA))[1:]


@np.errstate(all="ignore")
def best_sharing(protocol: Protocol) -> float:
    """A share that is late moves no agent meanwhile. Smaller shares lessen that error, but mix more slowly."""
    if not (protocol.running_sums and protocol.faults.loses):
        return 1.0
    unevenness = _noise_response(protocol, NEGLIGIBLE**2)[2]
    return float(np.clip(np.sqrt(MOST_UNEVENNESS / max(unevenness, MOST_UNEVENNESS)), LEAST_SHARING, 1))


@np.errstate(all="ignore")
def profile(protocol: Protocol) -> Profile:
    step = _stable_step(protocol)
    _check_descent(protocol, step)
    return Profile(step, *_noise_response(protocol, step * NEGLIGIBLE))


def _stable_step(protocol: Protocol) -> float:
    for number in range(PILOTS):
        steps = LONGEST * RATIO ** np.arange(number * LANES, (number + 1) * LANES)
        first_safe = np.flatnonzero(~_shrinks(protocol, steps)).max(initial=-1) + 1
        if first_safe < LANES:
            return float(steps[first_safe])
    name = type(protocol.outline.algorithm).__name__
    remedy = "; give the link model a damping below 1" if protocol.faults.compressing else ""
    raise DivergenceError(
        f"{name} on this graph and these links does not approach the minimum of ½ ‖x‖² at any step down to "
        f"{steps[-1]:.0e}{remedy}; --recipe paper runs it as it is"
    )


def _check_descent(protocol: Protocol, step: float) -> None:
    """With a short step, mixing alone brings a random start nearer. Agents that agree show which way they go."""
    pilot = Pilot(protocol, np.array([step / 2]), noise=np.zeros(1))
    start = np.ones(pilot.recursion.shape)
    pilot.recursion.start(start, ALPHA)
    pilot.recursion.delivery.restart(start, ALPHA, 0)
    pilot.recursion.gradient[...] = start
    if not abs(pilot.piece(0)[-1].mean()) <= 1 + 1e-9:
        name = type(protocol.outline.algorithm).__name__
        raise DivergenceError(f"{name} moves away from the minimum, even of ½ ‖x‖²; check the sign of its step")


def _shrinks(protocol: Protocol, steps: Array) -> Mask:
    """Whether a random start has come nearer to the solution."""
    pilot = Pilot(protocol, steps, noise=np.zeros(len(steps)))
    start = np.random.default_rng(0).normal(size=pilot.recursion.shape[:2])[..., None].repeat(len(steps), axis=2)
    pilot.recursion.start(start, ALPHA)
    pilot.recursion.gradient[...] = start
    for number in range(pilot.pieces):
        path = pilot.piece(number)
    return (path[-PIECE // 4 :] ** 2).mean(axis=(0, 1, 2)) < (start**2).mean()


def _noise_response(protocol: Protocol, step: float) -> tuple[float, float, float]:
    """The first half of the lanes has noise, and the second starts with an error."""
    agents = protocol.weights.agents
    half = int(np.clip(AGENT_LANES // agents, 1, LANES))
    pilot = Pilot(protocol, np.full(2 * half, step), noise=np.repeat([1.0, 0.0], half))
    error = np.random.default_rng(1).normal(size=(agents, 1, half))
    pilot.recursion.preconditioner.centre[..., half:] = step / ALPHA * (error - error.mean(axis=0))
    pilot.recursion.start(pilot.recursion.x, ALPHA)

    window = _window(pilot.pieces * PIECE)
    weights = np.column_stack([window, np.ones_like(window)]).repeat(half, axis=1)
    total, moves, noises = np.zeros(pilot.recursion.shape), [], []
    for number in range(pilot.pieces):
        path = pilot.piece(number)
        total += np.einsum("tajl,tl->ajl", path, weights[number * PIECE : (number + 1) * PIECE])
        moves += list(_window(PIECE - 1) @ np.diff(path[:, :, 0, :half].mean(axis=1), axis=0))
        noises += list(_window(PIECE - 1) @ pilot.samples[1][:-1, :, :half].mean(axis=1))
    variances = agents * total.var(axis=0).mean(axis=0) / step**2
    unevenness = np.dot(moves, moves) * np.dot(noises, noises) / np.dot(moves, noises) ** 2 - 1
    leak, start_error, unevenness = np.nan_to_num(
        [variances[:half].mean(), variances[half:].mean(), unevenness], posinf=0
    )
    return float(leak), float(start_error), float(unevenness)


def _window(rounds: int) -> Array:
    """Weights that fade at both ends, so that a sum shows only what lasts. Their squares add up to 1."""
    window = np.sin(np.linspace(0, np.pi, rounds)) ** 2
    return window / np.linalg.norm(window)
