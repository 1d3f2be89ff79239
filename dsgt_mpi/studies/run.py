"""One run, in one call or a piece at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import connect
from dsgt_mpi.core import options
from dsgt_mpi.core.declared import declared, initialises, takes
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import MAX_ITERATIONS, Plan
from dsgt_mpi.estimators.batch_means import GrowingBatches
from dsgt_mpi.report.result import Layout
from dsgt_mpi.studies.checkpoint import Checkpoint
from dsgt_mpi.studies.recorder import Recorder
from dsgt_mpi.studies.run_result import Regions, RunResult
from dsgt_mpi.studies.scheduler import Scheduler
from dsgt_mpi.studies.settings import OngoingRunOptions, RunOptions, SaveOptions

FIRST_PIECE = 500
"""Iterations that `Run.until` takes before it first looks at the intervals."""
LEAST_GROWTH, MOST_GROWTH = 0.1, 3
"""Each further piece, as a share of the run so far. Early intervals are too rough to plan far ahead by."""


class _Job:
    def __init__(self, given: OngoingRunOptions) -> None:
        self._connection = given.comm, given.timeout
        with connect(*self._connection) as world:
            self._plan = Plan.agreed(world, given, replay=given.replication is not None)
            with world.together():
                self._recorder = Recorder(self._plan, given.record_every)
                number = (
                    None if given.replication is None else options.whole("replication", given.replication, 0, 10**9)
                )
                require(not number or self._plan.model.replicable, "a stream without a generator has one replication")
            self._truth = self._plan.truth(world)
        chosen = {"replication": number, "record_every": self._recorder.spacing}
        self._chosen = {name: value for name, value in chosen.items() if value is not None}
        self._lanes = range(number or 0, (number or 0) + 1)
        self._cohort: Cohort | None = None
        self._whole = True

    @property
    def iterations(self) -> int:
        return self._cohort.iterations if self._cohort else 0

    def _horizon_after(self, iterations: int) -> int:
        more = options.whole("iterations", iterations, 0 if self._cohort else 1, MAX_ITERATIONS)
        if self._cohort and more:
            fixed = any(isinstance(estimator, GrowingBatches) for estimator in self._cohort.estimators.values())
            require(not fixed, "the paper's batches depend on the horizon, so a run with them cannot go on")
        self._recorder.reserve(self.iterations + more)
        return self.iterations + more

    def _advance(self, iterations: int, saving: SaveOptions) -> RunResult:
        require(self._whole, "this run stopped in the middle of an iteration, and cannot go on; start a new one")
        with connect(*self._connection) as world:
            plan, recorder, network = self._plan, self._recorder, Network(self._plan.weights, world)
            with world.together():
                horizon = self._horizon_after(iterations)
            job = {"iterations": horizon} | self._chosen
            with (
                Checkpoint(saving, plan, network, {"command": "run"} | job, recorder.ledger) as saves,
                Scheduler(plan, network, horizon) as scheduler,
            ):
                cohort = self._cohort or scheduler.cohorts(self._lanes, [horizon])[0]
                saves.resume([cohort])
                resumed_from, self._cohort, self._whole = saves.manifest.iterations, cohort, False
                for stop in recorder.stops(cohort.iterations, horizon):
                    for _ in scheduler.advance([cohort], stop, horizon):
                        recorder.note(network, cohort)
                        saves.poll(0, [cohort], last=cohort.iterations == horizon)
                self._whole = True
                return self._result(network, cohort, job, resumed_from)

    def _result(self, network: Network, cohort: Cohort, job: dict[str, Any], resumed_from: int) -> RunResult:
        plan, report = self._plan, cohort.report(network, len(network.hosted))
        methods = {name: Regions.of(network.world.allgather(finding)) for name, finding in report.findings.items()}
        return RunResult.of(
            methods,
            settings=plan.settings | job,
            seed=plan.seed,
            layout=Layout.of(network),
            resumed_from=resumed_from,
            terms=plan.model.terms,
            iterations=cohort.iterations,
            rounds=int(report.rounds[0]),
            bytes_sent=round(report.bytes_sent[0]),
            recursion_bytes=round(report.recursion_bytes[0]),
            delivered=float(report.delivered[0]),
            dependent=bool(report.dependent[0]),
            effective_samples=float(report.effective_samples[0]),
            solution=self._truth.solution if self._truth else None,
            trace=self._recorder.trace(network, cohort, methods[plan.methods[0]].entry(1)[0]),
        )


class Run(_Job):
    """A run that can go on. Under MPI, every rank makes the same calls and gets the same results.

    Under the paper's recipe the default method is the plug-in alone, since the paper's batches need a horizon.
    """

    @initialises(OngoingRunOptions)
    def __init__(self, **given: Any) -> None:
        chosen = declared(OngoingRunOptions, **given)
        if chosen.recipe == "paper" and chosen.methods is None:
            chosen = replace(chosen, methods="plugin")
        super().__init__(chosen)

    def advance(self, iterations: int) -> RunResult:
        """Run this many more iterations, and return the result of all so far."""
        return self._advance(iterations, SaveOptions())

    def until(self, precision: float, max_iterations: int = 10**7) -> RunResult:
        """Run until every interval of the first method is within ± ``precision``, and can be relied on."""
        precision = options.between("precision", precision, 0)
        limit = options.whole("max_iterations", max_iterations, 1)
        more = 0 if self.iterations else min(FIRST_PIECE, limit)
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
            # Widths fall as 1/√k. Aim 2% beyond the goal, so as not to stop just short of it.
            growth = np.clip((width / precision) ** 2 - 0.98, LEAST_GROWTH, MOST_GROWTH)
            more = min(math.ceil(growth * self.iterations), limit - self.iterations)


@takes(RunOptions)
def run(given: RunOptions) -> RunResult:
    """One run, with a confidence region for each agent and method.

    Example:
        >>> run(problem="logistic", graph="ring", iterations=2000).region().intervals()
    """
    return _Job(given)._advance(given.iterations, given)
