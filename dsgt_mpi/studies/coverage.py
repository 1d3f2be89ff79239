"""A Monte-Carlo study: many runs, and how often their regions contain the solution."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import DEFAULT_TIMEOUT, connect
from dsgt_mpi.core import options
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.plan import MAX_ITERATIONS, Options, Plan
from dsgt_mpi.report.result import Layout
from dsgt_mpi.studies.checkpoint import Checkpoint
from dsgt_mpi.studies.coverage_result import CoverageResult
from dsgt_mpi.studies.crew import Crew
from dsgt_mpi.studies.tally import Tally

MAX_HORIZONS = {"auto": 1_000, "paper": 200}
"""The paper's batch means keep sums for each horizon."""


def coverage(
    *,
    iterations: int | Iterable[int] = 5000,
    replications: int = 1000,
    checkpoint: str | os.PathLike[str] | None = None,
    save_every: float = 60.0,
    comm: Any = None,
    timeout: float = DEFAULT_TIMEOUT,
    **given: Unpack[Options],
) -> CoverageResult:
    """Judge every method at every horizon in ``iterations``, on the same ``replications`` runs."""
    return study(given, iterations, replications, checkpoint, save_every, comm, timeout)


def study(
    given: Options,
    iterations: int | Iterable[int],
    replications: int,
    checkpoint: str | os.PathLike[str] | None,
    save_every: float,
    comm: Any,
    timeout: float,
    examples: int = 1,
) -> CoverageResult:
    """``examples`` is the number of runs whose regions are kept."""
    with connect(comm, timeout) as world:
        with world.together():
            listed = iterations if isinstance(iterations, Iterable) else [iterations]
            horizons = sorted({options.whole("iterations", horizon, 1, MAX_ITERATIONS) for horizon in listed})
            replications = options.whole("replications", replications, 1)
        plan = Plan.agreed(world, given, replications)
        network, truth = Network(plan.weights, world), plan.truth(world)
        with world.together():
            options.whole("the number of horizons", len(horizons), 1, MAX_HORIZONS[plan.recipe])
            require(plan.model.replicable, "a study draws many runs, so its stream must be stream(agent, rng)")
            tally = Tally(plan, network, truth, horizons, replications, examples)
        job, last = {"iterations": horizons, "replications": replications}, horizons[-1]

        with (
            Checkpoint(checkpoint, save_every, plan, network, job | {"examples": examples}, tally.ledger) as saves,
            Crew(plan, network, replications * last) as crew,
        ):
            finished, begun = saves.manifest.finished, saves.manifest.iterations
            resumed_from = -(-(finished * last + min(plan.sizes.wave, replications - finished) * begun) // replications)
            for first in range(finished, replications, plan.sizes.wave):
                lanes = range(first, min(first + plan.sizes.wave, replications))
                cohorts = crew.cohorts(lanes, horizons)
                saves.resume(cohorts)
                for horizon in horizons:
                    for _ in crew.advance(cohorts, horizon, horizon, first * last):
                        if cohorts[0].iterations == horizon:
                            crew.each(partial(tally.add, horizon), cohorts)
                        if cohorts[0].iterations < last:
                            saves.poll(first, cohorts)
                saves.poll(lanes.stop, [], last=lanes.stop == replications)

        findings = world.broadcast(tally.summary() if world.rank == 0 else {})
        return CoverageResult(
            settings=plan.settings | job,
            seed=plan.seed,
            layout=Layout.of(network),
            resumed_from=resumed_from,
            **findings,
        )
