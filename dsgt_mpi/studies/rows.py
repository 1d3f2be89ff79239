"""A study's rows: one for each horizon, method and agent. Their table, their verdict and their curves."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING

from dsgt_mpi.regions.flags import REASONS, Flag
from dsgt_mpi.report.result import count
from dsgt_mpi.report.tables import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOTABLE_FLAGS = 0.03
"""From this share of flagged runs, the verdict gives the reason. One run in a hundred is flagged by chance."""
NOTABLE_DEPENDENCE = 0.1
"""From this share of dependent runs, the table shows it. A few in a hundred look dependent by chance."""
COSTS = {
    "iterations": ("iterations", "iterations k"),
    "rounds": ("rounds", "rounds of messages"),
    "bytes": ("bytes_sent", "bytes sent by all agents"),
}
"""What errors are drawn against: a word for the title, the row's field and the axis's label."""


@dataclass(kw_only=True)
class Row:
    """Shares are fractions of all runs. A figure is None where it is unknown."""

    iterations: int
    method: str
    agent: str
    coverage: float
    mc_error: float
    flagged: float
    coverage_unflagged: float | None = None
    """Among the runs without a flag, which are those that a user would have been given."""
    silent_miss: float
    """Missed the solution without a flag."""
    radius: float | None = None
    """The median of (the region's volume / the true region's)^(1/d)."""
    error: float | None = None
    """The median distance of the estimate from the solution."""
    mse: float | None = None
    """The mean of that distance's square."""
    covariance_error: float | None = None
    """The median distance of the estimated Σ from the true one, relative and in the Frobenius norm."""
    disagreement: float | None = None
    """The median of the root mean square distance of the agents' iterates from their mean."""
    dependent: float | None = None
    """The share whose samples showed dependence, and which used a long-run covariance."""
    effective_samples: float | None = None
    """The median number of independent samples that a run's samples are worth."""
    rounds: float | None = None
    """Of messages in one run, with the warm-up and one report."""
    bytes_sent: float | None = None
    """By all agents in those rounds."""
    recursion_bytes: float | None = None
    """The part of them that the algorithm itself sent."""
    delivered: float | None = None
    """The share of the algorithm's messages that arrived."""
    flags: dict[str, float] = field(default_factory=dict)


def percent(share: float | None) -> str:
    return number(None if share is None else 100 * share, ".1f")


def _size(value: float | None) -> str:
    """As in 950, 12.3k and 1.25M."""
    if value is None:
        return number(None, "")
    rounded = float(f"{value:.3g}")
    for prefix, unit in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= unit:
            return f"{rounded / unit:g}{prefix}"
    return f"{rounded:g}"


Columns = dict[str, Callable[[Row], str]]
"""By heading, how to fill a row's cell."""

LEADING: Columns = {
    "method": lambda row: row.method,
    "agent": lambda row: row.agent,
    "iterations": lambda row: f"{row.iterations:,}",
    "coverage %": lambda row: percent(row.coverage),
    "± MC": lambda row: percent(row.mc_error),
}


def columns_for(rows: Sequence[Row], with_links: bool) -> Columns:
    """Those on dependence and on links appear only where they have something to say."""
    columns = LEADING | {
        "flagged %": lambda row: percent(row.flagged),
        "unflagged cover %": lambda row: percent(row.coverage_unflagged),
        "silent miss %": lambda row: percent(row.silent_miss),
        "radius": lambda row: number(row.radius, ".2f" if (row.radius or 0) < 1e4 else ".0e"),
        "MSE": lambda row: number(row.mse, ".2e"),
        "rounds": lambda row: number(row.rounds, ",.0f"),
        "bytes": lambda row: _size(row.bytes_sent),
    }
    if with_links:
        columns["recursion bytes"] = lambda row: _size(row.recursion_bytes)
        columns["delivered %"] = lambda row: percent(row.delivered)
    if any((row.dependent or 0) >= NOTABLE_DEPENDENCE for row in rows):
        columns["dependent %"] = lambda row: percent(row.dependent)
        columns["effective samples"] = lambda row: number(row.effective_samples, ",.0f")
    return columns


def judge(rows: Sequence[Row], level: float, replications: int, where: Callable[..., str] = lambda row: "") -> str:
    """Which rows are further below their level than chance explains, and why runs were flagged."""
    short = [row for row in rows if row.coverage < level - 3 * (level * (1 - level) / replications) ** 0.5]
    sentences = [f"No row covers less than the nominal {100 * level:g}%, within three Monte-Carlo errors."]
    if short:
        worst = min(short, key=lambda row: row.coverage)
        sentences = [
            f"{len(short)} of {len(rows)} rows cover less than the nominal {100 * level:g}%; the lowest is "
            f"{100 * worst.coverage:.1f}%, by {worst.method} at {count(worst.iterations, 'iteration')}{where(worst)}."
        ]
    most = max(row.flagged for row in rows)
    if most >= NOTABLE_FLAGS:
        ((flag, _),) = sum((Counter(row.flags) for row in rows), Counter[str]()).most_common(1)
        sentences.append(f"Up to {most:.0%} of runs were flagged. The most common flag: {REASONS[Flag[flag.upper()]]}.")
    return "\n".join(sentences)


Grouped = Mapping[str, Mapping[str, Sequence[Row]]]
"""Rows by the title of their panel, and then by the name of their curve."""


def coverage_figure(
    grouped: Grouped,
    place: Callable[..., float],
    against: str,
    level: float,
    label: Callable[..., str] = lambda row: "",
) -> "Figure":
    """``place`` gives a row's value on the horizontal axis, and ``label`` a word to stand there."""
    from dsgt_mpi.report import curves

    def point(row: Row) -> curves.Share:
        return curves.Share(place(row), row.coverage, row.mc_error, row.flagged, label(row))

    by_panel = {
        title: {name: list(map(point, rows)) for name, rows in named.items()} for title, named in grouped.items()
    }
    return curves.coverage(by_panel, against, level)


def error_figure(grouped: Grouped, place: Callable[..., float | None], against: str) -> "Figure":
    from dsgt_mpi.report import curves

    by_panel = {
        title: {name: [(place(row), row.mse) for row in rows] for name, rows in named.items()}
        for title, named in grouped.items()
    }
    return curves.errors(by_panel, against, "mean squared error")


def cost_figures(grouped: Grouped) -> dict[str, "Figure"]:
    """The error against each of the `COSTS` that is known, if the rows have several horizons."""
    rows = [row for named in grouped.values() for rows in named.values() for row in rows]
    if len({row.iterations for row in rows}) < 2:
        return {}
    return {
        f"Error against {word}": error_figure(grouped, attrgetter(name), label)
        for word, (name, label) in COSTS.items()
        if any(getattr(row, name) and row.mse for row in rows)
    }
