"""Some replications, side by side, on this rank's agents: a recursion, its estimators and their reports."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, Mask, by_lane
from dsgt_mpi.core.stateful import State, Stateful, part, under
from dsgt_mpi.engine import verdict
from dsgt_mpi.engine.imperfect import ARRIVED, BYTES, DUE
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.recursion import Recursion
from dsgt_mpi.estimators.base import Estimate, Evidence, Iterates
from dsgt_mpi.problems.base import Samples
from dsgt_mpi.regions.flags import Flags
from dsgt_mpi.topology.relay import Relay, relay


class Finding(NamedTuple):
    """One method's result. The first axis holds the agents' average and then hosted agents, or one entry for all."""

    estimate: Estimate
    flags: Flags


class Report(NamedTuple):
    """The arrays have one entry for each lane."""

    findings: dict[str, Finding]
    rounds: Array
    """Of messages: the recursion's, and those of every sum over the agents."""
    bytes_sent: Array
    recursion_bytes: Array
    delivered: Array
    """The share of the recursion's messages that arrived, among those that perfect links would carry."""
    dependent: Mask
    effective_samples: Array


class Cohort(Stateful, ABC):
    """Its subclasses differ in the sums that they keep, and in what those tell the recursion."""

    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        self.plan, self.lanes, self.iterations = plan, lanes, 0
        self.first_round = 0
        """The iterations before it belong to a warm-up."""
        self.feed = plan.model.feed(plan.share(network.hosted, lanes))
        self.recursion = Recursion(plan.protocol, network, self.feed, plan.origin, plan.recipe.warms_up)
        self.estimators = plan.estimators(horizons)
        self.estimates = {name: each.start(self.recursion.x.copy()) for name, each in self.estimators.items()}
        """Each estimator's state."""
        self.path_sum = np.zeros(self.recursion.shape)
        self.spent = np.zeros((2, len(lanes)))
        """The rounds and bytes of the sums over agents so far."""
        self._relay: tuple[int, Relay] | None = None

    @abstractmethod
    def _own_state(self) -> State: ...

    @abstractmethod
    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        """Run at least one iteration, and none past ``stop``."""

    @abstractmethod
    def _evidence(self, consensus: Consensus) -> tuple[Evidence, verdict.Signs]: ...

    @abstractmethod
    def first_estimate(self, network: Network) -> Array:
        """The first method's estimate (lane, d) at this rank's first agent, at little cost."""

    @property
    def savable(self) -> bool:
        """Whether `state` is all that this cohort holds."""
        return True

    def _arrays(self) -> State:
        state = {"path_sum": self.path_sum, "consensus.shared": self.spent} | self._own_state()
        for name, arrays in self.estimates.items():
            state |= under(f"method.{name}", arrays)
        return state

    def state(self) -> State:
        return self._arrays() | under("feed", self.feed.state()) | under("recursion", self.recursion.state())

    def restore(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[...] = state[name]
        self.feed.restore(part("feed", state))
        self.recursion.restore(part("recursion", state))

    @np.errstate(all="ignore")  # overflow is reported as divergence, or flagged
    def advance(self, network: Network, until: int, horizon: int) -> None:
        """Run up to iteration ``until``. The next report will be at ``horizon``."""
        chunk = self.plan.sizes.chunk
        if self.plan.model.compiled and len(self.lanes) > 2 * self.plan.sizes.block * network.world.size:
            chunk //= math.gcd(chunk, 8)  # a whole wave must fit the cache too
        while self.iterations < until:
            self._advance(network, min(until, (self.iterations // chunk + 1) * chunk), horizon)

    @np.errstate(all="ignore")
    def report(self, network: Network, agents: int) -> Report:
        """The result of each method, for the average and the first few hosted agents. Changes no state."""
        consensus = self.consensus(network)
        evidence, signs = self._evidence(consensus)

        def with_average(values: Array, axes: int) -> Array:
            if values.ndim == axes:  # all agents share it
                return values[None]
            (total,) = consensus(values)
            return np.concatenate([total[None] / network.agents, values[:agents]])

        findings = {}
        for name, estimator in self.estimators.items():
            own = estimator.estimate(self.estimates[name], evidence)
            estimate = own._replace(point=with_average(own.point, 2), covariance=with_average(own.covariance, 3))
            from_path = own.point.ndim == 3
            flags = verdict.of_path(signs, estimate, self.plan.level) if from_path else signs.pooled.flags[None]
            findings[name] = Finding(estimate, flags)

        rounds, size = self.spent + self._cost(consensus)
        tally = np.sum(network.world.allgather(self.recursion.delivery.tallies.sum(axis=0)), axis=0)
        return Report(
            findings,
            rounds=rounds + self.recursion.talking_rounds,
            bytes_sent=size + tally[BYTES],
            recursion_bytes=tally[BYTES],
            delivered=np.where(tally[DUE] > 0, tally[ARRIVED] / tally[DUE] / self.plan.protocol.period, 1),
            dependent=signs.pooled.dependent,
            effective_samples=signs.pooled.effective_samples,
        )

    def spread(self, network: Network) -> tuple[Array, Array]:
        """The agents' mean iterate (d, lane), and their root mean square distance from it (lane).

        These are the laboratory's measurements, which the agents do not need, so their sums are not counted.
        """
        consensus, x = self.consensus(network), self.recursion.x
        mean = consensus(x)[0] / network.agents
        return mean, np.sqrt(consensus(((x - mean) ** 2).sum(axis=1))[0] / network.agents)

    def consensus(self, network: Network) -> Consensus:
        """Sums over the agents, on the links as they are from this round on."""
        trees = self._relay_now().trees
        detour = None if trees is self.plan.weights.trees else network.plan_sums(trees)
        return Consensus.of(network, len(self.lanes), detour)

    def _relay_now(self) -> Relay:
        if self._relay is None or self._relay[0] != self.iterations:
            self._relay = self.iterations, relay(self.plan.weights, self.plan.faults, self.iterations, self.lanes)
        return self._relay[1]

    def _cost(self, consensus: Consensus) -> Array:
        """The rounds and bytes (2, lane) of its sums."""
        (sums, numbers), each = consensus.account, self._relay_now()
        return np.array([sums * each.rounds, 8 * numbers * each.messages])

    def _draw(self, network: Network, first: int, iterations: int) -> Samples:
        with self.feed.guard(network.world):
            return self.feed.draw(first, iterations * self.plan.batch_size)

    def _observe(self, path: Array) -> None:
        """Give new iterates to the estimators, and count them."""
        iterates = Iterates.of(path, self.iterations - self.first_round)
        self.path_sum += iterates.total
        for name, estimator in self.estimators.items():
            estimator.update(self.estimates[name], iterates)
        self.iterations += len(path)

    def _average(self) -> tuple[Array, int]:
        """The Polyak–Ruppert average (agent, lane, d), and the number of iterates in it."""
        count = self.iterations - self.first_round
        if count <= 0:
            return by_lane(self.recursion.x), 1
        return by_lane(self.path_sum / count), count
