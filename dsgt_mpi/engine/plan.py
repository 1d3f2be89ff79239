"""A simulation's settings, checked and agreed by all ranks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from dsgt_mpi.comm.world import World
from dsgt_mpi.core import options
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.sizes import Sizes
from dsgt_mpi.estimators import METHODS
from dsgt_mpi.problems.base import Model, Share, Truth
from dsgt_mpi.problems.catalogue import model_for
from dsgt_mpi.topology.weights import weights_for

MAX_ITERATIONS = 10**12
DEFAULT_METHODS = {"auto": ["corrected"], "paper": ["plugin", "batch-means"]}


class Options(TypedDict, total=False):
    """The keyword arguments that `run`, `coverage` and `sweep` share. `Plan` has their defaults."""

    problem: str | Model
    agents: int | None
    graph: Any
    recipe: str
    methods: str | Sequence[str] | None
    batch_size: int
    start: ArrayLike | None
    batches: int | None
    step_a: float | None
    step_b: float | None
    step_alpha: float | None
    seed: int
    level: float


@dataclass
class Plan:
    problem: Any = "ridge"
    agents: Any = None
    graph: Any = "random"
    recipe: str = "auto"
    methods: Any = None
    batch_size: int = 1
    start: Any = None
    batches: int | None = None
    step_a: Any = None
    step_b: Any = None
    step_alpha: Any = None
    seed: int = 0
    level: float = 0.95

    @classmethod
    def agreed(cls, world: World, given: Options, replications: int = 1) -> "Plan":
        with world.together():
            for name in given:
                options.one_of("option", name, [field.name for field in fields(cls)])
            plan = cls(**given)
            plan._check(world.size if world.size > 1 else 20, replications)
        world.agree(plan.settings | {"dim": plan.dim, "weights": plan.weights.digest, "replications": replications})
        return plan

    def _check(self, default_agents: int, replications: int) -> None:
        self.seed = options.whole("seed", self.seed, 0, 2**63 - 1)
        self.level = options.between("level", self.level, 0, 1)
        self.batch_size = options.whole("batch_size", self.batch_size, 1, 10**7)
        self.paper = options.one_of("recipe", self.recipe, DEFAULT_METHODS) == "paper"
        names = self.methods.split(",") if isinstance(self.methods, str) else self.methods
        names = DEFAULT_METHODS[self.recipe] if names is None else names
        self.methods = list(dict.fromkeys(options.one_of("method", str(name).strip(), METHODS) for name in names))
        require(self.methods, f"methods is empty; choose from {', '.join(METHODS)}")
        if self.paper:
            require("corrected" not in self.methods, "the paper's recipe has no corrected estimate; use recipe auto")
            self.step_a = options.between("step_a", 0.1 if self.step_a is None else self.step_a, 0)
            self.step_b = options.between("step_b", 1 if self.step_b is None else self.step_b, 0)
            self.step_alpha = options.between(
                "step_alpha", 0.505 if self.step_alpha is None else self.step_alpha, 0.5, 1
            )
        else:
            chosen = {self.step_a, self.step_b, self.step_alpha} != {None}
            require(not chosen, "recipe auto chooses its own step; step_a, step_b and step_alpha need recipe paper")

        self.model = model_for(self.problem)
        self.dim = self.model.dim
        self.origin = np.zeros(self.dim) if self.start is None else options.numbers("start", self.start, (self.dim,))
        if self.batches is not None:
            require(
                "batch-means" in self.methods, "batches is for the method batch-means, which is not among the methods"
            )
            self.batches = options.whole("batches", self.batches, 2 if self.paper else self.dim + 1, 10_000)
        self.weights = weights_for(self.graph, self.agents, self.seed, default_agents)
        self.agents = self.weights.agents
        self.sizes = Sizes.of(self, replications)

    def truth(self, world: World) -> Truth | None:
        with world.together():
            truth = self.model.truth(self.agents)
        if not self.model.compiled:
            world.agree({"the solution": truth and np.array2string(truth.solution, precision=6)})
        return truth

    def share(self, agents: range, lanes: range) -> Share:
        return Share(self.seed, agents, self.agents, lanes, self.sizes.block, self.batch_size, self.sizes.chunk)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that are set, as JSON can hold them."""
        graph = os.fspath(self.graph) if isinstance(self.graph, str | os.PathLike) else "your graph"
        start = None if self.start is None else self.origin.tolist()
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        given |= {"problem": self.model.name, "graph": graph, "start": start}
        return {name: value for name, value in given.items() if value is not None}
