"""Some replications, side by side, on this rank's agents. A recipe is a kind of cohort."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.core.arrays import Array, by_lane
from dsgt_mpi.core.stateful import State, Stateful, part, under
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.tracker import Tracker
from dsgt_mpi.estimators import METHODS
from dsgt_mpi.estimators.base import Estimate, Evidence, Shape, total_of
from dsgt_mpi.problems.base import Samples
from dsgt_mpi.regions.flags import Flags


class Finding(NamedTuple):
    """One method's result. The first axis holds the agents' average and then hosted agents, or one entry for all."""

    estimate: Estimate
    flags: Flags


class Cohort(Stateful, ABC):
    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        self.plan, self.lanes, self.iterations = plan, lanes, 0
        shape = Shape(
            len(network.hosted), plan.dim, len(lanes), horizons if plan.paper else None, plan.batches, plan.step_alpha
        )
        self.feed = plan.model.feed(plan.share(network.hosted, lanes))
        self.tracker = Tracker(plan.origin, shape.agents, shape.lanes, preconditioned=not plan.paper)
        self.methods = {name: METHODS[name](shape) for name in plan.methods}
        self.path_sum = np.zeros(self.tracker.x.shape)
        self.consensus = np.zeros((2, shape.lanes))
        """The rounds and bytes that the recipe has spent on it."""

    def _parts(self) -> Mapping[str, Stateful]:
        return {"feed": self.feed, "tracker": self.tracker, **self.methods}

    def _own(self) -> State:
        return {"path_sum": self.path_sum, "consensus.shared": self.consensus}

    def state(self) -> State:
        return self._own() | {
            k: v for name, each in self._parts().items() for k, v in under(name, each.state()).items()
        }

    def restore(self, state: State) -> None:
        for name, array in self._own().items():
            array[...] = state[name]
        for name, each in self._parts().items():
            each.restore(part(name, state))

    @property
    def savable(self) -> bool:
        """Whether `state` is all that this cohort holds."""
        return True

    @abstractmethod
    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        """Run at least one iteration, and none past ``stop``."""

    @abstractmethod
    def _evidence(self, network: Network, traffic: Traffic) -> Evidence: ...

    @abstractmethod
    def _flags(self, evidence: Evidence, estimate: Estimate) -> Flags: ...

    @np.errstate(all="ignore")  # overflow is reported as divergence, or flagged
    def advance(self, network: Network, until: int, horizon: int) -> None:
        """Run up to iteration ``until``. The next report will be at ``horizon``."""
        chunk = self.plan.sizes.chunk
        if self.plan.model.compiled and len(self.lanes) > 2 * self.plan.sizes.block * network.world.size:
            chunk //= math.gcd(chunk, 8)  # a whole wave must fit the cache too
        while self.iterations < until:
            self._advance(network, min(until, (self.iterations // chunk + 1) * chunk), horizon)

    @np.errstate(all="ignore")
    def report(self, network: Network, agents: int, traffic: Traffic) -> dict[str, Finding]:
        """The result of each method, for the average and the first few hosted agents. Changes no state."""
        evidence, findings = self._evidence(network, traffic), {}

        def with_average(values: Array, axes: int) -> Array:
            if values.ndim == axes:
                return values[None]
            (total,) = network.consensus(values, traffic=traffic)
            return np.concatenate([total[None] / network.agents, values[:agents]])

        for name, method in self.methods.items():
            own = method.estimate(evidence)
            estimate = own._replace(point=with_average(own.point, 2), covariance=with_average(own.covariance, 3))
            findings[name] = Finding(estimate, self._flags(evidence, estimate))
        return findings

    def traffic(self) -> Traffic:
        """So far, for one replication: the recursion's x and y, and the recipe's consensus."""
        rounds, message = max(self.iterations - self.plan.sizes.warm_up, 0), 2 * self.tracker.x[0, :, 0].nbytes
        sent = rounds * 2 * len(self.plan.weights.edges) * message
        return Traffic(rounds + int(self.consensus[0, 0]), sent + int(self.consensus[1, 0]))

    def _draw(self, network: Network, first: int, iterations: int) -> Samples:
        with self.feed.guard(network.world):
            return self.feed.draw(first, iterations * self.plan.batch_size)

    def _observe(self, path: Array) -> None:
        """Give new iterates to the estimators, and count them."""
        total = total_of(path)
        self.path_sum += total
        for method in self.methods.values():
            method.update(path, total, self.iterations - self.plan.sizes.warm_up)
        self.iterations += len(path)

    def _average(self) -> tuple[Array, int]:
        """The Polyak–Ruppert average (agent, lane, d), and the number of iterates in it."""
        count = self.iterations - self.plan.sizes.warm_up
        return by_lane(self.path_sum / count if count > 0 else self.tracker.x), max(count, 1)
