"""The figures of a fit: intervals side by side."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from dsgt_mpi.report.canvas import plain

ROW_HEIGHT = 0.28
"""In inches."""
MAX_SITES = 60
"""More rows than these cannot be read in one figure."""


def intervals(frame: pd.DataFrame, label: str) -> Figure:
    """One row for each of the frame's terms."""
    figure = _rows(frame.term, label)
    axes, positions = figure.axes[0], range(len(frame))
    axes.axvline(0, color="0.6", linewidth=1)
    axes.hlines(positions, frame.lower, frame.upper)
    axes.plot(frame.estimate, positions, "o", markersize=4)
    return figure


def forest(sites: pd.DataFrame, combined: pd.DataFrame, weights: pd.Series, ratio: str, label: str) -> Figure:
    """A square for each site, whose area is its weight, and a diamond for each combined estimate."""
    if len(sites) > MAX_SITES:
        label += f" (the {MAX_SITES} most precise of {len(sites)} sites)"
        sites = sites.loc[weights.nlargest(MAX_SITES).index.sort_values()]
    frame = pd.concat([sites, combined])
    names = ["ratio", "ratio_lower", "ratio_upper"] if ratio else ["estimate", "lower", "upper"]
    values = frame[names].to_numpy()
    figure = _rows(frame.term, label)
    axes, count = figure.axes[0], len(sites)
    axes.axvline(1 if ratio else 0, color="0.6", linewidth=1)

    drawn = np.clip(values, 1e-12, 1e12) if ratio else values
    axes.hlines(range(count), drawn[:count, 1], drawn[:count, 2], color="C0")
    axes.scatter(drawn[:count, 0], range(count), 10 + 80 * weights[sites.index] / weights.max(), "C0", marker="s")
    for row, (centre, lower, upper) in enumerate(drawn[count:], count):
        axes.fill([lower, centre, upper, centre], [row, row - 0.3, row, row + 0.3], color="C1")
    if ratio:
        _ratio_scale(figure)

    numbers = axes.secondary_yaxis("right")
    numbers.set_ticks(range(len(frame)), [f"{x:.3g} ({low:.3g} to {high:.3g})" for x, low, high in values])
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    return figure


def _rows(names: pd.Series, label: str) -> Figure:
    figure = Figure(figsize=(7, 1.2 + ROW_HEIGHT * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_yticks(range(len(names)), [plain(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel(plain(label))
    return figure


def _ratio_scale(figure: Figure) -> None:
    """Logarithmic, with plain numbers at as many ticks as there is room for."""
    axes = figure.axes[0]
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high < 4 * low:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    elif high < 300 * low:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
