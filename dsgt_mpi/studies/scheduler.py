"""Cohorts at work: threads, slices of iterations and the progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from dsgt_mpi.comm import threads
from dsgt_mpi.comm.network import Network
from dsgt_mpi.engine.auto import AutoCohort
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.paper import PaperCohort
from dsgt_mpi.engine.plan import Plan

T = TypeVar("T")


class Scheduler(ExitStack):
    """In one process each block of replications is a cohort, and threads share them out.

    Under MPI a whole wave is one cohort, so that a round is one message.
    """

    def __init__(self, plan: Plan, network: Network, work: int) -> None:
        """``work`` is the job's replications times its iterations."""
        super().__init__()
        plan.prepare(network.world)
        # Once glibc has freed a block this large, it reuses smaller ones and does not fault in new pages: mallopt(3).
        np.empty(30 * 2**20, np.uint8)
        self.plan, self.network = plan, network
        spread = self.enter_context(threads.mapping(network.world))
        self.map: threads.Map = spread if plan.in_threads and plan.sizes.wave > plan.sizes.block else map
        self.bar: Any = None
        if network.world.rank == 0 and sys.stderr.isatty():
            from tqdm import tqdm

            shape = "{percentage:3.0f}% {bar} {elapsed} so far, {remaining} to go"
            self.bar = self.enter_context(tqdm(total=work, bar_format=shape, delay=0.5, leave=False))

    def cohorts(self, lanes: range, horizons: list[int]) -> list[Cohort]:
        plan, world = self.plan, self.network.world
        groups = plan.share(self.network.hosted, lanes).blocks() if world.size == 1 else [lanes]
        kind = AutoCohort if plan.recipe.warms_up else PaperCohort
        with world.together():
            return [kind(plan, self.network, group, horizons) for group in groups]

    def each(self, function: Callable[[Cohort], T], cohorts: Sequence[Cohort]) -> list[T]:
        return list(self.map(function, cohorts))

    def advance(self, cohorts: Sequence[Cohort], until: int, horizon: int, before: int = 0) -> Iterator[None]:
        """Run up to ``until``, and yield after each slice. ``before`` is the work of earlier waves."""
        while (done := cohorts[0].iterations) < until:
            stop = min(until, (done // self.plan.sizes.slice + 1) * self.plan.sizes.slice)
            self.each(lambda cohort: cohort.advance(self.network, stop, horizon), cohorts)  # noqa: B023
            if self.bar is not None:
                self.bar.update(before + stop * sum(len(cohort.lanes) for cohort in cohorts) - self.bar.n)
            yield
