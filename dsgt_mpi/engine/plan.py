"""A simulation's options, checked, turned into objects, and agreed by all ranks."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from dsgt_mpi.algorithms import ALGORITHMS
from dsgt_mpi.algorithms.base import Algorithm
from dsgt_mpi.comm.base import World
from dsgt_mpi.core import compiled, options, plugins
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine import loop, pilot, steps, trial
from dsgt_mpi.engine.outline import Outline
from dsgt_mpi.engine.protocol import Protocol
from dsgt_mpi.engine.recipes import AUTO, RECIPES, Tuning
from dsgt_mpi.engine.settings import SimulationOptions
from dsgt_mpi.engine.sizes import Sizes, Workload
from dsgt_mpi.estimators.base import Estimator
from dsgt_mpi.pooling.cells import CELLS
from dsgt_mpi.problems.base import Share, Truth
from dsgt_mpi.problems.catalogue import model_for
from dsgt_mpi.topology.changing import topology_for
from dsgt_mpi.topology.faults import faults_for

MAX_ITERATIONS = 10**12
AGENTS_IN_ONE_PROCESS = 20
"""As in the paper's experiment."""


class Plan:
    """``replications`` is None for a single run. A ``replay`` is a single run that must equal one of a study."""

    def __init__(self, given: SimulationOptions, default_agents: int, replications: int | None, replay: bool) -> None:
        self.seed = options.whole("seed", given.seed, 0, 2**63 - 1)
        self.level = options.between("level", given.level, 0, 1)
        self.batch_size = options.whole("batch_size", given.batch_size, 1, 10**7)
        self.recipe = RECIPES[options.one_of("recipe", given.recipe, RECIPES)]
        self.model = model_for(given.problem)
        self.dim = self.model.dim
        self.origin = np.zeros(self.dim) if given.start is None else options.numbers("start", given.start, (self.dim,))

        chosen = self._choose_methods(given, replications) | self._choose_step(given)
        chosen |= self._choose_protocol(given, default_agents)
        self.weights, self.faults = self.protocol.weights, self.protocol.faults
        self.agents = self.weights.agents
        self.sizes = Sizes.of(self._workload(), replications or 1, in_study=replay or replications is not None)
        self._profile: pilot.Profile | None = None

        named = {"problem": self.model.name, "agents": self.agents, "recipe": self.recipe.name, **chosen}
        named |= {"batch_size": self.batch_size, "start": None if given.start is None else self.origin.tolist()}
        named |= {"seed": self.seed, "level": self.level}
        self.settings: dict[str, Any] = {name: value for name, value in named.items() if value is not None}
        """The options that are set, as JSON can hold them."""

    @classmethod
    def agreed(
        cls, world: World, given: SimulationOptions, replications: int | None = None, replay: bool = False
    ) -> "Plan":
        with world.together():
            plan = cls(given, world.size if world.size > 1 else AGENTS_IN_ONE_PROCESS, replications, replay)
        world.agree(plan.settings | {"dim": plan.dim, "weights": plan.weights.digest, "replications": replications})
        return plan

    def _choose_methods(self, given: SimulationOptions, replications: int | None) -> dict[str, Any]:
        listed = given.methods
        if listed is None:
            listed = self.recipe.study_methods if replications else self.recipe.run_methods
        elif isinstance(listed, str):
            listed = [name.strip() for name in listed.split(",")]
        elif isinstance(listed, Estimator | type):
            listed = [listed]
        require(isinstance(listed, Iterable), f"methods must be names or Estimators, not {listed!r:.60}")

        self.own_estimators: dict[str, Estimator] = {}
        labels: dict[str, str] = {}
        for method in listed:
            if isinstance(method, str) and not plugins.is_in_file(method):
                name = options.one_of("method", method, AUTO.estimators)
                require(name in self.recipe.estimators, f"the paper's recipe has no {name} estimate; use recipe auto")
            else:
                name = plugins.label(method).removeprefix("your ").rpartition(".py:")[2]
                require(name not in labels and name not in AUTO.estimators, f"two methods have the name {name}")
                self.own_estimators[name] = plugins.instance("estimator", method, Estimator)
                trial.check_estimator(self.own_estimators[name], self.dim)
            labels[name] = plugins.label(method)
        self.methods = list(labels)
        require(self.methods, f"methods is empty; choose from {', '.join(self.recipe.estimators)}")

        self.batches = given.batches
        if self.batches is not None:
            require("batch-means" in labels, "batches is for the method batch-means, which is not among the methods")
            self.batches = options.whole("batches", self.batches, self.dim + 1 if self.recipe is AUTO else 2, 10_000)
        return {"methods": list(labels.values()), "batches": self.batches}

    def _choose_step(self, given: SimulationOptions) -> dict[str, Any]:
        self.step: steps.StepRule = self.recipe.step
        self.limits_step = self.recipe.warms_up and given.step is None
        """Whether the step is shortened to suit the network and the loss."""
        power = given.step_a, given.step_b, given.step_alpha
        if any(part is not None for part in power):
            require(given.step is None, "give either step, or step_a, step_b and step_alpha")
            require(
                not self.limits_step,
                "recipe auto chooses its own step; step_a, step_b and step_alpha need recipe paper",
            )
        if given.step is not None:
            self.step = steps.rule_for(given.step)
            constant = isinstance(self.step, steps.PowerStep) and not plugins.is_in_file(given.step)
            return {"step": float(given.step) if constant else plugins.label(given.step)}
        if self.limits_step:
            return {}

        usual = self.recipe.step
        a = options.between("step_a", usual.a if given.step_a is None else given.step_a, 0)
        b = options.between("step_b", usual.b if given.step_b is None else given.step_b, 0)
        alpha = usual.alpha if given.step_alpha is None else given.step_alpha
        require(isinstance(alpha, Real) and 0 <= alpha < math.inf, f"step_alpha must be a number from 0, not {alpha!r}")
        self.step = steps.PowerStep(a, b, float(alpha))
        return {"step_a": a, "step_b": b, "step_alpha": float(alpha)}

    def _choose_protocol(self, given: SimulationOptions, default_agents: int) -> dict[str, Any]:
        name = "tracking" if given.algorithm is None else given.algorithm
        algorithm = _algorithm_for(name)
        weights = topology_for(given.graph, given.agents, self.seed, default_agents, algorithm.equal_weights)
        if given.algorithm is None and weights.directed:  # whose weights are equal ones in any case
            name, algorithm = "push-pull", _algorithm_for("push-pull")
        require(
            not algorithm.two_way or weights.symmetric,
            f"{plugins.label(name)} needs two-way links with symmetric weights; on this graph use push-pull",
        )
        faults = faults_for(given.links, self.seed)
        self.protocol = Protocol(Outline.of(algorithm, self.dim), weights, faults, self.recipe.robust)
        graph = os.fspath(given.graph) if isinstance(given.graph, str | os.PathLike) else "your graph"
        return {"graph": graph, "links": faults.label, "algorithm": plugins.label(name)}

    def _workload(self) -> Workload:
        outline = self.protocol.outline
        vectors = 2 * len(outline.names) + len(outline.kinds) * (2 + self.protocol.places) + 4 * (self.batches or 0)
        if self.recipe.warms_up:
            vectors += 2 * CELLS  # and as many again at a report
        matrices = 2 + 4 * len(self.methods)
        quick = self.in_threads and not self.own_estimators and not isinstance(self.step, steps.FunctionStep)
        shape = self.agents, self.dim, self.batch_size, vectors, matrices
        return Workload(*shape, compiled=self.model.compiled, quick=quick, warms_up=self.recipe.warms_up)

    def estimators(self, horizons: list[int]) -> dict[str, Estimator]:
        tuning = Tuning(self.dim, horizons, self.step.decay, self.batches)
        return {name: self.own_estimators.get(name) or self.recipe.estimators[name](tuning) for name in self.methods}

    @property
    def in_threads(self) -> bool:
        """Whether blocks of replications may run on several threads. Users' code for each round runs on one."""
        return self.model.compiled and self.protocol.outline.algorithm.linear and not self.faults.has_own

    def prepare(self, world: World) -> None:
        """Load the kernels where all ranks pass, so that none compiles while another waits for its message."""
        compiled.prepare(loop.over_perfect_links if self.protocol.perfect else loop.over_imperfect_links)
        if self.recipe.warms_up:
            self.profile(world)

    def profile(self, world: World) -> pilot.Profile:
        """The first call must be made by all ranks, and rank 0 then runs the pilots for them."""
        if self._profile is None:
            found: Any = None
            with world.together():
                if world.rank == 0:
                    sharing = pilot.best_sharing(self.protocol)
                    found = sharing, pilot.profile(replace(self.protocol, sharing=sharing))
            sharing, self._profile = world.broadcast(found)
            self.protocol = replace(self.protocol, sharing=sharing)
        assert self._profile is not None
        return self._profile

    def truth(self, world: World) -> Truth | None:
        with world.together():
            truth = self.model.truth(self.agents)
        if not self.model.compiled:
            world.agree({"the solution": truth and np.array2string(truth.solution, precision=6)})
        return truth

    def share(self, agents: range, lanes: range) -> Share:
        return Share(self.seed, agents, self.agents, lanes, self.sizes.block, self.batch_size, self.sizes.chunk)


def _algorithm_for(given: Any) -> Algorithm:
    if isinstance(given, str) and not plugins.is_in_file(given):
        require("," not in given, f"algorithm takes one name, not {given!r}; to compare several, use sweep")
        return ALGORITHMS[options.one_of("algorithm", given, ALGORITHMS)]()
    return plugins.instance("algorithm", given, Algorithm)  # type: ignore[type-abstract]
