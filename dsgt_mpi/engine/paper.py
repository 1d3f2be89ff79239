"""The paper's recipe: the algorithm as it is written, and the plug-in recursions (36) and (37)."""

import math

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, aligned, by_lane, zeros
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.core.linalg import apply, asymmetric, invert_jacobian, sandwich
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort, Report
from dsgt_mpi.engine.divergence import EARLY, Yardstick
from dsgt_mpi.engine.loop import Record
from dsgt_mpi.engine.outline import MEAN
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.verdict import Signs
from dsgt_mpi.estimators.base import Evidence
from dsgt_mpi.pooling.anchored import Summary
from dsgt_mpi.problems.base import Samples
from dsgt_mpi.problems.functions import FunctionFeed
from dsgt_mpi.regions.distributions import Distribution

FORGOTTEN = 1e-14
"""What is left of a disagreement that counts as gone: rounding."""


class PaperCohort(Cohort):
    """With Δ = g − g_old, the terms of (36) are ½ ΔΔᵀ + ½ (g gᵀ − g_old g_oldᵀ), so agents add up ΔΔᵀ.

    Mixing is linear and forgets at the spectral gap's rate. So mixing the sums only in the last rounds before
    a report gives (36) and (37) to rounding, and the other rounds carry the algorithm's messages alone.
    """

    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        super().__init__(plan, network, lanes, horizons)
        agents, dim, _ = self.recursion.shape
        self.scatter, self.hessian = zeros(2, agents, dim, dim, len(lanes))
        self.gradient_sum = zeros(*self.recursion.shape)
        self.yardstick = Yardstick(plan, self.feed)
        self.mixed_rounds = _rounds_to_forget(plan) if "plugin" in plan.methods else 0

    def _own_state(self) -> State:
        return {
            "scatter": self.scatter,
            "hessian": self.hessian,
            "gradient_sum": self.gradient_sum,
        } | self.yardstick.state()

    def advance(self, network: Network, until: int, horizon: int) -> None:
        try:
            super().advance(network, until, horizon)
        except InputError:  # a user's function may be the first to notice
            self._refuse_divergence(network)
            raise
        self._refuse_divergence(network)

    @np.errstate(all="ignore")
    def _refuse_divergence(self, network: Network) -> None:
        squares = np.einsum("ajjl->al", self.scatter) + (self.recursion.gradient**2).sum(axis=1)
        self.yardstick.check(self.consensus(network), squares, self.iterations)

    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        plan, done, first_mixed = self.plan, self.iterations, horizon - self.mixed_rounds
        if done == 0:
            self._start(network)
        stop = min([stop, *(boundary for boundary in (EARLY, first_mixed) if done < boundary)])
        first, steps = (done + 1) * plan.batch_size, plan.step(done, stop - done)
        samples = self._draw(network, first, stop - done)
        if done < first_mixed and self.recursion.program and self.feed.loss:
            path = self._run_and_record(network, samples, first, steps)
        else:
            path = self._run_and_repeat(network, samples, first, steps, mixing=done >= first_mixed)
        if done < EARLY:
            with self.feed.guard(network.world):
                self.yardstick.add(samples, first)
        self._observe(path[:-1])

    def _start(self, network: Network) -> None:
        samples = self._draw(network, 0, 1)
        with self.feed.guard(network.world):
            self.recursion.gradient[...] = self.yardstick.add(samples, 0).mean(axis=0)
        self.recursion.start(self.recursion.x, self.plan.step(0, 1)[0])
        self.scatter -= _product(self.recursion.gradient)

    def _run_and_record(self, network: Network, samples: Samples, first: int, steps: Array) -> Array:
        """Advance, and add to the sums what the compiled loop records. Returns the iterates."""
        (features, responses), recursion, loss = samples, self.recursion, self.feed.loss
        assert loss is not None
        changes, curvatures = aligned(len(steps), *recursion.shape), aligned(*responses.shape)
        last = aligned(*recursion.shape)
        last[...] = recursion.gradient
        record = Record(changes.reshape(len(steps), -1), curvatures, last.ravel(), self.gradient_sum.ravel())
        path = recursion.advance(network, samples, first, self.iterations, steps, record)
        add_products(self.hessian, features, curvatures, loss.penalty * len(features))
        add_products(self.scatter, changes)
        return path

    def _run_and_repeat(self, network: Network, samples: Samples, first: int, steps: Array, mixing: bool) -> Array:
        """The same by taking the gradients again. While ``mixing``, the sums are mixed before each round's terms."""
        size, last = self.plan.batch_size, self.recursion.gradient.copy()
        path = self.recursion.advance(network, samples, first, self.iterations, steps)
        length = 1 if mixing else len(steps)
        for t in range(0, len(steps), length):
            if mixing:
                self._mix_sums(network, self.iterations + t, last)
            some = tuple(part[t * size : (t + length) * size] for part in samples)
            with self.feed.guard(network.world):
                gradients = self.feed.gradients(some, path[t + 1 : t + 1 + length], first + t * size, self.hessian)
            if size > 1:
                gradients = gradients.reshape(length, size, *last.shape).mean(axis=1)
            self.gradient_sum += gradients.sum(axis=0)
            add_products(self.scatter, gradients - np.concatenate([last[None], gradients[:-1]]))
            last = gradients[-1]
        return path

    def _mix_sums(self, network: Network, k: int, last_gradient: Array) -> None:
        mix, last = self.recursion.delivery.mix_exactly, _product(last_gradient)
        self.scatter[...] = mix(network, k, self.scatter + last) - last
        self.hessian[...] = mix(network, k, self.hessian)

    def sums(self) -> tuple[Array, Array]:
        """Each agent's S and H, as (agent, lane, d, d)."""
        scale = self.plan.agents / self.iterations
        scatter = scale / 2 * (self.scatter + _product(self.recursion.gradient))
        return by_lane(scatter), by_lane(scale / self.plan.batch_size * self.hessian)

    def _evidence(self, consensus: Consensus) -> tuple[Evidence, Signs]:
        scatter, hessian = self.sums()
        covariance = sandwich(self._inverse(hessian, scatter), scatter) / self.iterations
        pooled = self._pooled(consensus, scatter, hessian)
        evidence = Evidence(*self._average(), covariance, Distribution(), pooled.point, np.ones(1), np.zeros(1))
        return evidence, Signs(pooled, memory=np.zeros(len(self.lanes)), warm=True, lenient=True)

    def _inverse(self, hessian: Array, scatter: Array) -> Array:
        """Of a Hessian, or of the Jacobian of estimating equations."""
        declared = isinstance(self.feed, FunctionFeed) and self.feed.equations
        return invert_jacobian(hessian, scatter, asymmetric(hessian) | declared)[0]

    def _pooled(self, consensus: Consensus, scatter: Array, hessian: Array) -> Summary:
        """For the verdict alone: a Newton step from the mean of the points at which the gradients were taken."""
        k, agents, lanes = self.iterations, self.plan.agents, len(self.lanes)
        points = self.path_sum + self.recursion.x - self.plan.origin[:, None]
        points, gradient, scatter, hessian = consensus(points, self.gradient_sum, scatter, hessian)
        bread = self._inverse(hessian / agents, scatter / agents)
        point = points.T / (k * agents) - apply(bread, gradient.T / k)
        return Summary(
            point=point,
            covariance=sandwich(bread, scatter / agents) / k,
            distribution=Distribution(),
            flags=np.zeros(lanes, np.int8),
            effective_samples=np.full(lanes, float(k * agents * self.plan.batch_size)),
            dependent=np.zeros(lanes, bool),
        )

    def report(self, network: Network, agents: int) -> Report:
        """In the rounds before it, S and H ride along on the messages that are sent."""
        report, dim = super().report(network, agents), self.plan.dim
        vectors = len(self.plan.protocol.outline.kinds) * self.recursion.delivery.links.size
        messages_a_round = report.recursion_bytes / max(vectors, 1) / self.iterations
        carried = min(self.mixed_rounds, self.iterations) * messages_a_round * 2 * 8 * dim**2
        return report._replace(bytes_sent=report.bytes_sent + np.round(carried))

    def first_estimate(self, network: Network) -> Array:
        return self._average()[0][0]


def _product(gradient: Array) -> Array:
    """g gᵀ, as (agent, d, d, lane)."""
    return gradient[:, :, None] * gradient[:, None]


def _rounds_to_forget(plan: Plan) -> int:
    if set(plan.protocol.outline.kinds) == {MEAN}:
        return 2
    gap = np.clip(plan.weights.gap / plan.faults.wait, 1e-15, 1 - 1e-15)
    rounds = math.ceil(math.log(FORGOTTEN) / math.log1p(-gap)) + 1
    if not plan.protocol.perfect:  # the gap is that of the mean weights, which mix up to twice as fast
        rounds *= 2
    if not plan.weights.symmetric:  # such weights may keep a disagreement for longer than their gap says
        rounds += plan.agents
    return rounds
