"""A drawing of the agents' graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.report.canvas import panels

MAX_NUMBERED = 30
"""With more agents, their dots are too small to hold a number."""
ARROW_PLACE = 0.6
"""How far along its edge an arrow's head is. Past the middle, so that a link in both directions shows two."""


def draw(edges: Sequence[Sequence[int]], directed: bool = False) -> Figure:
    """In a directed graph, an edge (i, j) means that i sends to j."""
    pairs = np.array(edges)
    places = _places(pairs)
    figure, (axis,) = panels(1, height=min(1 + len(places) / 4, 4.5))
    thickness = min(1, 12 / len(pairs) ** 0.5)  # the more edges, the thinner
    axis.add_collection(LineCollection(list(places[pairs]), color="0.6", linewidth=thickness))
    axis.scatter(*places.T, s=min(260, 8000 / len(places)), zorder=2)
    if directed:
        _arrows(axis, places[pairs[:, 0]], places[pairs[:, 1]], inches=0.11 * thickness)
    if len(places) <= MAX_NUMBERED:
        for agent, place in enumerate(places):
            axis.text(*place, agent, color="white", size="small", ha="center", va="center_baseline")
    axis.set_aspect("equal", adjustable="datalim")
    axis.margins(0.07 + 0.3 / len(places))
    axis.set_axis_off()
    return figure


def _arrows(axis: Any, senders: Array, receivers: Array, inches: float) -> None:
    along = receivers - senders
    directions = along / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
    size = {"units": "inches", "scale_units": "inches", "scale": 1 / inches, "width": inches / 10}
    head_only = {"headlength": 10, "headaxislength": 8, "headwidth": 7}
    axis.quiver(*(senders + ARROW_PLACE * along).T, *directions.T, pivot="middle", color="0.25", **size, **head_only)


def _places(pairs: NDArray[np.int64]) -> Array:
    """(agent, 2): a circle for a dense graph. In a sparse one, distances on the page follow those along the edges."""
    agents = int(pairs.max()) + 1
    angle = 2 * np.pi * np.arange(agents) / agents
    circle = np.column_stack([np.sin(angle), np.cos(angle)])
    if agents < 3 or len(pairs) > 2 * agents:
        return circle
    links = csr_array((np.ones(len(pairs)), pairs.T.astype(np.int32)), (agents, agents))
    hops = csgraph.shortest_path(links, directed=False)

    # Classical scaling gives the start. A little of the circle parts agents that it puts in one place.
    squares = hops**2 - (hops**2).mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    places = vectors[:, [-1, -2]] * np.sqrt(np.abs(values[[-1, -2]]) / 2) + circle / 10
    for _ in range(min(100, 10_000 // agents)):  # stress majorisation; each step costs agents²
        pull = hops / np.maximum(cdist(places, places), 1e-9)
        places = (pull.sum(axis=1, keepdims=True) * places - pull @ places) / agents
    return places
