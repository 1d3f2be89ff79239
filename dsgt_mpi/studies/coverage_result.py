"""The result of a coverage study."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.report.result import count
from dsgt_mpi.report.tables import Table
from dsgt_mpi.studies.outcomes import Outcomes, warn_if_cut
from dsgt_mpi.studies.rows import Row, columns_for, cost_figures, coverage_figure, judge
from dsgt_mpi.studies.study_result import NOT_KEPT, StudyResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass
class Examples:
    """The regions of the first runs, as (row, run, …)."""

    estimate: Array
    covariance: Array
    cutoff: Array


@dataclass(kw_only=True, repr=False, eq=False)
class CoverageResult(StudyResult):
    kind: ClassVar[str] = "coverage"

    rows: list[Row]
    terms: list[str]
    solution: Array
    true_covariance: Array | None
    """Σ: the limit of the estimate's covariance times the samples per agent."""
    examples: Examples
    outcomes: Outcomes | None = None

    def row(self, method: str | None = None, iterations: int | None = None, agent: str = "first") -> Row:
        """By default, the first method at the last horizon."""
        wanted = method or self.rows[0].method, iterations or self.rows[-1].iterations, agent
        return {(row.method, row.iterations, row.agent): row for row in self.rows}[wanted]

    def to_frame(self) -> "pd.DataFrame":
        """The rows, as a table."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.rows)).drop(columns="flags")

    def replications(self) -> "pd.DataFrame":
        """A line for each ``replication``, horizon (``iterations``), ``method`` and ``agent``.

        It has ``covered``, ``flagged`` and the ``flag``'s name, the ``error`` (the distance from the solution),
        ``radius``, ``effective_samples``, and for each term such as x1, ``estimate_x1`` and ``std_error_x1``.
        """
        if self.outcomes is None:
            raise InputError(NOT_KEPT)
        warn_if_cut([self.outcomes], self.settings["replications"])
        return self.outcomes.to_frame(self.rows)

    def check(self) -> None:
        StudyResult.check(self)
        require(self.examples.estimate.shape[::2] == (len(self.rows), len(self.terms)), "its examples do not match")
        if self.outcomes:
            self.outcomes.check(len(self.rows))

    @property
    def verdict(self) -> str:
        return judge(self.rows, self.settings["level"], self.settings["replications"])

    def sections(self) -> list[Table | str]:
        settings = self.settings
        columns = columns_for(self.rows, with_links=bool(settings.get("links")))
        cells = [[cell(row) for cell in columns.values()] for row in self.rows]
        return [
            f"{self._subject()}, recipe {settings['recipe']}: {count(settings['replications'], 'run')}\n{self.layout}",
            Table("", list(columns), cells, labels=2),
        ]

    def figures(self) -> dict[str, "Figure"]:
        """Of the first agent. With several horizons they include the error against iterations, rounds and bytes."""
        from dsgt_mpi.report import figures

        by_method: dict[str, list[Row]] = {}
        for row in self.rows:
            if row.agent == "first":
                by_method.setdefault(row.method, []).append(row)
        title, last, examples = f"{self._subject()}, first agent", self.rows[-1].iterations, self.examples
        grouped, level = {title: by_method}, self.settings["level"]

        shapes = {
            row.method: (examples.estimate[r, 0], examples.cutoff[r, 0] * examples.covariance[r, 0])
            for r, row in enumerate(self.rows)
            if row.agent == "first" and row.iterations == last
        }
        distances = {f"median error, {method}": [row.error for row in rows] for method, rows in by_method.items()}
        distances["disagreement between agents"] = [row.disagreement for row in by_method[self.rows[0].method]]
        return {
            "Regions of the first run": figures.shadows(self.terms, shapes, self.solution, f"{title}, k = {last:,}"),
            "Coverage": coverage_figure(grouped, lambda row: row.iterations, "iterations k", level),
            "Convergence": figures.convergence(self.settings["iterations"], distances, title),
            **cost_figures(grouped),
        }
