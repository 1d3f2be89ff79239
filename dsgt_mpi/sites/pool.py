"""Sums over every row of every site: block by block within a site, then by consensus along the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.comm.threads import Map
from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices

BLOCK_ROWS = 16_384


class Rows(NamedTuple):
    """A site, or a block of it. Without an offset or weights, those are constants that take no memory."""

    design: Array2
    """Of shape (rows, terms), stored by column."""
    outcome: Array1
    offset: Array1
    weights: Array1
    clusters: Indices

    def block(self, start: int) -> "Rows":
        return Rows._make(part[start : start + BLOCK_ROWS] for part in self)


@dataclass
class Pool:
    network: Network
    map: Map
    traffic: Traffic = field(default_factory=Traffic)

    def consensus(self, *values: Array) -> list[Array]:
        return self.network.consensus(*values, traffic=self.traffic)

    @np.errstate(all="ignore")
    def site_sums(self, function: Callable[[Rows], Sequence[Any]], site: Rows) -> list[Array]:
        """Blocks have a fixed size and are added in order, so threads do not change a bit."""
        starts = range(0, len(site.outcome) or 1, BLOCK_ROWS)
        quiet = np.errstate(all="ignore")(function)
        blocks = iter((self.map if len(starts) > 1 else map)(quiet, map(site.block, starts)))
        sums = [np.array(part, float) for part in next(blocks)]
        for block in blocks:
            for total, part in zip(sums, block, strict=True):
                total += part
        return sums

    def sums(self, function: Callable[[Rows], Sequence[Any]], sites: list[Rows]) -> list[Array]:
        """Each of the function's results, summed over all rows. Every rank gets the same bits."""
        return self.consensus(*map(np.stack, zip(*(self.site_sums(function, site) for site in sites), strict=True)))
