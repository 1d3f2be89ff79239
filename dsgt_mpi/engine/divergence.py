"""Noticing that a run under the paper's recipe has diverged, and saying what would work."""

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, by_lane
from dsgt_mpi.core.errors import DivergenceError
from dsgt_mpi.core.linalg import apply, invert
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.steps import USUAL_DECAY
from dsgt_mpi.problems.base import Feed, Samples, everywhere

EARLY = 64
"""Iterations whose samples are also evaluated at the start."""
GROWTH = 1e8
"""A run has diverged when its gradient's mean squared change is this many times its mean square at the start."""
ADVISED_B = 10_000
"""With this b the step stays near its stable first value for a whole run of the usual length."""
MOST_ADVISED_DIM = 12
"""A longer start would not be readable in a message."""


class Yardstick:
    """Sums over the early samples, at the start."""

    def __init__(self, plan: Plan, feed: Feed) -> None:
        self.plan, self.feed = plan, feed
        agents, lanes = len(feed.share.agents), len(feed.share.lanes)
        self.start = everywhere(np.outer(plan.origin, np.ones(lanes)), agents)
        self.gradient = np.zeros((agents, plan.dim, lanes))
        self.hessian = np.zeros((agents, plan.dim, plan.dim, lanes))
        self.squares = np.zeros((agents, lanes))

    def state(self) -> State:
        return {"pilot_gradient": self.gradient, "pilot_hessian": self.hessian, "pilot_squares": self.squares}

    def add(self, samples: Samples, first: int) -> Array:
        """Returns each sample's gradient."""
        gradients = self.feed.gradients(samples, self.start, first, self.hessian)
        self.gradient += gradients.sum(axis=0)
        self.squares += np.einsum("sajl,sajl->al", gradients, gradients)
        return gradients

    def check(self, consensus: Consensus, squares: Array, iterations: int) -> None:
        """``squares`` (agent, lane) adds up the run's squared changes in gradient."""
        samples = (min(iterations, EARLY) + 1) * self.plan.batch_size
        found, usual = consensus(squares / max(iterations, 1), self.squares / samples)
        if not (found <= GROWTH * np.where(usual > 0, usual, np.inf)).all():
            raise DivergenceError(self._explain(consensus, samples))

    def _explain(self, consensus: Consensus, samples: int) -> str:
        plan = self.plan
        hessians = np.nan_to_num(by_lane(self.hessian).mean(axis=1) / samples, posinf=1e300)
        curvature = consensus(np.linalg.norm(hessians, 2, axis=(1, 2)), merge=np.maximum)[0]
        first, limit = plan.step(0, 1)[0], plan.profile(consensus.network.world).stable_step / curvature
        cause = f"Its first step is {first:.3g}; with curvature {curvature:.3g} at the start, "
        cause += f"this network is stable only for steps below about {limit:.2g}."

        # A stable step is short, so the average would never forget a distant start. A Newton step gives a near one.
        gradient, hessian = consensus(self.gradient[..., 0], self.hessian[..., 0])
        start = plan.origin - apply(invert(hessian)[0], gradient)
        advice = "Use --recipe auto, which finds its own step and start"
        if plan.dim <= MOST_ADVISED_DIM and np.isfinite(start).all():
            a = min(limit / 2, first / 10) * ADVISED_B**USUAL_DECAY
            advice += f"; or try --step-a {a:.2g} --step-b {ADVISED_B} --start={','.join(f'{x:.6g}' for x in start)}"
        return f"the run diverged. {cause} {advice}"
