"""A Monte-Carlo study: many runs, and how often their regions contain the solution."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import connect
from dsgt_mpi.core import options
from dsgt_mpi.core.declared import takes
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.plan import MAX_ITERATIONS, Plan
from dsgt_mpi.report.result import Layout
from dsgt_mpi.studies.checkpoint import Checkpoint
from dsgt_mpi.studies.coverage_result import CoverageResult
from dsgt_mpi.studies.manifest import saved_settings
from dsgt_mpi.studies.scheduler import Scheduler
from dsgt_mpi.studies.settings import StudyOptions
from dsgt_mpi.studies.tally import Tally


@takes(StudyOptions)
def coverage(given: StudyOptions) -> CoverageResult:
    """Judge every method at every horizon, on the same runs.

    Example:
        >>> coverage(problem="huber", iterations=[500, 2000], replications=200).to_frame()
    """
    return study(given)


def study(given: StudyOptions, examples: int = 1) -> CoverageResult:
    """``examples`` is the number of runs whose regions are kept."""
    with connect(given.comm, given.timeout) as world:
        with world.together():
            replications = options.whole("replications", given.replications, 1)
            # The default of 0.1.0 was corrected alone, and the same command must resume its checkpoints.
            if given.methods is None and saved_settings(given.checkpoint).get("methods") == ["corrected"]:
                given = replace(given, methods="corrected")
        plan = Plan.agreed(world, given, replications)
        network, truth = Network(plan.weights, world), plan.truth(world)
        with world.together():
            horizons = horizons_of(given, plan)
            require(plan.model.replicable, "a study draws many runs, so its stream must be stream(agent, rng)")
            tally = Tally(plan, network, truth, horizons, replications, examples)
        job = {"iterations": horizons, "replications": replications}

        with (
            Checkpoint(given, plan, network, job | {"examples": examples}, tally.ledger) as saves,
            Scheduler(plan, network, replications * horizons[-1]) as scheduler,
        ):
            supplied = saves.manifest.finished * horizons[-1] + saves.lanes * saves.manifest.iterations
            first, wave = saves.manifest.finished, saves.lanes or plan.sizes.wave
            while first < replications:
                lanes = range(first, min(first + wave, replications))
                _run_wave(lanes, horizons, scheduler, saves, tally)
                saves.poll(lanes.stop, [], last=lanes.stop == replications)
                first, wave = lanes.stop, plan.sizes.wave

        findings = world.broadcast(tally.summary() if world.rank == 0 else {})
        return CoverageResult(
            settings=plan.settings | job,
            seed=plan.seed,
            layout=Layout.of(network),
            resumed_from=-(-supplied // replications),
            **findings,
        )


def horizons_of(given: StudyOptions, plan: Plan) -> list[int]:
    listed = given.iterations if isinstance(given.iterations, Iterable) else [given.iterations]
    horizons = {options.whole("iterations", horizon, 1, MAX_ITERATIONS) for horizon in listed}
    most = plan.recipe.most_horizons
    if given.record_every is not None and horizons:
        spacing = options.whole("record_every", given.record_every, 1)
        require(max(horizons) // spacing <= most, f"a study may have {most:,} horizons; raise record_every")
        horizons.update(range(spacing, max(horizons), spacing))
    options.whole("the number of horizons", len(horizons), 1, most)
    return sorted(horizons)


def _run_wave(lanes: range, horizons: list[int], scheduler: Scheduler, saves: Checkpoint, tally: Tally) -> None:
    cohorts, last = scheduler.cohorts(lanes, horizons), horizons[-1]
    saves.resume(cohorts)
    for horizon in horizons:
        for _ in scheduler.advance(cohorts, horizon, horizon, lanes.start * last):
            if cohorts[0].iterations == horizon:
                scheduler.each(partial(tally.add, horizon), cohorts)
            if cohorts[0].iterations < last:
                saves.poll(lanes.start, cohorts)
