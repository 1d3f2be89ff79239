"""Recipes: presets of the step rule, the estimators, the sums and the treatment of links."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from dsgt_mpi.engine.steps import USUAL_DECAY, PowerStep
from dsgt_mpi.estimators.base import Estimator
from dsgt_mpi.estimators.batch_means import EqualBatches, GrowingBatches
from dsgt_mpi.estimators.corrected import Corrected
from dsgt_mpi.estimators.online_batch_means import OnlineBatchMeans
from dsgt_mpi.estimators.plugin import Plugin
from dsgt_mpi.estimators.random_scaling import RandomScaling


class Tuning(NamedTuple):
    """What a built-in estimator may depend on."""

    dim: int
    horizons: list[int]
    decay: float
    batches: int | None


@dataclass(frozen=True)
class Recipe:
    name: str
    step: PowerStep
    warms_up: bool
    """Whether exact sums give the start, a preconditioner and limits to the step; or else nothing precedes round 0."""
    robust: bool
    """See `Protocol`."""
    estimators: dict[str, Callable[[Tuning], Estimator]]
    run_methods: tuple[str, ...]
    study_methods: tuple[str, ...]
    most_horizons: int


AUTO = Recipe(
    name="auto",
    # In units where the agents' mean Hessian is the identity. It is shortened wherever the graph or the loss needs it.
    step=PowerStep(1.5, 0.0, USUAL_DECAY),
    warms_up=True,
    robust=True,
    estimators={
        "corrected": lambda _: Corrected(),
        "plugin": lambda _: Plugin(),
        "batch-means": lambda tuning: EqualBatches(tuning.dim, tuning.batches),
        "online-batch-means": lambda tuning: OnlineBatchMeans(tuning.dim, tuning.decay, hotelling=True),
        "random-scaling": lambda _: RandomScaling(),
    },
    run_methods=("corrected",),
    study_methods=("corrected", "plugin"),
    most_horizons=1_000,
)

PAPER = Recipe(
    name="paper",
    step=PowerStep(0.1, 1.0, USUAL_DECAY),
    warms_up=False,
    robust=False,
    estimators={
        "plugin": lambda _: Plugin(),
        "batch-means": lambda tuning: GrowingBatches(tuning.horizons, tuning.decay, tuning.batches),
        "online-batch-means": lambda tuning: OnlineBatchMeans(tuning.dim, tuning.decay, hotelling=False),
        "random-scaling": lambda _: RandomScaling(),
    },
    run_methods=("plugin", "batch-means"),
    study_methods=("plugin", "batch-means"),
    most_horizons=200,  # its batch means keep sums for each
)

RECIPES = {recipe.name: recipe for recipe in (AUTO, PAPER)}
