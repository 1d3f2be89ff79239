"""Who talks to whom: named graphs, edge-list files and NetworkX graphs, as pairs of agents."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsgt_mpi.core import options
from dsgt_mpi.core.errors import InputError, require

Pairs = NDArray[np.int64]
"""Shape (edges, 2). Repeats and loops are allowed, and mean nothing."""

MAX_EDGES = 5_000_000
AGENT = r"\d{1,9}(\.\d*)?([eE][-+]?0*\d)?"
"""An agent's number, also as `numpy.savetxt` writes it."""


def ring(agents: int, seed: int) -> Pairs:
    return _hops(agents, [1])


def path(agents: int, seed: int) -> Pairs:
    return ring(agents, seed)[:-1]


def star(agents: int, seed: int) -> Pairs:
    return np.column_stack([np.zeros(agents, int), np.arange(agents)])


def grid(agents: int, seed: int) -> Pairs:
    """As square as possible, filled row by row."""
    width, agent = math.ceil(math.sqrt(agents)), np.arange(agents)
    across = agent[agent % width > 0]
    return np.vstack([np.column_stack([across - 1, across]), np.column_stack([agent[:-width], agent[width:]])])


def exponential(agents: int, seed: int) -> Pairs:
    return _hops(agents, [2**power for power in range(agents.bit_length())])


def random(agents: int, seed: int, *, p: float = 0.7) -> Pairs:
    """A ring, plus each other link with probability p."""
    require(0 <= p <= 1, f"graph random: p must be from 0 to 1, not {p}")
    require(
        p * agents * (agents - 1) / 2 <= MAX_EDGES,
        f"this graph on {agents:,} agents has over {MAX_EDGES:,} edges; choose ring, grid, exponential or a smaller p",
    )
    rng = np.random.default_rng(seed)
    later = [i + 1 + np.flatnonzero(rng.random(agents - i - 1) < p) for i in range(agents)]
    first = np.repeat(np.arange(agents), [len(ends) for ends in later])
    return np.vstack([ring(agents, seed), np.column_stack([first, np.concatenate(later)])])


def complete(agents: int, seed: int) -> Pairs:
    return random(agents, seed, p=1)


NAMED: dict[str, Callable[..., Pairs]] = {
    maker.__name__: maker for maker in (random, ring, path, star, grid, complete, exponential)
}


def _hops(agents: int, lengths: list[int]) -> Pairs:
    agent = np.arange(agents)
    return np.vstack([np.column_stack([agent, (agent + length) % agents]) for length in lengths])


def is_named(spec: object) -> bool:
    return isinstance(spec, str) and spec.partition(":")[0] in NAMED


def named(spec: str, agents: int, seed: int) -> Pairs:
    return options.build("graph", spec, NAMED, agents, seed)


def from_networkx(graph: Any) -> Pairs:
    """Agents are numbered in the order of the graph's nodes."""
    require(not graph.is_directed(), "the graph is directed, but neighbours must talk both ways")
    number = {node: agent for agent, node in enumerate(graph)}
    return np.array([(number[u], number[v]) for u, v in graph.edges()], int).reshape(-1, 2)


def from_file(file: Path) -> Pairs:
    """One edge a line: two agent numbers, from 0. Comments, and a title or header above the edges, are skipped."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"graph {str(file)!r} is not one of {', '.join(NAMED)}, nor a readable edge list ({error})"
        ) from None
    pairs = []
    for number, line in enumerate(lines, 1):
        cells = re.findall(r"[^\s,;|\"'{}]+", line.partition("#")[0])  # NetworkX ends each line with {}
        agents = [int(float(cell)) for cell in cells if re.fullmatch(AGENT, cell) and float(cell).is_integer()]
        if len(cells) == len(agents) == 2:
            pairs.append(agents)
        elif cells and (pairs or not re.search(r"[^\W\d]", cells[0]) or (agents and len(cells) == 2)):
            raise InputError(f"{file}, line {number}: expected two agent numbers, found {line.strip()!r}")
    require(pairs, f"{file} lists no edges; write two agent numbers on each line, counting from 0")
    return np.array(pairs)
