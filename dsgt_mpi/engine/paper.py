"""The paper's recipe: Algorithm 1 with its step, and the plug-in recursions (36) and (37)."""

import math

import numpy as np

from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.core.arrays import Array, by_lane
from dsgt_mpi.core.errors import DivergenceError, InputError
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.estimators.base import Estimate, Evidence
from dsgt_mpi.problems.base import everywhere
from dsgt_mpi.regions.distributions import Distribution
from dsgt_mpi.regions.flags import Flags

PILOT = 64
"""Iterations whose samples are also evaluated at the start, as the yardstick for divergence."""
GROWTH = 1e8
"""The run has diverged when the mean squared change in gradient is this many times the pilot's squared gradient."""


class PaperCohort(Cohort):
    """With Δ = g − g_old, the terms of (36) are ½ ΔΔᵀ + ½ (g gᵀ − g_old g_oldᵀ), so agents add up ΔΔᵀ.

    Mixing is linear and forgets at the spectral gap's rate. So mixing the sums only in the last rounds before
    a report gives (36) and (37) to rounding, and the other rounds carry x and y alone.
    """

    def _own(self) -> State:
        return super()._own() | {
            "scatter": self.scatter,
            "hessian": self.hessian,
            "pilot_hessian": self.pilot_hessian,
            "pilot_squares": self.pilot_squares,
        }

    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        super().__init__(plan, network, lanes, horizons)
        self.scatter, self.hessian, self.pilot_hessian = np.zeros(
            (3, len(network.hosted), plan.dim, plan.dim, len(lanes))
        )
        self.pilot_squares = np.zeros((len(network.hosted), len(lanes)))
        self.memory = math.ceil(math.log(1e-14) / math.log1p(-np.clip(plan.weights.gap, 1e-15, 1 - 1e-15))) + 1
        if abs(plan.weights.matrix - plan.weights.matrix.T).max() > 1e-12:
            self.memory += plan.agents  # such weights may keep a disagreement for longer than their gap says

    def advance(self, network: Network, until: int, horizon: int) -> None:
        try:
            super().advance(network, until, horizon)
        except InputError:  # a user's function may be the first to notice
            self._check(network)
            raise
        self._check(network)

    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        plan, feed, tracker, done = self.plan, self.feed, self.tracker, self.iterations
        if done == 0:
            self._start(network)
        mixing = done >= horizon - self.memory and "plugin" in self.methods
        stop = done + 1 if mixing else min([stop, *(end for end in (horizon - self.memory, PILOT) if end > done)])
        first = (done + 1) * plan.batch_size
        samples = self._draw(network, first, stop - done)
        steps = plan.step_a / (np.arange(done, stop) + plan.step_b) ** plan.step_alpha
        if mixing:
            ends = self._ends()
            sums = np.stack([self.scatter + ends, self.hessian], axis=1)
            path, changes = tracker.advance(network, feed, samples, first, steps, sums)
            self.scatter[...], self.hessian[...] = sums[:, 0] - ends, sums[:, 1]
        else:
            path, changes = tracker.advance(network, feed, samples, first, steps)
        add_products(self.scatter, changes)
        with feed.guard(network.world):
            if done < PILOT:
                self._pilot(feed.gradients(samples, self._origin(), first, self.pilot_hessian))
            feed.gradients(samples, path[1:], first, self.hessian)
        self._observe(path[:-1])

    def _start(self, network: Network) -> None:
        samples = self._draw(network, 0, 1)
        with self.feed.guard(network.world):
            gradients = self.feed.gradients(samples, self._origin(), 0, self.pilot_hessian)
        self._pilot(gradients)
        self.tracker.y[...] = self.tracker.gradient[...] = gradients.mean(axis=0)
        self.scatter -= self._ends()

    def _origin(self) -> Array:
        return everywhere(np.outer(self.plan.origin, np.ones(len(self.lanes))), len(self.tracker.x))

    def _pilot(self, gradients: Array) -> None:
        self.pilot_squares += np.einsum("sajl,sajl->al", gradients, gradients)

    def _ends(self) -> Array:
        return self.tracker.gradient[:, :, None] * self.tracker.gradient[:, None]

    @np.errstate(all="ignore")
    def _check(self, network: Network) -> None:
        plan, samples = self.plan, (min(self.iterations, PILOT) + 1) * self.plan.batch_size
        squares = np.einsum("ajjl->al", self.scatter) + (self.tracker.gradient**2).sum(axis=1)
        squares, usual = network.consensus(squares / max(self.iterations, 1), self.pilot_squares / samples)
        if (squares <= GROWTH * np.where(usual > 0, usual, np.inf)).all():
            return
        hessians = np.nan_to_num(by_lane(self.pilot_hessian).mean(axis=1) / samples, posinf=1e300)
        curvature = network.consensus(np.linalg.eigvalsh(hessians)[:, -1], merge=np.maximum)[0]
        step, limit = plan.step_a / plan.step_b**plan.step_alpha, plan.weights.stable_step / curvature
        advice = min(limit / 2, step / 10) * plan.step_b**plan.step_alpha
        raise DivergenceError(
            f"the run diverged. Its first step is {step:.3g}; with curvature {curvature:.3g} at the start, "
            f"this graph is stable only for steps below {limit:.2g}. Try --step-a {advice:.1g}, or --recipe auto."
        )

    def sums(self) -> tuple[Array, Array]:
        """Each agent's S and H, as (agent, lane, d, d)."""
        scale = self.plan.agents / self.iterations
        return by_lane(scale / 2 * (self.scatter + self._ends())), by_lane(scale / self.plan.batch_size * self.hessian)

    def _evidence(self, network: Network, traffic: Traffic) -> Evidence:
        scatter, hessian = self.sums()
        return Evidence(*self._average(), sandwich(invert(hessian)[0], scatter) / self.iterations, Distribution())

    def _flags(self, evidence: Evidence, estimate: Estimate) -> Flags:
        return np.zeros(estimate.point.shape[:2], np.int8)
