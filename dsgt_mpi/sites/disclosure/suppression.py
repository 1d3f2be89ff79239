"""Which cells of a table by site must be withheld: those of a few people, and enough others to hide them."""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Indices, Mask
from dsgt_mpi.sites.disclosure.guard import Guard, is_few


def withhold(people: Array2, sizes: Array1, guard: Guard) -> tuple[Mask, Mask]:
    """From the people in each cell, of shape (hosted sites, levels), to the hidden cells and the hidden totals.

    The ``sizes`` of all sites and each level's total are shown, so hidden cells add up to something known. That too
    must rest on enough people, and a level's must still do so when any one site takes its own cell away.
    """
    least, pool = guard.min_cell, guard.pool
    hidden = is_few(people, least)
    places = np.argsort(np.argsort(sizes, kind="stable"))[pool.network.hosted, None]
    exhausted = np.zeros(people.shape[1], bool)
    while True:
        for counts, cells in zip(people, hidden, strict=True):
            _hide_within_site(counts, cells, least)
        (total,) = pool.total((people * hidden).sum(axis=0))
        exposed = is_few(total, least) | is_few(total - people * hidden, least).any(axis=0)
        exposed = (pool.total(exposed)[0] > 0) & ~exhausted
        if not exposed.any():
            _hide_within_site(np.ones(len(exhausted)), exhausted, 2)
            return hidden | exhausted, exhausted
        # The next to hide is at the smallest site that still shows people there, which the table would tell anyway.
        candidates = np.where((people > 0) & ~hidden, places, len(sizes))
        chosen = np.min(guard.world.allgather(candidates.min(axis=0)), axis=0)
        exhausted |= exposed & (chosen == len(sizes))
        hidden |= exposed & (chosen == places)


def cover(small: Mask, shown: Mask, sizes: Array1, hosts: Indices) -> list[int]:
    """The sites whose estimates must be withheld with those of the ``small`` ones. All arrays are of shape (sites,).

    They are the two smallest that pass the guard, so that one remains when the other takes its own part away. A rank
    that hosts both could take both away, so a site of another rank then joins them.
    """
    if not small.any():
        return []
    candidates = [int(site) for site in np.argsort(sizes, kind="stable") if shown[site]]
    chosen, others = candidates[:2], candidates[2:]
    if others and hosts[chosen[0]] == hosts[chosen[1]] and np.any(hosts[small] != hosts[chosen[0]]):
        chosen += [site for site in others if hosts[site] != hosts[chosen[0]]][:1] or others
    return chosen


def _hide_within_site(counts: Array2, hidden: Mask, least: int) -> None:
    """Hide the smallest other cells, until the site's size gives none away."""
    for level in np.argsort(counts, kind="stable") if hidden.any() else []:
        if counts[hidden].sum() >= least and hidden.sum() > 1:
            return
        hidden[level] |= counts[level] > 0 or counts.sum() < least
