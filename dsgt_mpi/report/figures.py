"""The figures of runs and studies. They are plain Matplotlib figures, made without pyplot."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.regions.region import Ellipse, Region
from dsgt_mpi.report.canvas import panels, plain, with_legend

STYLES: dict[str, dict[str, Any]] = {
    "true": {"color": "black", "linestyle": "-.", "linewidth": 1, "label": "true"},
    "first": {"color": "C0", "linewidth": 4, "alpha": 0.45, "label": "first agent"},
    "average": {"color": "C3", "linewidth": 1.2, "label": "agents' average"},
}


def _against_iterations(axis: Any, iterations: Sequence[int]) -> None:
    axis.set(xscale="log", xlabel="iterations")
    if len(iterations) <= 8:
        axis.set_xticks(iterations, [f"{k:,}" for k in iterations])
        axis.set_xticks([], minor=True)


def shadows(terms: Sequence[str], shapes: Mapping[str, tuple[Array, Array]], solution: Array | None) -> Figure:
    """Ellipsoids, given as (centre, cutoff · covariance), projected on the planes of the first three terms."""
    pairs = [list(pair) for pair in itertools.combinations(range(min(len(terms), 3)), 2)]
    figure, axes = panels(len(pairs)) if pairs else panels(1, width=7, height=1.3 + 0.3 * len(shapes))
    for axis, pair in zip(axes, pairs or [[0]], strict=True):
        for number, (name, (centre, shape)) in enumerate(shapes.items()):
            if pairs:
                axis.plot(*Ellipse(centre[pair], shape[np.ix_(pair, pair)]).boundary().T, label=name)
            else:
                axis.errorbar(centre, number, xerr=np.sqrt(np.abs(shape[0])), fmt="o", capsize=4, label=name)
                axis.set(yticks=[], ylim=(len(shapes) - 0.5, -0.5))
        if solution is not None and pairs:
            axis.plot(*solution[pair], "k+", markersize=10, label="true solution")
        elif solution is not None:
            axis.axvline(solution[0], color="black", linewidth=1, linestyle=":", label="true solution")
        axis.set(**dict(zip(["xlabel", "ylabel"], [plain(terms[j]) for j in pair], strict=False)))
    return with_legend(figure)


def regions(named: Mapping[str, Region], solution: Array | None) -> Figure:
    shapes = {name: (region.estimate, region.cutoff * region.covariance) for name, region in named.items()}
    return shadows(next(iter(named.values())).terms, shapes, solution)


def convergence(iterations: Sequence[int], curves: Mapping[str, Any]) -> Figure:
    figure, (axis,) = panels(1, width=7)
    for (name, values), marker in zip(curves.items(), itertools.cycle("osD^vP")):
        values = np.array(values, float)
        if (values > 0).any():  # hollow markers, since methods that share an estimate share a curve
            axis.plot(iterations, np.where(values > 0, values, np.nan), marker=marker, fillstyle="none", label=name)
    axis.set(yscale="log", ylabel="distance")
    _against_iterations(axis, iterations)
    return with_legend(figure)


def coverage(by_method: Mapping[str, Sequence[Any]], level: float) -> Figure:
    figure, (axis,) = panels(1, width=7)
    for number, (method, rows) in enumerate(by_method.items()):
        k, share, error = np.array([(row.iterations, 100 * row.coverage, 200 * row.mc_error) for row in rows]).T
        axis.errorbar(k * 1.02 ** (number - (len(by_method) - 1) / 2), share, error, fmt="o-", capsize=3, label=method)
    axis.axhline(100 * level, color="black", linewidth=1, linestyle=":", label="nominal")
    axis.set_ylabel("coverage %, ± 2 Monte-Carlo errors")
    _against_iterations(axis, [row.iterations for row in rows])
    return with_legend(figure)


def coverage_by_setting(labelled: Sequence[tuple[str, Any]], level: float) -> Figure:
    settings, methods = (
        list(dict.fromkeys(names)) for names in zip(*((label, row.method) for label, row in labelled), strict=True)
    )
    figure, (axis,) = panels(1, width=8, height=min(1.5 + 0.12 * (len(labelled) + len(settings)), 60))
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
    return with_legend(figure)


def graph(edges: Sequence[Sequence[int]]) -> Figure:
    pairs = np.array(edges)
    places = _places(pairs)
    figure, (axis,) = panels(1, height=min(1 + len(places) / 4, 4))
    axis.add_collection(LineCollection(list(places[pairs]), color="0.6", linewidth=min(1, 12 / len(pairs) ** 0.5)))
    axis.scatter(*places.T, s=min(260, 8000 / len(places)), zorder=2)
    for agent, place in enumerate(places if len(places) <= 30 else []):
        axis.text(*place, agent, color="white", size="small", ha="center", va="center_baseline")
    axis.set_aspect("equal", adjustable="datalim")
    axis.margins(0.07 + 0.3 / len(places))
    axis.set_axis_off()
    return figure


def _places(pairs: Any) -> Array:
    """A circle for a dense graph. In a sparse one, distances on the page follow those along the edges."""
    agents = pairs.max() + 1
    angle = 2 * np.pi * np.arange(agents) / agents
    circle = np.column_stack([np.sin(angle), np.cos(angle)])
    if agents < 3 or len(pairs) > 2 * agents:
        return circle
    hops = csgraph.shortest_path(csr_array((np.ones(len(pairs)), pairs.T), (agents, agents)), directed=False)
    squares = hops**2 - (hops**2).mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    places = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]) / 2) + circle / 10  # classical scaling, ties broken
    for _ in range(min(100, 10_000 // agents)):  # then stress majorisation
        pull = hops / np.maximum(cdist(places, places), 1e-9)
        places = (pull.sum(axis=1, keepdims=True) * places - pull @ places) / agents
    return places


def densities(
    terms: Sequence[str], errors: Mapping[str, Array], spread: Array, p_values: Mapping[str, Array]
) -> Figure:
    """Kernel estimates, with Scott's bandwidth for the limit."""
    figure, axes = panels(len(terms))
    z = np.linspace(-4, 4, 200)
    for j, axis in enumerate(axes):
        axis.plot(z * spread[j], _normal(z) / spread[j], **STYLES["true"] | {"label": "limit"})
        for agent, values in errors.items():
            width = spread[j] * len(values) ** -0.2
            density = _normal((z[:, None] * spread[j] - values[:, j]) / width).mean(axis=1) / width
            axis.plot(z * spread[j], density, **STYLES[agent])
        axis.set(xlabel=f"√k × error in {terms[j]}", ylim=0)
        axis.set_title("KS p = " + ", ".join(f"{p[j]:.3f} ({agent})" for agent, p in p_values.items()), size="small")
    axes[0].set_ylabel("density")
    return with_legend(figure)


def _normal(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def slices(by_horizon: Mapping[int, Mapping[str, Region]]) -> Figure:
    """Each region's cross-section through its centre, in the plane of the first two terms, on common axes."""
    figure, axes = panels(len(by_horizon), shared=True)
    for axis, (horizon, named) in zip(axes, by_horizon.items(), strict=True):
        for name, region in named.items():
            if cut := region.slice(0, 1):
                axis.plot(*cut.boundary().T, **STYLES[name])
        axis.set(title=f"k = {horizon:,}", xlabel=region.terms[0], ylabel=region.terms[1])
    return with_legend(figure)
