"""Sums over every row of every site: block by block within a rank, then along the graph between ranks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.comm.threads import Map
from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array, Array1
from dsgt_mpi.sites.masks import Masks
from dsgt_mpi.topology.weights import weights_for

BLOCK_ROWS = 16_384
"""Few enough for a block's columns to stay in the cache, and enough to pay for the calls to NumPy."""

Summands = Callable[[Any], Sequence[Any]]
"""From some rows to their sums, each a number or an array."""


@dataclass
class Pool:
    """A site is any object with a length and a method ``block(start, stop)`` that gives some of its rows."""

    network: Network
    map: Map
    traffic: Traffic = field(default_factory=Traffic)
    """As if each site had a rank of its own and sent plain doubles, so that it does not depend on the layout."""
    over_ranks: Callable[[Array1], Array1] | None = None
    """The sum of a vector over the ranks. `connect` sets it, where there are several."""

    @property
    def world(self) -> World:
        return self.network.world

    def connect(self, masked: bool) -> None:
        if self.world.size > 1:
            self.over_ranks = partial(_along_edges, _between_ranks(self.network))
            if masked:
                self.over_ranks = Masks(self.world, self.over_ranks).total

    def uncounted(self) -> "Pool":
        """For sums that only some layouts need, such as the guard's."""
        return replace(self, traffic=Traffic())

    def local(self) -> "Pool":
        """A pool that sends nothing: its totals are this rank's own sums."""
        return replace(self.uncounted(), over_ranks=None)

    def total(self, *values: Any) -> list[Array]:
        """From this rank's sums to the totals over all ranks. Every rank gets the same bits."""
        arrays = [np.asarray(value, float) for value in values]
        trees = self.network.weights.trees
        self.traffic.rounds += len(trees.inward) + len(trees.outward)
        self.traffic.bytes_sent += 2 * (self.network.agents - 1) * sum(array.nbytes for array in arrays)
        if self.over_ranks is None:
            return [array.copy() for array in arrays]
        totals = self.over_ranks(np.concatenate(arrays, axis=None))
        parts = np.split(totals, np.cumsum([array.size for array in arrays])[:-1])
        return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]

    def sums(self, function: Summands, sites: Sequence[Any]) -> list[Array]:
        """Each of the function's results, summed over the rows of all sites."""
        return self.total(*_added(self.site_sums(function, site) for site in sites))

    def site_sums(self, function: Summands, site: Any) -> list[Array]:
        """Blocks have a fixed size and are added in order, so threads do not change a bit."""

        @np.errstate(all="ignore")
        def of_block(start: int) -> Sequence[Any]:
            return function(site.block(start, start + BLOCK_ROWS))

        if len(site) <= BLOCK_ROWS:
            return _added([of_block(0)])
        return _added(self.map(of_block, range(0, len(site), BLOCK_ROWS)))


@np.errstate(all="ignore")
def _added(summands: Iterable[Sequence[Any]]) -> list[Array]:
    summands = iter(summands)
    sums = [np.array(part, float) for part in next(summands)]
    for parts in summands:
        for total, part in zip(sums, parts, strict=True):
            total += part
    return sums


def _between_ranks(network: Network) -> Network:
    """One agent for each rank. Two ranks are neighbours if an edge of the graph joins their sites."""
    ranks = network.world.size
    if network.agents == ranks:
        return network
    first, second = (network.host[ends] for ends in network.weights.possible)
    links = np.zeros((ranks, ranks))
    links[first, second] = links[second, first] = 1 / ranks
    links += np.diag(1 - links.sum(axis=1))
    return Network(weights_for(links, ranks, 0), network.world)


def _along_edges(network: Network, values: Array) -> Array:
    return network.consensus(values[None])[0] if values.size else values
