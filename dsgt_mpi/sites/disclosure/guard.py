"""Refusing a fit whose totals are as good as someone's row.

Under masks a rank learns totals, from which it can subtract its own sums. So each test is of the total, and of the
total less each rank. Counts are tested first, so that the plain cases are refused before any value is summed.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from dsgt_mpi.comm.threads import Map
from dsgt_mpi.core.arrays import Array, Array1, Array2, Mask
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.disclosure import labels, leverage
from dsgt_mpi.sites.disclosure.people import People
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading import faults
from dsgt_mpi.sites.reading.labels import listing
from dsgt_mpi.sites.reading.request import SITE
from dsgt_mpi.sites.reading.table import Table
from dsgt_mpi.sites.site_data import SiteData

T = TypeVar("T")
U = TypeVar("U")

WAY_OUT = "Merge rare levels, or use fewer terms. If the ranks may see each other's rows, pass --min-cell 1"
WAY_OUT_ALONE = "With masks, the rows of other sites may cover these. Otherwise, merge rare levels, or use fewer terms"
EXTREMES = "; if extreme values are the cause, give a spline fewer df, or use log(x) or np.clip(x, low, high)"
IDENTIFIER_LABELS, IDENTIFIER_SHARE = 20, 0.9
"""A column with this many labels, and nearly one for each person, is refused before even its hashes are summed."""
NEARLY = 0.1
"""Other terms make a group of three count as a little less than three."""
NAMED_SHARE = 0.05
"""A refusal names the terms that have at least this share in a combination."""


class Guard:
    """Every rank calls each test, and notes the same refusals. `settle` raises them all. None names a value."""

    def __init__(self, options: FitOptions, pool: Pool) -> None:
        self.world = pool.world
        self.min_cell = max(self.world.allgather(options.min_cell))
        self.private = self.world.size > 1 and self.min_cell > 1
        """Whether lines and cells must stay at their rank."""
        self.active = self.private or (options.alone and self.min_cell > 1)
        self.alone = options.alone or options.no_masks
        """Whether each site's own sums are taken to be seen."""
        self.by_cluster = options.cluster not in (None, SITE) and not options.shared_clusters
        """Sites and shared clusters, such as years, are not people."""
        self.unit = "clusters" if self.by_cluster else "rows"
        self.few = f"fewer than {self.min_cell} {self.unit}"
        self.refusals: list[str] = []
        self.site_people: dict[int, People] = {}
        """By the index of each hosted site."""
        require(
            not (self.private and options.online),
            "--online lets a neighbour work out each mini-batch's gradient; across ranks it needs --min-cell 1",
        )
        pool.connect(masked=not options.no_masks)
        self.pool = pool.uncounted()

    def at_each_site(self, function: Callable[[T], U], sites: Iterable[T], map: Map = map) -> list[U]:
        return faults.at_each_site(function, sites, self.world, self.private, map)

    def people(self, table: Table) -> People:
        per_row = np.broadcast_to(1.0, table.rows) if table.people is None else table.people
        return People(per_row, table.clusters if self.by_cluster else None)

    def settle(self) -> None:
        if self.refusals:
            where = "at one site" if self.alone else "in all, or outside one site"
            lines = [
                f"these rest on too few {self.unit} ({where}), whose values the sums would reveal:",
                *self.refusals,
            ]
            way_out = WAY_OUT_ALONE if self.alone else WAY_OUT
            raise InputError(f"{faults.summary(lines)}\n{way_out}")

    def too_few(self, counts: ArrayLike) -> Mask:
        """For counts of shape (hosted sites, items): whether what any rank can learn of each item rests on a few."""
        seen = np.asarray(counts, float)
        if not self.alone:
            own = seen.sum(axis=0)
            (total,) = self.pool.total(own)
            seen = np.array([total, total - own])
        return self.pool.total(is_few(seen, self.min_cell).any(axis=0))[0] > 0

    def note(self, what: str, problem: str) -> None:
        self.refusals.append(f"- {what}: {problem}")

    def size(self, tables: Sequence[Table]) -> None:
        if self.active and self.too_few([[self.people(table).count()] for table in tables])[0]:
            self.note("the whole model", f"{self.few} are complete")

    def term(self, what: str, tables: Sequence[Table], values: Sequence[Array1]) -> bool:
        """A few people must not stand out from 0, or from 1. Returns whether the values pass."""
        from_zero, from_one = self._too_few_with(tables, [(own != 0, own != 1) for own in values])
        if from_zero or from_one:
            self.note(what, f"it {'is non-zero' if from_zero else 'differs from 1'} in {self.few}")
        return not (from_zero or from_one)

    def column(self, what: str, tables: Sequence[Table], values: Sequence[Array1]) -> None:
        """Nor from what all others at their site have. For values that are summed before `designs` can judge them."""
        if self.active and self.term(what, tables, values):
            apart = self.too_few([[self.people(t).standing_out(own)] for t, own in zip(tables, values, strict=True)])
            if apart[0]:
                self.note(what, f"it differs from its usual value in {self.few}")

    def events(self, what: str, tables: Sequence[Table], shares: Sequence[Array1]) -> None:
        """From each row's share of events."""
        if self.active:
            have, lack = self._too_few_with(tables, [(own, 1 - own) for own in shares])
            if have or lack:
                self.note(what, f"{self.few} {'have' if have else 'lack'} the event")

    def _too_few_with(self, tables: Sequence[Table], traits: Sequence[Sequence[Any]]) -> Mask:
        return self.too_few([list(map(self.people(t).count, own)) for t, own in zip(tables, traits, strict=True)])

    def shared_labels(self, what: str, people: dict[str, dict[str, float]], least: int = 0) -> dict[str, str] | None:
        """From each hosted site's people by label to all labels, with a site that has each. None after a refusal."""
        least = max(least, self.min_cell)
        own: Counter[str] = Counter()
        for counts in people.values():
            own.update(counts)
        if self.active and self._has_rare_label(what, people, own, least):
            return None
        if self.private:
            return dict.fromkeys(labels.union(set(own), self.pool), "some site")
        sites = {label: site for site, counts in reversed(people.items()) for label in counts}
        return {label: site for rank in reversed(self.world.allgather(sites)) for label, site in rank.items()}

    def _has_rare_label(self, what: str, people: dict[str, dict[str, float]], own: Counter[str], least: int) -> bool:
        if self.pool.total(len(own) >= max(IDENTIFIER_LABELS, IDENTIFIER_SHARE * own.total()))[0]:
            self.note(what, "nearly every value is different, like an identifier")
            return True
        if self.alone:
            rare = sorted({label for counts in people.values() for label, count in counts.items() if count < least})
        else:
            totals = labels.head_counts(dict(own), self.pool)
            seen = np.array([totals, totals - list(own.values())])
            rare = [label for label, few in zip(own, is_few(seen, least).any(axis=0), strict=True) if few]
        if not self.pool.total(bool(rare))[0]:
            return False
        self.note(what, f"a level has fewer than {least} {self.unit}" + ("" if self.private else f": {listing(rare)}"))
        return True

    def designs(self, sites: Sequence[SiteData], terms: list[str], outcome: str) -> None:
        """In stages, each cleared before the next is summed: indicators, then measurements, then the outcome."""
        if not self.active:
            return
        counts = [leverage.non_zero(site.design, self.site_people[site.index].per_row) for site in sites]
        for term in compress(terms, self.too_few(counts)):
            self.note(term, f"it is non-zero in {self.few}")
        self.settle()
        parties = [[site] for site in sites] if self.alone else [list(sites)]
        pool = self.pool.local() if self.alone else self.pool
        exposed = any(leverage.exposes(self._rows(party, True), pool, self.min_cell - 1) for party in parties)
        if not self.pool.total(exposed)[0]:
            return
        measured = self.pool.total(np.any([_has_three_values(site.design.dense) for site in sites], axis=0))[0] > 0
        stages = [(measured, False), (None, False)] if measured.any() else [(measured, False)]
        for left_out, with_outcome in [*stages, (None, True)]:
            rows = [self._rows(party, with_outcome, left_out) for party in parties]
            shares = sum(leverage.isolating_columns(own, pool, self.min_cell - 1, left_out is None) for own in rows)
            (votes,) = self.pool.total(np.greater(shares, NAMED_SHARE))
            if votes.any():
                names = [*terms, f"the outcome {outcome}"] if with_outcome else terms
                named = [re.sub(r"(?<=\))\[\d+\]", "", name) for name in compress(names, votes) if name != "Intercept"]
                advice = EXTREMES if left_out is None else ""
                problem = f"some combination singles out {self.few}{advice}"
                self.note(listing(list(dict.fromkeys(named)) or ["the whole model"]), problem)
            self.settle()

    def allows(self, site: SiteData, terms: Sequence[int]) -> Mask:
        """For each term, whether a hosted site's own estimate may be shown. This holds in one process too."""
        if self.min_cell <= 1:
            return np.ones(len(terms), bool)
        people, outcome = self.site_people[site.index], site.outcome
        is_share = bool(np.all((outcome >= 0) & (outcome <= 1)))
        counts = [people.count(outcome), people.count(1 - outcome)] if is_share else [people.count(outcome != 0)]
        if people.count() < self.min_cell or is_few(np.array(counts), self.min_cell).any():
            return np.zeros(len(terms), bool)
        design, columns = site.design.narrowed()
        (rows,) = self._rows([replace(site, design=design)], with_outcome=False)
        behind = np.full(site.design.width, np.inf)
        wanted = np.flatnonzero(np.isin(columns, terms))
        behind[columns[wanted]] = leverage.people_behind(rows, wanted, self.pool)
        return behind[terms] > self.min_cell - NEARLY

    def _rows(self, sites: Sequence[SiteData], with_outcome: bool, left_out: Mask | None = None) -> list[leverage.Rows]:
        """``left_out`` marks dense columns that are to count as zero."""
        rows = []
        for site in sites:
            people, design = self.site_people[site.index], site.design
            if left_out is not None:
                design = replace(design, dense=design.dense * ~left_out)
            weights = site.weights * site.frequency / people.per_row  # of one person
            rows.append(leverage.Rows.of(design, site.outcome if with_outcome else None, weights, people))
        return rows


def _has_three_values(columns: Array2) -> Mask:
    low, high = columns.min(axis=0, initial=np.inf), columns.max(axis=0, initial=-np.inf)
    return np.any((low < columns) & (columns < high), axis=0)


def is_few(counts: Array, least: int) -> Mask:
    """Counts are whole numbers, but for the rounding of shares times trials."""
    return (counts > 1e-6) & (counts < least - 1e-6)
