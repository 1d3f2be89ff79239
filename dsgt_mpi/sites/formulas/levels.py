"""How the sites agree on a factor's levels, and on their order."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.layout import factorize
from dsgt_mpi.sites.formulas.model import MAX_TERMS, Coding
from dsgt_mpi.sites.reading.faults import SiteError
from dsgt_mpi.sites.reading.labels import in_order, likeness, listing
from dsgt_mpi.sites.reading.table import Table

MARK = re.compile(r"[?.]+|(?i:n/a|null)|#N/A")
"""Words that usually mean missing."""


class Found(NamedTuple):
    """A factor at one site."""

    site: str
    people: dict[str, float]
    """By level."""
    order: list[str]
    """As the source declares it, if it does."""


def find(factor: Expression, table: Table, coding: Coding, guard: Guard) -> Found | None:
    """None for a factor that holds numbers."""
    values = factor.evaluate(table, coding.learned)
    if not (factor.declared or is_text(values)):
        return None
    require(np.ndim(values) == 1, f"{factor.text} needs one column")
    if not is_text(values):
        table.refuse_any(factor.text, ~(np.abs(values) < 2.0**53), "the value is not finite, or too long")
    codes, labels = factorize(values)
    people: Counter[str] = Counter()
    for level, count in zip(labels, guard.people(table).by_code(codes, len(labels)).tolist(), strict=True):
        if count:
            people[level] += count
    require(
        len(people) <= MAX_TERMS,
        f"{table.name}: {factor.text} has over {MAX_TERMS:,} different values, like an identifier; "
        f"a model can have {MAX_TERMS:,} terms",
    )
    if factor.levels is not None:
        unlisted = np.array([level not in factor.levels for level in labels])
        table.refuse_any(factor.text, unlisted[codes], "the value is not one of the model's levels")
    elif len(set(map(likeness, people))) < len(people):
        problem = f"{table.name}: some levels of {factor.text} differ only in letter case or punctuation"
        raise SiteError(_lookalikes(factor.text, dict.fromkeys(people, table.name)), problem)
    for level in people if factor.levels is None else []:
        require(
            not MARK.fullmatch(level),
            f"{factor.text} is {level!r} in {table.name}; if that means missing, pass --na {level!r}; "
            "if it is a level, list all in C(…, levels=[…])",
        )
    declared = isinstance(values, pd.Categorical) and values.ordered
    return Found(table.name, dict(people), labels if declared else [])


def agree(factor: Expression, found: list[Found], guard: Guard) -> list[str] | None:
    """The levels of all sites, in order. None if the guard has noted a refusal."""
    sites = guard.shared_labels(factor.text, {own.site: own.people for own in found})
    if sites is None:
        return None
    if factor.levels is not None:
        return factor.levels
    problem = _lookalikes(factor.text, sites)
    require(not problem, problem)
    return _in_declared_order(factor.text, in_order(sites), found, guard.world)


def _lookalikes(factor: str, sites: dict[str, str]) -> str:
    seen: dict[str, str] = {}
    for level in sorted(sites):
        other = seen.setdefault(likeness(level), level)
        if other != level:
            return (
                f"{factor} is {other!r} in {sites[other]} but {level!r} in {sites[level]}, which differ only in letter "
                "case or punctuation; spell them alike or, if they are different levels, list all in C(…, levels=[…])"
            )
    return ""


def _in_declared_order(factor: str, levels: list[str], found: list[Found], world: World) -> list[str]:
    """An order that keeps every site's. Where they leave a choice, sorted order decides."""
    place = {level: position for position, level in enumerate(levels)}
    own = {tuple(place[level] for level in site.order if level in place): site.site for site in reversed(found)}
    if all(world.allgather(all(list(order) == sorted(order) for order in own))):
        return levels
    orders = {order: site for rank in reversed(world.allgather(own)) for order, site in rank.items()}
    try:
        return [levels[position] for position in _merged(orders, len(levels))]
    except CycleError as error:
        disputed = set(error.args[1])
        claims = {tuple(levels[at] for at in order if at in disputed): site for order, site in orders.items()}
        said = "; ".join(sorted(f"{site} has {listing(claim)}" for claim, site in claims.items() if len(claim) > 1))
        raise InputError(
            f"the sites declare different orders for the levels of {factor}: {said}; choose one with C(…, levels=[…])"
        ) from None


def _merged(orders: Iterable[tuple[int, ...]], levels: int) -> list[int]:
    """Levels that no site declares come last."""
    sorter: TopologicalSorter[int] = TopologicalSorter({level: [] for order in orders for level in order})
    for order in orders:
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    sorter.prepare()
    merged: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for level in sorter.get_ready():
            heapq.heappush(ready, level)
        merged.append(heapq.heappop(ready))
        sorter.done(merged[-1])
    return merged + sorted(set(range(levels)) - set(merged))
