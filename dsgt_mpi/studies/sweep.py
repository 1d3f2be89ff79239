"""A coverage study for each combination of several settings."""

import itertools
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from dsgt_mpi.comm.world import DEFAULT_TIMEOUT, connect
from dsgt_mpi.core.declared import declared
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.report.result import Result, count
from dsgt_mpi.report.tables import Table
from dsgt_mpi.studies.coverage import coverage
from dsgt_mpi.studies.coverage_result import HEADER, Row, judge
from dsgt_mpi.studies.settings import StudyOptions

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SWEPT = ("problem", "graph", "agents")


@dataclass(kw_only=True)
class SweepRow(Row):
    problem: str
    graph: str
    agents: int
    spectral_gap: float


@dataclass(kw_only=True, repr=False, eq=False)
class SweepResult(Result):
    """``layout`` is that of the first study."""

    kind: ClassVar[str] = "sweep"

    rows: list[SweepRow]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(map(asdict, self.rows)).drop(columns="flags")
        return frame[[*SWEPT, *frame.columns.drop(list(SWEPT))]]

    @property
    def verdict(self) -> str:
        return judge(list(self.rows), self.settings["level"], self.settings["replications"])

    def sections(self) -> list[Table | str]:
        title = f"recipe {self.settings['recipe']}: {count(self.settings['replications'], 'run')} of each setting"
        cells = [[row.problem, row.graph, str(row.agents), *row.cells()] for row in self.rows]
        return [Table(title, [*SWEPT, *HEADER], cells, labels=5)]

    def figures(self) -> dict[str, "Figure"]:
        from dsgt_mpi.report import figures

        varied = [name for name in (*SWEPT, "iterations") if len({getattr(row, name) for row in self.rows}) > 1]
        labelled = [
            (", ".join(f"{name} {getattr(row, name)}" for name in varied or ["graph"]), row)
            for row in self.rows
            if row.agent == "first"
        ]
        return {"Coverage": figures.coverage_by_setting(labelled, self.settings["level"])}


def sweep(*, comm: Any = None, timeout: float = DEFAULT_TIMEOUT, **given: Any) -> SweepResult:
    """Takes the options of `coverage`, where ``problem``, ``graph`` and ``agents`` may each be a list or tuple."""
    swept = {name: values for name, values in given.items() if name in SWEPT and isinstance(values, list | tuple)}
    choices = [dict(zip(swept, choice, strict=True)) for choice in itertools.product(*map(enumerate, swept.values()))]
    settings = [given | {name: value for name, (_, value) in choice.items()} for choice in choices]
    with connect(comm, timeout) as world:  # a bad setting is refused before the first study starts
        with world.together():
            require(choices, "a list to sweep over is empty")
        for setting in settings:
            Plan.agreed(world, declared(StudyOptions, **setting))

    results, rows = [coverage(comm=comm, timeout=timeout, **setting) for setting in settings], []
    for choice, result in zip(choices, results, strict=True):
        named = {name: result.settings[name] for name in SWEPT}
        for name, (number, value) in choice.items():
            if name != "agents" and named[name] in ("your graph", "your problem"):
                named[name] = f"{getattr(value, 'name', '') or named[name]} {number + 1}"
        rows += [SweepRow(**asdict(row), **named, spectral_gap=result.layout.spectral_gap) for row in result.rows]
    first = results[0]
    listed = {name: list(dict.fromkeys(getattr(row, name) for row in rows)) for name in swept}
    return SweepResult(settings=first.settings | listed, seed=first.seed, layout=first.layout, rows=rows)
