"""Figures of regions, of convergence, and of the estimates' distribution."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.regions.region import Ellipse, Region
from dsgt_mpi.report import curves
from dsgt_mpi.report.canvas import panels, plain, with_legend

STYLES: dict[str, dict[str, Any]] = {
    "true": {"color": "black", "linestyle": "-.", "linewidth": 1, "label": "true"},
    "first": {"color": "C0", "linewidth": 4, "alpha": 0.45, "label": "first agent"},
    "average": {"color": "C3", "linewidth": 1.2, "label": "agents' average"},
}


def shadows(
    terms: Sequence[str], shapes: Mapping[str, tuple[Array, Array]], solution: Array | None, title: str = ""
) -> Figure:
    """Ellipsoids, given as (centre, cutoff · covariance), projected on the planes of the first three terms."""
    figure = _intervals(terms[0], shapes, solution) if len(terms) == 1 else _ellipses(terms, shapes, solution)
    figure.suptitle(plain(title), size="medium")
    return with_legend(figure)


def _intervals(term: str, shapes: Mapping[str, tuple[Array, Array]], solution: Array | None) -> Figure:
    figure, (axis,) = panels(1, width=7, height=1.3 + 0.3 * len(shapes))
    axis.set_prop_cycle(color=curves.COLOURS)
    for number, (name, (centre, shape)) in enumerate(shapes.items()):
        axis.errorbar(centre, number, xerr=np.sqrt(np.abs(shape[0])), fmt="o", capsize=4, label=plain(name))
    if solution is not None:
        axis.axvline(solution[0], color="black", linewidth=1, linestyle=":", label="true solution")
    axis.set(xlabel=plain(term), yticks=[], ylim=(len(shapes) - 0.5, -0.5))
    return figure


def _ellipses(terms: Sequence[str], shapes: Mapping[str, tuple[Array, Array]], solution: Array | None) -> Figure:
    pairs = [list(pair) for pair in itertools.combinations(range(min(len(terms), 3)), 2)]
    figure, axes = panels(len(pairs))
    for axis, pair in zip(axes, pairs, strict=True):
        axis.set_prop_cycle(color=curves.COLOURS[:4] * 2, linestyle=["-", "--", "-.", ":", "--", "-.", ":", "-"])
        for name, (centre, shape) in shapes.items():
            axis.plot(*Ellipse(centre[pair], shape[np.ix_(pair, pair)]).boundary().T, label=plain(name))
        if solution is not None:
            axis.plot(*solution[pair], "k+", linestyle="none", markersize=10, label="true solution")
        axis.set(xlabel=plain(terms[pair[0]]), ylabel=plain(terms[pair[1]]))
        axis.locator_params(nbins=4)
    return figure


def regions(named: Mapping[str, Region], solution: Array | None, title: str = "") -> Figure:
    shapes = {name: (region.estimate, region.cutoff * region.covariance) for name, region in named.items()}
    return shadows(next(iter(named.values())).terms, shapes, solution, title)


def convergence(iterations: Sequence[int], distances: Mapping[str, Any], title: str = "") -> Figure:
    """By name, a distance at each of the iterations."""
    named = {name: list(zip(iterations, values, strict=True)) for name, values in distances.items()}
    return curves.errors({title: named}, "iterations k", "distance")


def densities(
    terms: Sequence[str], errors: Mapping[str, Array], spread: Array, p_values: Mapping[str, Array], horizon: int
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
        tests = ", ".join(f"{p[j]:.3f} ({agent})" for agent, p in p_values.items())
        axis.set_title(f"KS p = {tests}", size="small")
    axes[0].set_ylabel("density")
    figure.suptitle(f"k = {horizon:,}", size="medium")
    return with_legend(figure)


def _normal(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def slices(by_horizon: Mapping[int, Mapping[str, Region]], method: str) -> Figure:
    """Each region's cross-section through its centre, in the plane of the first two terms, on common axes."""
    figure, axes = panels(len(by_horizon), shared=True)
    for axis, (horizon, named) in zip(axes, by_horizon.items(), strict=True):
        for name, region in named.items():
            cut = region.slice(0, 1)
            if cut:
                axis.plot(*cut.boundary().T, **STYLES[name])
        axis.set_title(f"{method}, k = {horizon:,}", size="medium")
        axis.set(xlabel=region.terms[0], ylabel=region.terms[1])
    return with_legend(figure)
