"""One run, in one call or a piece at a time."""

import math
import os
from typing import Any, Unpack

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import DEFAULT_TIMEOUT, connect
from dsgt_mpi.core import options
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import MAX_ITERATIONS, Options, Plan
from dsgt_mpi.report.result import Layout
from dsgt_mpi.studies.checkpoint import Checkpoint
from dsgt_mpi.studies.crew import Crew
from dsgt_mpi.studies.run_result import Regions, RunResult, Trace

MARKS = 2 ** np.arange(4, MAX_ITERATIONS.bit_length())
"""Iterations at which the iterates are noted, for the plots."""


class Run:
    """A run that can go on. Under MPI, every rank makes the same calls and gets the same results.

    Under the paper's recipe the default method is the plug-in alone, since the paper's batches need a horizon.
    """

    def __init__(self, *, comm: Any = None, timeout: float = DEFAULT_TIMEOUT, **given: Unpack[Options]) -> None:
        self._connection = comm, timeout
        with connect(comm, timeout) as world:
            self._plan = Plan.agreed(world, {"methods": "plugin", **given} if given.get("recipe") == "paper" else given)
            self._truth = self._plan.truth(world)
        self._trace = np.zeros((len(MARKS), self._plan.dim + 1))
        self._cohorts: list[Cohort] = []
        self._whole = True

    @property
    def iterations(self) -> int:
        return self._cohorts[0].iterations if self._cohorts else 0

    def advance(self, iterations: int) -> RunResult:
        """Run this many more iterations, and return the result of all so far."""
        return self._advance(iterations, None, math.inf)

    def until(self, precision: float, max_iterations: int = 10**7) -> RunResult:
        """Run until every interval of the first method is within ± ``precision``, and can be relied on."""
        precision = options.between("precision", precision, 0)
        limit = options.whole("max_iterations", max_iterations, 1)
        more = 0 if self.iterations else min(500, limit)
        while True:
            result = self.advance(more)
            width = np.ptp(result.region().intervals(), axis=1).max() / 2 if result.converged else math.inf
            if width <= precision:
                return result
            if self.iterations >= limit:
                state = f"the widest interval is ± {width:.3g}" if result.converged else result.verdict
                raise NoRegionError(
                    f"precision {precision:g} was not reached in {self.iterations:,} iterations: {state}"
                )
            growth = np.clip((width / precision) ** 2 - 0.98, 0.1, 3)
            more = min(math.ceil(growth * self.iterations), limit - self.iterations)

    def _advance(self, iterations: int, folder: str | os.PathLike[str] | None, save_every: float) -> RunResult:
        require(self._whole, "this run stopped in the middle of an iteration, and cannot go on; start a new one")
        with connect(*self._connection) as world:
            plan, network = self._plan, Network(self._plan.weights, world)
            with world.together():
                horizon = self.iterations + options.whole(
                    "iterations", iterations, int(not self._cohorts), MAX_ITERATIONS
                )
                fixed = plan.paper and "batch-means" in plan.methods and self._cohorts and iterations
                require(not fixed, "the paper's batches depend on the horizon, so a run with them cannot go on")
            job = {"command": "run", "iterations": horizon}
            with (
                Checkpoint(folder, save_every, plan, network, job, {"trace": self._trace}) as saves,
                Crew(plan, network, horizon) as crew,
            ):
                cohorts = self._cohorts or crew.cohorts(range(1), [horizon])
                saves.resume(cohorts)
                (cohort,), resumed_from = cohorts, saves.manifest.iterations
                self._cohorts, self._whole = cohorts, False
                for mark in [*MARKS[horizon > MARKS].tolist(), horizon]:
                    for _ in crew.advance(cohorts, mark, horizon):
                        if cohort.iterations == mark and mark in MARKS:
                            self._trace[MARKS.searchsorted(mark)] = np.append(*cohort.tracker.spread(network))
                        saves.poll(0, cohorts, last=cohort.iterations == horizon)
                self._whole = True

                traffic = cohort.traffic()
                findings = cohort.report(network, len(network.hosted), traffic)
                noted = (horizon > MARKS).sum()
                trace = np.vstack([world.broadcast(self._trace[:noted]), np.append(*cohort.tracker.spread(network))])
            return RunResult.of(
                {name: Regions.of(world.allgather(finding)) for name, finding in findings.items()},
                settings=plan.settings | {"iterations": horizon},
                seed=plan.seed,
                layout=Layout.of(network),
                resumed_from=resumed_from,
                terms=plan.model.terms,
                iterations=horizon,
                rounds=traffic.rounds,
                solution=self._truth.solution if self._truth else None,
                trace=Trace([*MARKS[:noted].tolist(), horizon], trace[:, :-1], trace[:, -1]),
            )


def run(
    *,
    iterations: int = 5000,
    checkpoint: str | os.PathLike[str] | None = None,
    save_every: float = 60.0,
    comm: Any = None,
    timeout: float = DEFAULT_TIMEOUT,
    **given: Unpack[Options],
) -> RunResult:
    """One run of ``iterations`` samples, or mini-batches, for each agent."""
    job = Run(comm=comm, timeout=timeout, **Options({"methods": None, **given}))
    return job._advance(iterations, checkpoint, save_every)
