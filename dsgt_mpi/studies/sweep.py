"""A coverage study for each combination of several settings."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import World, connect
from dsgt_mpi.core import options
from dsgt_mpi.core.declared import takes
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.report import command
from dsgt_mpi.report.result import Layout
from dsgt_mpi.studies import lists
from dsgt_mpi.studies.coverage import horizons_of, study
from dsgt_mpi.studies.outcomes import Outcomes, most_replications
from dsgt_mpi.studies.settings import StudyOptions
from dsgt_mpi.studies.sweep_result import SweepResult, SweepRow
from dsgt_mpi.studies.sweep_settings import JUDGED_TOGETHER, SINGLE, SweepOptions
from dsgt_mpi.studies.tally import AGENTS, require_size

MAX_STUDIES = 1_000
UNNAMED = ("your graph", "your problem", "your <lambda>")
"""Labels that do not tell objects apart. Rows add the place in the list."""
WITH_PARAMETERS = ("problem", "graph", "links")


@dataclass
class _Study:
    """One combination of values, checked and ready to run."""

    options: StudyOptions
    settings: dict[str, Any]
    layout: Layout
    methods: list[str]
    dim: int
    names: dict[str, Any]
    """What its rows call the value of each swept option."""


@takes(SweepOptions)
def sweep(given: SweepOptions) -> SweepResult:
    """A `coverage` study for each combination of values. A study that diverges gets rows that say so.

    Any option may be a list of values, or a text such as "ring,star". In a text, a parameter may have several
    values too. Each study judges all ``methods`` and ``iterations``, as in `coverage`.

    Example:
        >>> sweep(algorithm=["tracking", "sgd"], problem="logistic:heterogeneity=0,1,2", replications=200).to_frame()
    """
    with connect(given.comm, given.timeout) as world:
        with world.together():
            for name, value in vars(given).items():
                if isinstance(value, Iterator):  # which only the first study could read
                    setattr(given, name, list(value))
            listed = _listed(given)
        world.agree({"the sweep": {name: len(values) for name, values in listed.items()}})
    first = StudyOptions(**vars(given) | {name: values[0] for name, values in listed.items()})
    swept = {name: values for name, values in listed.items() if len(values) > 1}

    studies = []  # a bad setting is refused before the first study starts
    for place in itertools.product(*(range(len(values)) for values in swept.values())):
        with connect(given.comm, given.timeout) as world:  # MPI allows only so many graph communicators at a time
            studies.append(_prepare(world, first, swept, dict(zip(swept, place, strict=True))))
    return _run(studies, list(swept))


def _listed(given: SweepOptions) -> dict[str, list[Any]]:
    """The values of each option that is given as a list."""
    listed = {}
    for name, value in vars(given).items():
        if name in JUDGED_TOGETHER + SINGLE:
            continue
        if isinstance(value, str) and name != "start" and lists.expand(value) != [value]:
            value = [_number_or_text(text) for text in lists.expand(value)]
        if _is_list(name, value):
            listed[name] = [
                each for item in value for each in (lists.expand(item) if isinstance(item, str) else [item])
            ]
            require(listed[name], f"the list of {name} to sweep over is empty")
    studies = math.prod(map(len, listed.values()))
    require(studies <= MAX_STUDIES, f"a sweep may have {MAX_STUDIES:,} settings, not {studies:,}")
    return listed


def _number_or_text(text: str) -> float | str:
    number = lists.number(text)
    return text if number is None else number


def _is_list(name: str, value: Any) -> bool:
    """One ``start`` is a list already, and one ``graph`` may be a matrix."""
    if isinstance(value, np.ndarray):
        return name != "graph" and value.ndim == (2 if name == "start" else 1)
    if not isinstance(value, list | tuple | range):
        return False
    return name != "start" or any(isinstance(item, list | tuple | np.ndarray | None) for item in value)


def _prepare(world: World, given: StudyOptions, swept: Mapping[str, list[Any]], place: Mapping[str, int]) -> _Study:
    """``place`` has the position of its value in each list."""
    chosen = replace(given, **{name: swept[name][place[name]] for name in swept})
    with world.together():
        replications = options.whole("replications", chosen.replications, 1)
    plan = Plan.agreed(world, chosen, replications)
    with world.together():
        horizons = horizons_of(chosen, plan)
        require_size(plan, horizons, replications)
    settings = plan.settings | {"iterations": horizons, "replications": replications}

    names = {}
    for name in swept:
        value = getattr(chosen, name)
        names[name] = settings.get(name, value)
        if name in WITH_PARAMETERS and isinstance(value, str):
            names[name] = value
        elif names[name] in UNNAMED:
            names[name] = f"{getattr(value, 'name', '') or names[name]} {place[name] + 1}"
    return _Study(chosen, settings, Layout.of(Network(plan.weights, world)), plan.methods, plan.dim, names)


def _run(studies: list[_Study], swept: list[str]) -> SweepResult:
    all_rows = sum(len(each.settings["iterations"]) * len(each.methods) * len(AGENTS) for each in studies)
    kept = most_replications(all_rows, max(each.dim for each in studies))
    rows: list[SweepRow] = []
    outcomes: list[Outcomes | None] = []
    for number, (each, setting) in enumerate(zip(studies, _varying(studies, swept), strict=True)):
        named = {name: each.names.get(name, each.settings[name]) for name in ("problem", "graph")}
        named |= {"agents": each.layout.agents, "spectral_gap": each.layout.spectral_gap}
        named |= {"study": number, "setting": setting}
        try:
            result = study(each.options)
        except NoRegionError as error:
            for k, method, agent in itertools.product(each.settings["iterations"], each.methods, AGENTS):
                rows.append(SweepRow(iterations=k, method=method, agent=agent, failure=str(error), **named))
            outcomes.append(None)
        else:
            rows += [SweepRow(**asdict(row), **named) for row in result.rows]
            outcomes.append(result.outcomes and result.outcomes.first(kept))
    return SweepResult(
        settings=_settings(studies, swept),
        seed=studies[0].settings["seed"],
        layout=studies[0].layout,
        rows=rows,
        swept=swept,
        outcomes=outcomes,
    )


def _settings(studies: list[_Study], swept: list[str]) -> dict[str, Any]:
    """What all studies share, and the lists. A default that differs between the studies is left to them."""
    first = studies[0].settings
    settings = {name: value for name, value in first.items() if all(s.settings.get(name) == value for s in studies)}
    settings.setdefault("iterations", first["iterations"][-1:])
    for name in swept:
        settings[name] = []
        for each in studies:
            label = each.settings.get(name)
            value = label if command.is_label(label) else each.names[name]
            if value not in settings[name]:
                settings[name].append(value)
    return settings


def _varying(studies: list[_Study], swept: list[str]) -> list[dict[str, Any]]:
    """For each study, its value of each option or parameter that is not the same in all."""
    columns: dict[str, list[Any]] = {}
    for name in swept:
        values = [each.names[name] for each in studies]
        parts = lists.by_parameter(name, values) if name in WITH_PARAMETERS else {name: values}
        for key, column in parts.items():
            if any(value != column[0] for value in column):
                columns[f"{name}.{key}" if key in columns else key] = column
    return [{key: column[number] for key, column in columns.items()} for number in range(len(studies))]
