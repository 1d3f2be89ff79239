"""The options of a simulation. This module imports nothing heavy, since the command reads its flags from it."""

from dataclasses import dataclass
from typing import Any

from dsgt_mpi.core.declared import JobOptions, option


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


@dataclass(kw_only=True)
class SimulationOptions(JobOptions):
    problem: Any = option(
        "ridge", "ridge, logistic, poisson, huber or quantile, as in logistic:dim=8; or a Problem, or path.py:name."
    )
    agents: int | None = option(None, "By default the number of ranks, or 20 in one process.", type=int)
    graph: Any = option(
        "random",
        "random, ring, path, star, grid, complete, exponential, directed-ring, directed-random, "
        "one-peer-exponential, random-matching, or an edge-list file. In Python, or as path.py:name, also a NetworkX "
        "graph, a weight matrix, a list of graphs in turn, or a function of the round.",
    )
    links: Any = option(
        None,
        "What links do to messages: any of drop, fail, offline, burst, every, bits and noise, as in drop=0.2,bits=4; "
        "or a Link, or path.py:name. By default they are perfect.",
    )
    algorithm: Any = option(
        None,
        "tracking, sgd, exact-diffusion, push-pull or central; or an Algorithm, or path.py:name. "
        "By default tracking, and on a directed graph push-pull.",
    )
    recipe: str = option("auto", "auto, or paper for the paper's step, estimators and cut-off.")
    methods: Any = option(
        None,
        "Any of corrected, plugin, batch-means, online-batch-means and random-scaling, with commas; or an Estimator, "
        "or path.py:name. By default corrected, in a study with plugin; under recipe paper, plugin and batch-means.",
    )
    batch_size: int = option(1, "Samples for each agent in each iteration.", type=int, metavar="B")
    start: Any = option(None, "The first point; by default 0.", type=numbers, metavar="X1,X2,…")
    batches: int | None = option(None, "For batch-means; by default the recipe chooses.", type=int, metavar="M")
    step: Any = option(
        None, "In place of the recipe's step: a constant, a function of k from 0, or path.py:name of one."
    )
    step_a: float | None = option(
        None, "Of recipe paper's step a / (k + b)^alpha; by default 0.1.", type=float, metavar="A"
    )
    step_b: float | None = option(None, "By default 1.", type=float, metavar="B")
    step_alpha: float | None = option(None, "By default 0.505. Any exponent from 0.", type=float, metavar="ALPHA")
