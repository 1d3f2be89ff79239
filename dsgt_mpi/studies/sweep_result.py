"""The result of a sweep: the rows of all its studies, each with its setting."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import groupby
from numbers import Real
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from dsgt_mpi.core.errors import require
from dsgt_mpi.report import command
from dsgt_mpi.report.result import count
from dsgt_mpi.report.tables import Table
from dsgt_mpi.studies.outcomes import Outcomes, warn_if_cut
from dsgt_mpi.studies.rows import Grouped, Row, columns_for, cost_figures, coverage_figure, error_figure, judge
from dsgt_mpi.studies.study_result import NOT_KEPT, StudyResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

ALWAYS_NAMED = ("problem", "graph", "agents")


@dataclass(kw_only=True)
class SweepRow(Row):
    """The rows of a study that gave no result, as when it diverged, have its ``failure`` and no figures."""

    coverage: float | None = None  # type: ignore[assignment]
    mc_error: float | None = None  # type: ignore[assignment]
    flagged: float | None = None  # type: ignore[assignment]
    silent_miss: float | None = None  # type: ignore[assignment]
    problem: str
    graph: str
    agents: int
    spectral_gap: float | None
    study: int
    """The number of its study, from 0."""
    setting: dict[str, Any]
    """Its value of each option or parameter that varies, such as ``{"graph": "ring", "drop": 0.2}``."""
    failure: str | None = None

    def label(self, leaving: Sequence[str] = ()) -> str:
        """Its setting in words, as in "ring, drop 0.2"."""
        words = [
            value if isinstance(value, str) and name in ("problem", "graph", "algorithm") else f"{name} {_text(value)}"
            for name, value in self.setting.items()
            if name not in leaving
        ]
        return ", ".join(words)


def _text(value: Any, exact: bool = False) -> str:
    if isinstance(value, list):
        return ",".join(_text(item, exact) for item in value)
    if isinstance(value, float) and not exact:
        return f"{value:.6g}"
    return "none" if value is None else str(value)


@dataclass(kw_only=True, repr=False, eq=False)
class SweepResult(StudyResult):
    """``layout`` is that of the first study."""

    kind: ClassVar[str] = "sweep"

    rows: list[SweepRow]
    swept: list[str]
    """The options whose entry in ``settings`` is a list of the values that they took."""
    outcomes: list[Outcomes | None] = field(default_factory=list)
    """For each study."""

    @classmethod
    def upgrade(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        rows, settings = content["rows"], content["settings"]
        varied = [name for name in ALWAYS_NAMED if len({row[name] for row in rows}) > 1]
        if "agents" in varied and not isinstance(settings["agents"], list):  # each edge list set its own
            settings["agents"] = None
        rows_of_a_study = 2 * len(settings["methods"]) * len(settings["iterations"])
        for place, row in enumerate(rows):
            row |= {"study": place // rows_of_a_study, "setting": {name: row[name] for name in varied}}
        return super().upgrade(content, version) | {"swept": [n for n in ALWAYS_NAMED if isinstance(settings[n], list)]}

    def _studies(self) -> list[list[SweepRow]]:
        return [list(rows) for _, rows in groupby(self.rows, lambda row: row.study)]

    def _finished(self) -> list[SweepRow]:
        return [row for row in self.rows if not row.failure]

    def _leading(self, row: SweepRow) -> dict[str, Any]:
        """A table's first columns."""
        varied = {name: _text(value) if isinstance(value, list) else value for name, value in row.setting.items()}
        return {name: getattr(row, name) for name in ALWAYS_NAMED} | {
            name: value for name, value in varied.items() if name not in ALWAYS_NAMED
        }

    def to_frame(self) -> "pd.DataFrame":
        """The rows as a table, with a column for each option or parameter that varies."""
        import pandas as pd

        frame = pd.DataFrame(self._leading(row) | asdict(row) for row in self.rows)
        return frame.drop(columns=["flags", "setting", "study"])

    def replications(self) -> "pd.DataFrame":
        """As `CoverageResult.replications`, after the columns of the setting. Studies that failed have no lines."""
        import pandas as pd

        require(self.outcomes, NOT_KEPT)
        frames = []
        for rows, outcomes in zip(self._studies(), self.outcomes, strict=True):
            if outcomes:
                frame = outcomes.to_frame(rows)
                frames.append(pd.DataFrame(self._leading(rows[0]), frame.index).join(frame))
        if not frames:
            return pd.DataFrame(columns=["replication", "iterations", "method", "agent", "covered", "flag"])
        warn_if_cut([outcomes for outcomes in self.outcomes if outcomes], self._fewest_replications())
        return pd.concat(frames, ignore_index=True)

    def check(self) -> None:
        StudyResult.check(self)
        for rows, outcomes in zip(self._studies(), self.outcomes, strict=bool(self.outcomes)):
            if outcomes:
                outcomes.check(len(rows))

    def _values(self, name: str) -> list[Any]:
        return self.settings[name] if name in self.swept else [self.settings[name]]

    def _fewest_replications(self) -> int:
        return min(self._values("replications"))

    def _by(self, name: str, rows: Sequence[SweepRow]) -> dict[Any, list[SweepRow]]:
        """The rows for each value of an option."""
        groups: dict[Any, list[SweepRow]] = {}
        for row in rows:
            groups.setdefault(row.setting.get(name, self._values(name)[0]), []).append(row)
        return groups

    @property
    def reliable(self) -> bool:
        return bool(self._finished())

    @property
    def verdict(self) -> str:
        failed = [rows[0] for rows in self._studies() if rows[0].failure]
        lines = []
        if failed:
            lines.append(f"{len(failed)} of {count(len(self._studies()), 'setting')} gave no result.")
            lines += [f"{row.label() or row.problem}: {row.failure}" for row in failed]
        for level, at_level in self._by("level", self._finished()).items():
            for replications, rows in self._by("replications", at_level).items():
                lines.append(judge(rows, level, replications, lambda row: f" ({row.label()})" if row.setting else ""))
        return "\n".join(dict.fromkeys(lines))

    def sections(self) -> list[Table | str]:
        names = list(self.rows[0].setting)
        columns = columns_for(self.rows, with_links=any(self._values("links")) if "links" in self.settings else False)
        cells = []
        for row in self.rows:
            line = {heading: cell(row) for heading, cell in columns.items()}
            if row.failure:
                line["coverage %"] = "diverged" if "diverged" in row.failure else "failed"
            cells.append([*(_text(row.setting[name]) for name in names), *line.values()])
        common = [
            f"{name} {_text(self._values(name)[0])}"
            for name in ("algorithm", *ALWAYS_NAMED, "links", "recipe", "replications")
            if self.settings.get(name) and len(self._values(name)) == 1 and name not in names
        ]
        return [Table(", ".join(common), [*names, *columns], cells, labels=len(names) + 2)]

    def command_words(self) -> list[str]:
        words = [self.kind, *command.words({n: v for n, v in self.settings.items() if n not in self.swept})]
        for name in self.swept:
            texts = [_text(value, exact=True) for value in self.settings[name]]
            flag = "--" + name.replace("_", "-")
            if any(text.startswith("-") for text in texts):
                words += [f"{flag}={text}" for text in texts]
            else:
                words += [flag, *texts]
        return words

    def graph_figures(self) -> dict[str, "Figure"]:
        return {f"{title} of the first study": figure for title, figure in StudyResult.graph_figures(self).items()}

    def figures(self) -> dict[str, "Figure"]:
        """Of the first agent: coverage by setting, and coverage and error against each number that varies."""
        drawn: dict[str, Figure] = {}
        levels = self._by("level", [row for row in self._finished() if row.agent == "first"])
        for level, rows in levels.items():
            suffix = f" at level {level:g}" if len(levels) > 1 else ""
            drawn |= {title + suffix: figure for title, figure in _figures(rows, level).items()}
        return drawn


def _figures(rows: list[SweepRow], level: float) -> dict[str, "Figure"]:
    last = max(row.iterations for row in rows)
    final = [row for row in rows if row.iterations == last]
    drawn = {"Coverage": _by_setting(final, level)}

    for name in rows[0].setting:
        numeric = [row for row in final if isinstance(row.setting[name], Real)]
        if len({row.setting[name] for row in numeric}) > 1 and name != "seed":
            grouped, place = _grouped(numeric, [name], last), partial(_value, name)
            drawn[f"Coverage against {name}"] = coverage_figure(grouped, place, name, level)
            drawn[f"Error against {name}"] = error_figure(grouped, place, name)

    with_gap = [row for row in final if row.spectral_gap]
    if len({f"{row.spectral_gap:.6g}" for row in with_gap}) > 1:
        drawn["Coverage against the spectral gap"], drawn["Error against the spectral gap"] = _by_gap(with_gap, level)

    if len(final) < len(rows):
        grouped = _grouped(rows, [], None)
        drawn["Coverage against iterations"] = coverage_figure(
            grouped, lambda row: row.iterations, "iterations k", level
        )
        drawn |= cost_figures(grouped)
    return drawn


def _value(name: str, row: SweepRow) -> float:
    return row.setting[name]


def _grouped(rows: list[SweepRow], along: Sequence[str], horizon: int | None) -> Grouped:
    """A curve for each setting of what does not vary ``along`` it. If there are several, a panel for each method."""
    suffix = f"first agent, k = {horizon:,}" if horizon else "first agent"
    several = len({row.label(along) for row in rows}) > 1
    grouped: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        title, name = (f"{row.method}, {suffix}", row.label(along)) if several else (suffix, row.method)
        grouped.setdefault(title, {}).setdefault(name, []).append(row)
    return grouped


def _by_gap(rows: list[SweepRow], level: float) -> tuple["Figure", "Figure"]:
    """Each curve runs over the graphs, with the numbers of agents or the seeds that also change the gap."""
    along = [name for name in rows[0].setting if name in ("graph", "agents", "seed", "p")]
    others = [name for name in rows[0].setting if name not in along]
    grouped = _grouped(rows, along, rows[0].iterations)
    gap: Callable[[SweepRow], Any] = attrgetter("spectral_gap")
    return (
        coverage_figure(grouped, gap, "spectral gap", level, lambda row: row.label(others)),
        error_figure(grouped, gap, "spectral gap"),
    )


def _by_setting(rows: list[SweepRow], level: float) -> "Figure":
    from dsgt_mpi.report import curves

    by_method: dict[str, list[curves.Share]] = {}
    for row in rows:
        point = curves.Share(row.label() or row.problem, row.coverage or 0, row.mc_error or 0, row.flagged or 0)
        by_method.setdefault(row.method, []).append(point)
    settings = list(dict.fromkeys(row.label() or row.problem for row in rows))
    return curves.coverage_by_setting(by_method, settings, level, f"first agent, k = {rows[0].iterations:,}")
