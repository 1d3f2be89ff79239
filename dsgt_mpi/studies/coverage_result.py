"""The result of a coverage study."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.regions.flags import REASONS, Flag
from dsgt_mpi.report.result import Result, count
from dsgt_mpi.report.tables import Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

HEADER = ["method", "agent", "iterations", "coverage %", "± MC", "flagged %", "silent miss %", "radius"]


@dataclass(kw_only=True)
class Row:
    """Shares are fractions of all runs. The other figures are medians over runs, and None where unknown."""

    iterations: int
    method: str
    agent: str
    coverage: float
    mc_error: float
    flagged: float
    silent_miss: float
    """Missed the solution without a flag."""
    radius: float | None
    """(The region's volume / the true region's)^(1/d)."""
    error: float | None
    """The estimate's distance from the solution."""
    covariance_error: float | None
    """The estimated Σ's distance from the true one, relative and in the Frobenius norm."""
    disagreement: float | None
    """The root mean square distance of the agents' iterates from their mean."""
    flags: dict[str, float]

    def cells(self) -> list[str]:
        shares = (f"{100 * share:.1f}" for share in (self.coverage, self.mc_error, self.flagged, self.silent_miss))
        radius = "" if self.radius is None else f"{self.radius:.2f}" if self.radius < 1e4 else f"{self.radius:.0e}"
        return [self.method, self.agent, f"{self.iterations:,}", *shares, radius]


@dataclass
class Examples:
    """The regions of the first runs, as (row, run, …)."""

    estimate: Array
    covariance: Array
    cutoff: Array


def judge(rows: list[Row], level: float, replications: int) -> str:
    """Which rows are further below their level than chance explains, and why runs were flagged."""
    short = [row for row in rows if row.coverage < level - 3 * (level * (1 - level) / replications) ** 0.5]
    sentences = [f"No row covers less than the nominal {100 * level:g}%, within three Monte-Carlo errors."]
    if short:
        worst = min(short, key=lambda row: row.coverage)
        sentences = [
            f"{len(short)} of {len(rows)} rows cover less than the nominal {100 * level:g}%; the lowest is "
            f"{100 * worst.coverage:.1f}%, by {worst.method} at {count(worst.iterations, 'iteration')}."
        ]
    if max(row.flagged for row in rows) >= 0.01:
        ((flag, _),) = sum((Counter(row.flags) for row in rows), Counter[str]()).most_common(1)
        sentences.append(f"The most common flag: {REASONS[Flag[flag.upper()]]}.")
    return "\n".join(sentences)


@dataclass(kw_only=True, repr=False, eq=False)
class CoverageResult(Result):
    kind: ClassVar[str] = "coverage"

    rows: list[Row]
    terms: list[str]
    solution: Array
    true_covariance: Array | None
    """Σ: the limit of the estimate's covariance times the samples per agent."""
    examples: Examples

    def row(self, method: str | None = None, iterations: int | None = None, agent: str = "first") -> Row:
        """By default, the first method at the last horizon."""
        wanted = method or self.rows[0].method, iterations or self.rows[-1].iterations, agent
        return {(row.method, row.iterations, row.agent): row for row in self.rows}[wanted]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(map(asdict, self.rows)).drop(columns="flags")

    @property
    def verdict(self) -> str:
        return judge(self.rows, self.settings["level"], self.settings["replications"])

    def sections(self) -> list[Table | str]:
        settings = self.settings
        return [
            f"{settings['problem']}, recipe {settings['recipe']}: {count(settings['replications'], 'run')}"
            f"\n{self.layout}",
            Table("", HEADER, [row.cells() for row in self.rows], labels=2),
        ]

    def figures(self) -> dict[str, "Figure"]:
        from dsgt_mpi.report import figures

        firsts = [row for row in self.rows if row.agent == "first"]
        by_method = {name: [row for row in firsts if row.method == name] for name in self.settings["methods"]}
        curves = {f"error, {name}": [row.error for row in rows] for name, rows in by_method.items()}
        curves["disagreement between agents"] = [row.disagreement for row in by_method[firsts[0].method]]
        examples = self.examples
        shapes = {
            row.method: (examples.estimate[r, 0], examples.cutoff[r, 0] * examples.covariance[r, 0])
            for r, row in enumerate(self.rows)
            if row.agent == "first" and row.iterations == firsts[-1].iterations
        }
        return {
            "Regions of the first run": figures.shadows(self.terms, shapes, self.solution),
            "Coverage": figures.coverage(by_method, self.settings["level"]),
            "Convergence": figures.convergence(self.settings["iterations"], curves),
        }
