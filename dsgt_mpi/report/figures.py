"""The figures of runs and studies. They are plain Matplotlib figures, made without pyplot."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from dsgt_mpi.arrays import Array
from dsgt_mpi.inference.region import Ellipse, Region

if TYPE_CHECKING:
    from dsgt_mpi.studies.coverage_result import Row

STYLES: dict[str, dict[str, Any]] = {
    "true": {"color": "black", "linestyle": "-.", "linewidth": 1, "label": "true"},
    "first": {"color": "C0", "linewidth": 2.5, "label": "first agent"},
    "average": {"color": "C1", "linestyle": "--", "label": "agents' average"},
}


def plain(text: str) -> str:
    """Users' names, safe from Matplotlib's mathtext."""
    return text.replace("$", r"\$")


def _panels(columns: int, width: float = 3.4, height: float = 3.4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(width * columns, 5), height), layout="constrained")
    axes = figure.subplots(1, columns, squeeze=False)[0]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.locator_params(nbins=5)
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _against_iterations(axis: Any, iterations: Sequence[int]) -> None:
    axis.set(xscale="log", xlabel="iterations")
    if len(iterations) <= 8:
        axis.set_xticks(iterations, [f"{k:,}" for k in iterations])
        axis.xaxis.set_minor_formatter(NullFormatter())


def shadows(terms: Sequence[str], shapes: Mapping[str, tuple[Array, Array]], solution: Array | None) -> Figure:
    """Ellipsoids, given as (centre, cutoff · covariance), projected on the planes of the first three terms."""
    pairs = [list(pair) for pair in itertools.combinations(range(min(len(terms), 3)), 2)]
    figure, axes = _panels(len(pairs) or 1)
    for axis, pair in zip(axes, pairs or [[0]], strict=True):
        for number, (name, (centre, shape)) in enumerate(shapes.items()):
            if pairs:
                axis.plot(*Ellipse(centre[pair], shape[np.ix_(pair, pair)]).boundary().T, label=name)
            else:
                axis.errorbar(centre, number + 1, xerr=np.sqrt(np.abs(shape[0])), fmt="o", capsize=4, label=name)
                axis.set_yticks([])
        if solution is not None:
            axis.plot(*[*solution[pair], 0][:2], "k+", markersize=10, label="true solution")
        axis.set(**dict(zip(["xlabel", "ylabel"], [plain(terms[j]) for j in pair], strict=False)))
    return _with_legend(figure)


def regions(named: Mapping[str, Region], solution: Array | None) -> Figure:
    shapes = {name: (region.estimate, region.cutoff * region.covariance) for name, region in named.items()}
    return shadows(next(iter(named.values())).terms, shapes, solution)


def convergence(iterations: Sequence[int], curves: Mapping[str, Any]) -> Figure:
    figure, (axis,) = _panels(1, width=7)
    for name, values in curves.items():
        values = np.array(values, float)
        if (values > 0).any():
            axis.plot(iterations, np.where(values > 0, values, np.nan), "o-", label=name)
    axis.set(yscale="log", ylabel="distance")
    _against_iterations(axis, iterations)
    return _with_legend(figure)


def coverage(by_method: Mapping[str, Sequence["Row"]], level: float) -> Figure:
    figure, (axis,) = _panels(1, width=7)
    for number, (method, rows) in enumerate(by_method.items()):
        k, share, error = np.array([(row.iterations, 100 * row.coverage, 200 * row.mc_error) for row in rows]).T
        axis.errorbar(k * 1.02 ** (number - (len(by_method) - 1) / 2), share, error, fmt="o-", capsize=3, label=method)
    axis.axhline(100 * level, color="black", linewidth=1, linestyle=":", label="nominal")
    axis.set_ylabel("coverage %, ± 2 Monte-Carlo errors")
    _against_iterations(axis, [row.iterations for row in rows])
    return _with_legend(figure)


def coverage_by_setting(labelled: Sequence[tuple[str, "Row"]], level: float) -> Figure:
    settings, methods = (
        list(dict.fromkeys(names)) for names in zip(*((label, row.method) for label, row in labelled), strict=True)
    )
    figure, (axis,) = _panels(1, width=8, height=min(1.5 + 0.12 * (len(labelled) + len(settings)), 60))
    for number, method in enumerate(methods):
        points = [
            (100 * row.coverage, settings.index(label), 200 * row.mc_error)
            for label, row in labelled
            if row.method == method
        ]
        share, place, error = np.array(points).T
        axis.errorbar(share, place + (number - (len(methods) - 1) / 2) / 7, xerr=error, fmt="o", label=method)
    axis.axvline(100 * level, color="black", linewidth=1, linestyle=":", label="nominal")
    axis.set_yticks(range(len(settings)), map(plain, settings))
    axis.set(xlabel="coverage %, ± 2 Monte-Carlo errors", ylim=(len(settings) - 0.5, -0.5))
    return _with_legend(figure)


def densities(
    terms: Sequence[str], errors: Mapping[str, Array], spread: Array, p_values: Mapping[str, Array]
) -> Figure:
    """Kernel estimates, with Scott's bandwidth for the limit."""
    figure, axes = _panels(len(terms))
    z = np.linspace(-4, 4, 200)
    for j, axis in enumerate(axes):
        axis.plot(z * spread[j], _normal(z) / spread[j], **STYLES["true"] | {"label": "limit"})
        for agent, values in errors.items():
            width = spread[j] * len(values) ** -0.2
            density = _normal((z[:, None] * spread[j] - values[:, j]) / width).mean(axis=1) / width
            axis.plot(z * spread[j], density, **STYLES[agent])
        axis.set(xlabel=f"√k × error in {terms[j]}", ylim=0)
        axis.set_title("KS p = " + ", ".join(f"{p[j]:.2f} ({agent})" for agent, p in p_values.items()), size="medium")
    axes[0].set_ylabel("density")
    return _with_legend(figure)


def _normal(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def slices(by_horizon: Mapping[int, Mapping[str, Region]]) -> Figure:
    """Each region's cross-section through its centre, in the plane of the first two terms."""
    figure, axes = _panels(len(by_horizon))
    for axis, (horizon, named) in zip(axes, by_horizon.items(), strict=True):
        for name, region in named.items():
            if cut := region.slice(0, 1):
                axis.plot(*cut.boundary().T, **STYLES[name])
        axis.set(title=f"k = {horizon:,}", xlabel=region.terms[0], ylabel=region.terms[1])
    return _with_legend(figure)
