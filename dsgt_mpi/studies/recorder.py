"""The path of one run, noted at some of its iterations."""

from dataclasses import dataclass

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import MAX_ITERATIONS, Plan

DOUBLINGS = 2 ** np.arange(4, MAX_ITERATIONS.bit_length())
"""The iterations that are noted by default."""
MAX_MARKS, MAX_NUMBERS = 10**6, 5 * 10**7


@dataclass
class Trace:
    iterations: list[int]
    mean: Array
    """The agents' mean iterate, as (iteration, d)."""
    disagreement: Array
    """Their root mean square distance from it."""
    estimate: Array | None = None
    """The first agent's, by the first method, as (iteration, d). It is NaN where there was none yet."""
    iterates: Array | None = None
    """With ``record_every``: each agent's, as (iteration, agent, d)."""


class Recorder:
    """Rank 0's ledger is the one that counts."""

    def __init__(self, plan: Plan, spacing: int | None) -> None:
        self.plan = plan
        self.spacing = None if spacing is None else options.whole("record_every", spacing, 1)
        self.marks = DOUBLINGS[:0] if self.spacing else DOUBLINGS
        self.ledger = self._blank(len(self.marks))

    def _blank(self, marks: int) -> State:
        dim, agents = self.plan.dim, self.plan.agents if self.spacing else 0
        shapes = {"trace": (dim + 1,), "estimate": (dim,), "iterates": (agents, dim)}
        return {name: np.full((marks, *shape), np.nan) for name, shape in shapes.items()}

    def reserve(self, horizon: int) -> None:
        """Make room for the marks up to this iteration."""
        if self.spacing:
            marks = horizon // self.spacing
            require(
                marks <= MAX_MARKS and marks * self.plan.agents * self.plan.dim <= MAX_NUMBERS,
                f"a path may have {MAX_MARKS:,} points and {MAX_NUMBERS:,} numbers; raise record_every",
            )
            more = self._blank(marks - len(self.marks))
            self.ledger = {name: np.concatenate([rows, more[name]]) for name, rows in self.ledger.items()}
            self.marks = self.spacing * np.arange(1, marks + 1)

    def stops(self, done: int, horizon: int) -> list[int]:
        """The marks that are still to come, and then the horizon."""
        return [*self.marks[(done < self.marks) & (self.marks < horizon)].tolist(), horizon]

    def note(self, network: Network, cohort: Cohort) -> None:
        """If the cohort stands at a mark."""
        place = self.marks.searchsorted(cohort.iterations)
        if place < len(self.marks) and self.marks[place] == cohort.iterations:
            for name, row in self._now(network, cohort).items():
                self.ledger[name][place] = row[0]

    def _now(self, network: Network, cohort: Cohort) -> State:
        now = self._blank(1)
        now["trace"][0] = np.append(*cohort.spread(network))
        now["estimate"][...] = cohort.first_estimate(network)
        by_rank = network.world.gather(cohort.recursion.x[..., 0]) if self.spacing else []
        if by_rank:
            now["iterates"][0] = np.concatenate(by_rank)
        return now

    def trace(self, network: Network, cohort: Cohort, estimate: Array) -> Trace:
        """Up to now, when the first agent's reported ``estimate`` is known."""
        earlier, now = self.marks < cohort.iterations, self._now(network, cohort)
        now["estimate"][0] = estimate
        rows = network.world.broadcast({name: np.concatenate([self.ledger[name][earlier], now[name]]) for name in now})
        return Trace(
            iterations=[*self.marks[earlier].tolist(), cohort.iterations],
            mean=rows["trace"][:, :-1],
            disagreement=rows["trace"][:, -1],
            estimate=rows["estimate"],
            iterates=rows["iterates"] if self.spacing else None,
        )
