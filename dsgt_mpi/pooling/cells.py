"""Each agent's gradient sums over consecutive stretches of time. They show dependence and drift in bounded memory."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Array3, Array4
from dsgt_mpi.core.compiled import kernel, scratch

CELLS = 128
"""When they are full, they merge in pairs. The 64 that remain give a long-run S in up to 29 dimensions, even
from one agent."""
SHORTEST = 4
"""Samples in a cell at first. Shorter cells would take longer to keep, and add only frequencies that are not used."""


def cell_length(count: int) -> int:
    length = SHORTEST
    while CELLS * length < count:
        length *= 2
    return length


class Cells:
    """A ``count`` or ``first`` below is a number of samples for each agent, from the start of the run."""

    def __init__(self, agents: int, dim: int, lanes: int, most_samples: int = CELLS * SHORTEST) -> None:
        self.sums = np.zeros((min(CELLS, -(-most_samples // SHORTEST)), agents, dim, lanes))
        self.skipped = np.zeros(lanes, np.int64)
        """The samples before the first cell, alike in every lane. Only a checkpoint of format 1 leaves any."""

    def _held(self, count: int) -> int:
        return count - int(self.skipped[0])

    def add(self, gradients: Array, first: int, total: Array, centre: Array, fourth: Array) -> None:
        """Add gradients (sample, agent, d, lane) to their cells, and to ``total``.

        In the same pass, take ``centre`` from them in place, and add their fourth powers to ``fourth``.
        """
        held = self._held(first)
        length = cell_length(held)
        while length < cell_length(held + len(gradients)):
            self.sums[: CELLS // 2] = self.sums[::2] + self.sums[1::2]
            self.sums[CELLS // 2 :] = 0
            length *= 2
        _add(gradients, held, length, self.sums, total, centre, fourth)

    def shift(self, change: Array, count: int) -> None:
        """Share out a change (agent, d, lane) in the sum of all ``count`` gradients."""
        length = cell_length(self._held(count))
        full, rest = divmod(self._held(count), length)
        self.sums[:full] += change * (length / count)
        self.sums[full : full + 1] += change * (rest / count)

    def complete(self, count: int) -> tuple[Array, int]:
        """The cells that are full, as (cell, agent, d, lane), and the samples in each."""
        length = cell_length(self._held(count))
        return self.sums[: self._held(count) // length], length


@kernel
def _add(
    gradients: Array4, first: int, length: int, cells: Array4, total: Array3, centre: Array3, fourth: Array3
) -> None:
    rows, cell_rows = gradients.reshape(len(gradients), -1), cells.reshape(len(cells), -1)
    totals, centres, fourths = total.ravel(), centre.ravel(), fourth.ravel()
    part = scratch(len(totals))
    for cell in range(first // length, (first + len(rows) - 1) // length + 1):
        for i in range(len(part)):
            part[i] = 0.0
        for s in range(max(cell * length - first, 0), min((cell + 1) * length - first, len(rows))):
            for i in range(len(part)):
                part[i] += rows[s, i]
                rows[s, i] -= centres[i]
                fourths[i] += rows[s, i] ** 4
        for i in range(len(part)):
            cell_rows[cell, i] += part[i]
            totals[i] += part[i]
