"""Noticing that sites write one factor in different ways, such as F and M at some, and Female and Male at others.

Levels fall into groups that no site mixes. That is normal for a factor that is nested in the sites, as wards are in
hospitals, so it is refused only where two groups look like two spellings of the same levels.
"""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from dsgt_mpi.core.arrays import Array2
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.labels import is_number, likeness, listing

MAX_LEVELS = 30
"""A factor with more is taken for an identifier."""


def refuse_rival_codings(factor: str, levels: list[str], sites: Mapping[str, Mapping[str, float]], pool: Pool) -> None:
    """``sites`` gives each hosted site's people by level. Who has which levels is told only in a refusal."""
    if not 4 <= len(levels) <= MAX_LEVELS:
        return
    has = np.array([[level in own for level in levels] for own in sites.values()], float).reshape(-1, len(levels))
    (together,) = pool.total(has.T @ has)
    rivals = _rivals(levels, together)
    if not rivals:
        return
    ranks = pool.world.allgather([[site for site, own in sites.items() if set(own) & set(group)] for group in rivals])
    first, second = (
        f"{listing(list(map(repr, group)))} in {listing([site for rank in ranks for site in rank[at]])}"
        for at, group in enumerate(rivals)
    )
    raise InputError(
        f"{factor} is {first}, but {second}. These sites share no level; code it alike in all files or, "
        "if these really are different levels, list all in C(…, levels=[…])"
    )


def _rivals(levels: list[str], together: Array2) -> list[list[str]]:
    """Two groups that seem to mean the same, or none. ``together`` counts the sites that have each pair of levels."""
    linked = np.linalg.matrix_power(together > 0, len(levels))
    members = [row for row in np.unique(linked, axis=0) if row.sum() > 1]
    groups = [[levels[at] for at in np.flatnonzero(row)] for row in members]
    agreed = [
        group for group, row in zip(groups, members, strict=True) if np.triu(together[row][:, row], 1).max() > 1
    ]  # several sites have two of these levels, so the factor is not nested in the sites

    for one, other in permutations(groups, 2):
        in_numbers, other_in_numbers = all(map(is_number, one)), all(map(is_number, other))
        if (in_numbers and other_in_numbers) or max(len(one), len(other)) > 2 * min(len(one), len(other)):
            continue  # such as the years of sites that opened at different times
        if agreed == [one] or (len(groups) == 2 and (agreed or in_numbers or _abbreviates(one, other))):
            return [one, other]
    return []


def _abbreviates(short: list[str], long: list[str]) -> bool:
    return all(any(likeness(word).startswith(likeness(start)) for word in long) for start in short)
