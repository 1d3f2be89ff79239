"""Coverage and error, against a number or by setting. Colour, marker and line all tell curves apart, for print."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter

from dsgt_mpi.report.canvas import panels, plain, with_legend

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
"""Okabe and Ito's, which readers with any common colour blindness can tell apart."""
MARKERS = "osD^vP"
LINES = ["-", "--", "-.", (0, (4, 1, 1, 1, 1, 1))]
COVERAGE_LABEL = "coverage, % (± 2 s.e.)"
MAX_TICKS = 7
"""Up to this many values each get a tick."""
MAX_MARKERS = 30
MAX_LABELS = 8
"""More labels at the foot of a figure would run into each other."""
LOG_RANGE = 5
"""Positive values that span this factor get a logarithmic axis."""


class Share(NamedTuple):
    """A point of a coverage figure. All but ``x`` are fractions."""

    x: Any
    coverage: float
    mc_error: float
    flagged: float
    label: str = ""


Curves = Mapping[str, Sequence[tuple[float | None, float | None]]]
"""By name, the points (x, y) of each curve. Unknown ones are left out."""


def coverage(by_panel: Mapping[str, Mapping[str, Sequence[Share]]], against: str, level: float) -> Figure:
    """A column for each panel, with its curves' coverage above and their flagged shares below."""
    figure = Figure(figsize=(_width(len(by_panel)) * len(by_panel), 4), layout="constrained")
    columns = figure.subplots(2, len(by_panel), squeeze=False, sharex=True, sharey="row", height_ratios=[3, 1]).T
    styles = _styles(by_panel)
    points = [point for curves in by_panel.values() for curve in curves.values() for point in curve]
    labels = {point.x: point.label for point in points if point.label}
    if len(labels) > MAX_LABELS:
        labels = {}
    for (title, curves), (above, below) in zip(by_panel.items(), columns, strict=True):
        for name, curve in curves.items():
            x, covered, error, flagged = np.array(sorted(point[:4] for point in curve)).T
            style = _thinned(styles[name], len(x))
            above.plot(x, 100 * covered, label=plain(name), **style)
            above.vlines(x, 100 * (covered - 2 * error), 100 * (covered + 2 * error), style["color"], linewidth=1)
            below.plot(x, 100 * flagged, **style)
        for place, label in labels.items():
            at_foot = {"xycoords": ("data", "axes fraction"), "rotation": 90, "ha": "center", "va": "bottom"}
            above.annotate(plain(label), (place, 0.02), size="small", color="0.4", **at_foot)
        above.axhline(100 * level, **_nominal(level))
        above.set_title(plain(title), size="medium")
        _horizontal_axis(below, against, [point.x for point in points])
    columns[0, 0].set_ylabel(COVERAGE_LABEL)
    columns[0, 1].set(ylabel="flagged, %", ylim=_flagged_limits(points))
    if labels:
        low, high = columns[0, 0].get_ylim()
        columns[0, 0].set_ylim(low - 0.3 * (high - low), high)  # room for the labels
    for axis in figure.axes:
        axis.spines[["top", "right"]].set_visible(False)
    figure.align_ylabels()
    return with_legend(figure)


def coverage_by_setting(
    curves: Mapping[str, Sequence[Share]], settings: Sequence[str], level: float, title: str
) -> Figure:
    """A line for each of ``settings``, which the points' ``x`` name."""
    height = min(1.2 + 0.13 * len(settings) * (len(curves) + 1), 60)
    figure = Figure(figsize=(5 + 0.075 * max(map(len, settings)), height), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    styles, gap = _styles({title: curves}), 1 / (len(curves) + 2)
    for number, (name, curve) in enumerate(curves.items()):
        places = np.array([settings.index(point.x) for point in curve]) + gap * (number - (len(curves) - 1) / 2)
        covered, error, flagged = 100 * np.array([point[1:4] for point in curve]).T
        style = styles[name] | {"linestyle": "none"}
        left.errorbar(covered, places, xerr=2 * error, label=plain(name), **style)
        right.barh(places, flagged, gap, color=style["color"])
    left.axvline(100 * level, **_nominal(level))
    left.set_yticks(range(len(settings)), [plain(setting) for setting in settings])
    left.set(xlabel=COVERAGE_LABEL, ylim=(len(settings) - 0.5, -0.5))
    left.set_title(plain(title), size="medium")
    right.set(
        xlabel="flagged, %", xlim=(0, _flagged_limits([point for curve in curves.values() for point in curve])[1])
    )
    for axis in (left, right):
        axis.spines[["top", "right"]].set_visible(False)
    return with_legend(figure)


def errors(by_panel: Mapping[str, Curves], against: str, measure: str) -> Figure:
    """Positive quantities, on a logarithmic axis that the panels share."""
    figure, axes = panels(len(by_panel), width=_width(len(by_panel)), height=3.3, shared=True)
    styles, places = _styles(by_panel), []
    for (title, curves), axis in zip(by_panel.items(), axes, strict=True):
        for name, curve in curves.items():
            known = sorted((x, y) for x, y in curve if x is not None and y is not None and 0 < y < np.inf)
            if known:
                axis.plot(*zip(*known, strict=True), label=plain(name), **_thinned(styles[name], len(known)))
                places += [x for x, _ in known]
        axis.set_title(plain(title), size="medium")
    for axis in axes:
        _horizontal_axis(axis, against, places)
    axes[0].set(yscale="log", ylabel=measure)
    return with_legend(figure)


def _width(columns: int) -> float:
    """Inches for each panel, so that one or two fit across a page."""
    return 5.5 if columns == 1 else 3.4


def _styles(by_panel: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """A curve's name has one look in all panels. Markers are hollow, since curves often coincide."""
    names = dict.fromkeys(name for curves in by_panel.values() for name in curves)
    common = {"fillstyle": "none", "markersize": 5, "linewidth": 1.3}
    looks = zip(names, cycle(COLOURS), cycle(MARKERS), cycle(LINES))
    return {
        name: common | {"color": colour, "marker": marker, "linestyle": line} for name, colour, marker, line in looks
    }


def _thinned(style: dict[str, Any], points: int) -> dict[str, Any]:
    return style | {"markevery": 0.1} if points > MAX_MARKERS else style


def _nominal(level: float) -> dict[str, Any]:
    return {"color": "black", "linewidth": 1, "linestyle": ":", "label": f"nominal {100 * level:g}%"}


def _flagged_limits(points: Sequence[Share]) -> tuple[float, float]:
    """At least up to 10%, so that a few flags do not look like many."""
    top = max(10, 100 * max(point.flagged for point in points))
    return -0.12 * top, 1.12 * top


def _horizontal_axis(axis: Any, label: str, values: Sequence[float]) -> None:
    distinct = sorted(set(values))
    axis.set_xlabel(plain(label))
    if not distinct:
        return
    logarithmic = distinct[0] > 0 and distinct[-1] >= LOG_RANGE * distinct[0]
    if logarithmic:
        axis.set_xscale("log")
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 3) if distinct[-1] < 100 * distinct[0] else (1,), numticks=6))
        axis.xaxis.set_minor_formatter(NullFormatter())
    places = np.log(distinct) if logarithmic else np.array(distinct)
    if len(distinct) <= MAX_TICKS and (np.diff(places) >= np.ptp(places) / MAX_TICKS).all():
        axis.set_xticks(distinct)
        axis.set_xticks([], minor=True)
    axis.xaxis.set_major_formatter(FuncFormatter(_tick))


def _tick(value: float, _: Any) -> str:
    """As in 0.025, 2,000 and 1.5M."""
    if abs(value) >= 1e5:
        return EngFormatter(sep="").format_eng(float(f"{value:.3g}"))
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
