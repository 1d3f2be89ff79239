"""Digests of what users' code does on a few numbers, so that a checkpoint notices an edit that changes the job."""

import hashlib
import math
from typing import Any

import numpy as np

from dsgt_mpi.algorithms import ALGORITHMS
from dsgt_mpi.comm.network import Network
from dsgt_mpi.engine import trial
from dsgt_mpi.engine.outline import Recorder
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.steps import FunctionStep

AGENTS = 20
"""The most agents whose problem is compared with the saved one."""
ROUNDS = 1024
"""Of an algorithm or a link model. A step rule is also asked about later ones."""


def identity(plan: Plan, network: Network) -> dict[str, str]:
    """By the names that a message gives them. All ranks call this."""
    world, spacing = network.world, math.ceil(plan.agents / AGENTS)
    with world.together():
        problems = [plan.model.fingerprint(agent, plan.agents) for agent in network.hosted if agent % spacing == 0]
        own = _own_code(plan)
    problem = hashlib.sha256("".join(world.allgather("".join(problems))).encode()).hexdigest()[:16]
    return {"problem": problem, "graph": plan.weights.digest} | own


@np.errstate(all="ignore")
def _own_code(plan: Plan) -> dict[str, str]:
    found = {}
    if type(plan.protocol.outline.algorithm) not in ALGORITHMS.values():
        found["version of the algorithm"] = _digest(_moves(plan))
    if isinstance(plan.step, FunctionStep):
        later = [plan.step(int(k), 1) for k in np.geomspace(ROUNDS, 10**9, 200)]
        found["step rule"] = _digest([plan.step(plan.sizes.warm_up, ROUNDS), *later])
    if plan.own_estimators:
        estimates = [trial.estimate(each, trial.pieces(plan.dim)) for each in plan.own_estimators.values()]
        cutoffs = [estimate.distribution.cutoff(plan.level, plan.dim) for estimate in estimates]
        found["version of an estimator"] = _digest([*cutoffs, *(estimate.covariance for estimate in estimates)])
    if plan.faults.has_own:
        found["link model"] = _digest(_fates(plan))
    return found


def _moves(plan: Plan) -> list[Any]:
    """On gradients whose size swings over many powers of ten, with neighbours who send back other numbers."""
    algorithm, rng, shape = plan.protocol.outline.algorithm, np.random.default_rng(0), (1, plan.dim, 2)
    state, moves = algorithm.start(rng.normal(size=shape), rng.normal(size=shape), 0.1), []
    for k in range(ROUNDS):
        replies = list(rng.normal(size=(len(plan.protocol.outline.kinds), *shape)))
        recorder, g = Recorder(k, replies), rng.normal(size=shape) * 10.0 ** (k % 9 - 4)
        state = algorithm.step(state, g, 0.1, recorder)
        moves += [state["x"].copy(), *recorder.sent]
    return moves


def _fates(plan: Plan) -> list[Any]:
    faults, rng = plan.faults, np.random.default_rng(0)
    rounds, (sender, receiver) = np.arange(16 * ROUNDS), rng.integers(plan.agents, size=(2, 16 * ROUNDS))
    values = rng.normal(size=(2, plan.dim, 8))
    compressed = [model.compress(values.copy(), rng.random(values.shape)) for model in faults.compressing]
    numbers = [faults.period, faults.bits, faults.noise, faults.damping]
    return [*faults.fates(rounds, sender, receiver, range(2)), *compressed, numbers]


def _digest(arrays: list[Any]) -> str:
    """In single precision, so that another machine's rounding does not count."""
    return hashlib.sha256(b"".join(np.asarray(array, np.float32).tobytes() for array in arrays)).hexdigest()[:16]
