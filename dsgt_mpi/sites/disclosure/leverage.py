"""Whether some combination of a design's columns rests on a few people, however the formula spells it.

Let the columns be orthonormal over all rows, with rows zᵢ and leverages hᵢ = |zᵢ|². A rank knows its own rows, so
what it learns are the sums R = Σ zᵢzᵢᵀ over the others. Suppose that, among those, the combination v is zero for
all but m people. With lᵢ for a row's leverage at its own rank, which is at least its share of vᵀR v, two things hold:

    m vᵀ(Σ hᵢ zᵢzᵢᵀ) v ≥ vᵀR²v, by the Cauchy-Schwarz inequality;
    vᵀ(Σ min(m lᵢ, 1) zᵢzᵢᵀ) v ≥ (3m + 1)/(4m) vᵀR v, the least that m shares can give.

Every matrix here is a total less the rank's own part, so each rank can test for itself whether any v meets both. The
first alone would object to a column that is merely larger at one site, or to an ordinary outlier. The second alone
would object to a level that is rare at each site but common over all.

The ends of a spline meet both through rows of high leverage that v does not single out. For the usual m = 2, a rank can
find the very rows that are singled out among its own, alone or in pairs. With the weight 1 for those and at most ½ for
the others, the second inequality holds with nearly 1 on its right, which a smooth term seldom reaches.

Where the others have few rows for each column, as beside one large site, measurements meet both by chance. Only an
exact sign counts then: a row that v singles out makes v an eigenvector, for which the first is an equality.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices, Mask
from dsgt_mpi.sites.disclosure.people import People
from dsgt_mpi.sites.models.design import Design, Factor
from dsgt_mpi.sites.pool import BLOCK_ROWS, Pool

ROUNDING = 1e-9
"""A smaller share of a column's square is taken for zero."""
SLACK = 1 + 1e-6
"""A cell of exactly m people meets the inequalities only up to rounding."""
EQUAL = 1e-5
"""Chance comes this near to an equality once in about 10⁵ columns."""
REMAINDER = 0.02
"""With less of a combination's square on all others, a person's value shows to within a seventh of the noise."""
MAX_PAIRED_COLUMNS = 200
"""The search for pairs takes memory in the square of this. Wider designs keep the stricter bound."""
BLENDS = (0, 1e-1, 1e-2, 1, 1e-3, 1e1, 1e-4, 1e3)
"""No v meets both inequalities if the first, plus some multiple of the second, fails for every v."""


@dataclass(frozen=True)
class Rows:
    """Of one site. The last dense column is all ones."""

    design: Design
    weights: Array1
    people: People

    @classmethod
    def of(cls, design: Design, outcome: Array1 | None, weights: Array1, people: People) -> "Rows":
        """The design, then the outcome if one is given, then ones."""
        extra = [np.ones(len(design))] if outcome is None else [outcome, np.ones(len(design))]
        dense = np.vstack([design.dense.T, *extra]).T
        columns = np.r_[design.dense_columns, design.width + np.arange(len(extra))]
        return cls(Design(dense, columns, design.factors), weights, people)

    def blocks(self) -> list["Rows"]:
        """Of equal size. They know nothing of clusters."""
        edges = np.linspace(0, len(self.design), len(self.design) // BLOCK_ROWS + 2).astype(int)
        parts = [slice(start, stop) for start, stop in pairwise(edges)]
        return [Rows(self.design.take(at), self.weights[at], People(self.people.per_row[at], None)) for at in parts]


class Basis(NamedTuple):
    """The given dense columns times ``step`` are those of ``sites``, whose columns times ``root`` are orthonormal."""

    sites: list[Rows]
    step: Array2
    root: Array2

    def square(self, products: Array1) -> Array2:
        return self.root.T @ self.sites[0].design.assemble(products) @ self.root

    def in_given_columns(self, direction: Array) -> Array:
        coefficients, dense = self.root @ direction, self.sites[0].design.dense_columns
        coefficients[dense] = self.step @ coefficients[dense]
        return coefficients


def exposes(sites: Sequence[Rows], pool: Pool, few: int) -> bool:
    """Whether anyone at these sites needs cover from the others. If nobody does, no further test can fail."""

    def has_exposed_row(rows: Sequence[Rows]) -> bool:
        return any(np.any(few * SLACK * own >= 1) for own in _leverages(_basis(rows, pool.local()), few))

    if not sites[0].design.factors and sites[0].people.persons is None:
        # More rows only lower a leverage, so blocks that fit the cache may be enough to clear a large site.
        blocks = [block for site in sites for block in site.blocks()]
        if len(blocks) > len(sites) and not any(has_exposed_row([block]) for block in blocks):
            return False
    return has_exposed_row(sites)


def isolating_columns(sites: Sequence[Rows], pool: Pool, few: int, measurements: bool = False) -> Array1:
    """For each column, its share in a combination that rests on ``few`` people or fewer; zeros if there is none.

    This is the answer for this rank. A pool that sends nothing gives the answer for its sites' sums on their own.
    """
    local, least = _local_weights(_basis(sites, pool.local()), few, measurements)
    basis = _basis(sites, pool)
    own = [_products(basis.sites), _products(basis.sites, _leverages(basis, few)), _products(basis.sites, local)]
    people = sum(site.people.count() for site in sites)
    *totals, everyone = pool.total(*own, people)
    direction = _isolating_direction(few, least, [basis.square(total) for total in totals], math.inf)
    if direction is None and pool.over_ranks:
        others = [basis.square(total - part) for total, part in zip(totals, own, strict=True)]
        by_chance = measurements and sites[0].people.persons is None
        direction = _isolating_direction(few, least, others, float(everyone - people) if by_chance else math.inf)
    if direction is None:
        return np.zeros(sites[0].design.width)
    sizes = np.sqrt(np.diag(sites[0].design.assemble(_products(sites))))
    shares = np.abs(basis.in_given_columns(direction)) * np.where(sizes > 0, sizes, 1)
    return shares / shares.max()


def people_behind(site: Rows, columns: Indices, pool: Pool) -> Array1:
    """For each column, the effective number of people in the site's own least-squares coefficient.

    That is (Σ a²)² / Σ a⁴, where a is a person's loading on the coefficient. A mean of m people gives m.
    """
    basis = _basis([site], pool.local())
    directions = basis.root @ basis.in_given_columns(np.eye(basis.root.shape[1]))[columns].T
    squares = basis.sites[0].design.times(directions) ** 2 * site.weights[:, None]
    copies, persons = site.people.per_row, site.people.persons
    if persons is not None:
        by_person = np.zeros((persons.max() + 1, len(columns)))
        np.add.at(by_person, persons, copies[:, None] * squares)
        squares, copies = by_person, np.ones(len(by_person))
    with np.errstate(invalid="ignore"):  # a column of zeros rests on nobody
        return np.nan_to_num((copies @ squares) ** 2 / (copies @ squares**2), nan=np.inf)


def _local_weights(basis: Basis, few: int, measurements: bool) -> tuple[list[Array1], float]:
    """The rows' weights in the second inequality, and the factor on its right. The basis is of this rank's rows."""
    leverages, first = _leverages(basis, few), basis.sites[0]
    if not measurements or few != 2 or first.people.persons is not None or first.design.width > MAX_PAIRED_COLUMNS:
        return [np.minimum(few * own, 1) for own in leverages], (3 * few + 1) / (4 * few)

    large = [np.flatnonzero(own > REMAINDER) for own in leverages]
    points, copies = [], []
    for site, rows in zip(basis.sites, large, strict=True):
        points.append(site.design.take(rows).times(basis.root) * np.sqrt(site.weights[rows])[:, None])
        copies.append(site.people.per_row[rows])
    marks = _singled_out(np.concatenate(points), np.concatenate(copies))
    weights = [np.minimum(few * own, 0.5) for own in leverages]
    for own, rows, marked in zip(weights, large, np.split(marks, np.cumsum(list(map(len, large)))[:-1]), strict=True):
        own[rows[marked]] = 1
    return weights, 1 - 2 * REMAINDER


def _singled_out(points: Array2, copies: Array1) -> Mask:
    """Of rows in orthonormal columns, those on which some combination rests, alone or with one other person."""
    leverages = np.vecdot(points, points)
    marked = leverages * np.minimum(copies, 2) > 1 - REMAINDER
    for row in np.flatnonzero(2 * leverages > 1 - REMAINDER):
        # The largest share that a pair can have is the greater eigenvalue of its 2 × 2 block of the hat matrix.
        gap = leverages[row] - leverages
        spread = np.hypot(gap, 2 * points @ points[row])
        partners = (leverages[row] + leverages + spread) / 2 > 1 - REMAINDER
        partners[row] = False
        marked[row] |= partners.any()
        marked |= partners & (spread - gap > 2 * REMAINDER * spread)  # those with a real part in the eigenvector
    return marked


def _products(sites: Sequence[Rows], scales: Sequence[Array1] | None = None) -> Any:
    """The cross-products of this rank's rows, each times its scale."""
    weights = [site.weights * site.people.per_row for site in sites]
    if scales is not None:
        weights = list(map(np.multiply, weights, scales))
    return sum(site.design.products(own) for site, own in zip(sites, weights, strict=True))


def _isolating_direction(few: int, least: float, squares: list[Array2], random_rows: float) -> Array1 | None:
    """``squares`` are R and its two weighted forms. Allow for what chance does with ``random_rows``, if finite."""
    shares, vectors = np.linalg.eigh(squares[0])
    shares, vectors = shares[shares > ROUNDING], vectors[:, shares > ROUNDING]
    if not len(shares):
        return None
    root = vectors / np.sqrt(shares)
    pooled, local = (root.T @ square @ root for square in squares[1:])
    first = few * SLACK * pooled - np.diag(shares)
    second = SLACK * local - least * np.eye(len(shares))
    if any(np.linalg.eigvalsh(first + blend * second)[-1] < 0 for blend in BLENDS):
        return None

    # The least eigenvalue of the square of n random rows of d columns is about (√n − √d)², and a row's norm² is d.
    usual_count = (math.sqrt(random_rows) - math.sqrt(len(shares))) ** 2 / len(shares)
    if usual_count > 2 * few or random_rows <= len(shares) + few:
        return root @ np.linalg.eigh(first + BLENDS[1] * second)[1][:, -1]
    leverages, directions = np.linalg.eigh(pooled)
    counts = shares @ directions**2 / leverages
    exact = np.abs(counts - np.clip(np.round(counts), 1, few)) < EQUAL  # a row may stand for several people
    return root @ directions[:, exact.argmax()] if exact.any() else None


def _basis(sites: Sequence[Rows], pool: Pool) -> Basis:
    """The dense columns go first, on their own, since a square holds only half the digits of columns like year²."""
    (square,) = pool.total(_products([replace(site, design=Design.of(site.design.dense)) for site in sites]))
    sizes, values, vectors = _spectrum(square.reshape(len(sites[0].design.dense_columns), -1))
    step = vectors / np.sqrt(np.maximum(values, 1e-13)) / sizes[:, None]  # below that, a value is rounding
    sites = [replace(site, design=replace(site.design, dense=(step.T @ site.design.dense.T).T)) for site in sites]

    square = sites[0].design.assemble(pool.total(_products(sites))[0])
    used = np.flatnonzero(np.diag(square) > 0)
    is_dense = np.isin(used, sites[0].design.dense_columns)
    sizes, values, vectors = _spectrum(square[np.ix_(used, used)], keep=is_dense)
    root = np.zeros((len(square), np.count_nonzero(values > ROUNDING)))
    root[used] = vectors[:, values > ROUNDING] / np.sqrt(values[values > ROUNDING]) / sizes[:, None]
    return Basis(sites, step, root)


def _spectrum(square: Array2, keep: Mask | bool = False) -> tuple[Array1, Array1, Array2]:
    """The columns' sizes, and the eigenvalues and vectors once they are scaled to 1; but those to ``keep`` stay."""
    square = np.where(np.isfinite(square), square, 0)  # the solver refuses what is too large to square
    sizes = np.sqrt(np.where(keep | (np.diag(square) <= 0), 1, np.diag(square)))
    return sizes, *np.linalg.eigh(square / np.outer(sizes, sizes))


def _leverages(basis: Basis, few: int) -> list[Array1]:
    """For each row, the largest share that its person has in any combination of the columns."""
    inverse = basis.root @ basis.root.T
    return [_of_persons(site, site.weights * site.design.quadratic(inverse), basis.root, few) for site in basis.sites]


def _of_persons(site: Rows, leverages: Array1, root: Array2, few: int) -> Array1:
    """A person's share is at most the sum of their rows' leverages. It is worked out only where that sum is large."""
    persons = site.people.persons
    if persons is None:
        return leverages
    shares = np.bincount(persons, leverages * site.people.per_row)
    order, ends = np.argsort(persons, kind="stable"), np.r_[0, np.cumsum(np.bincount(persons))]
    for person in np.flatnonzero(10 * few * shares > 1):
        rows = order[ends[person] : ends[person + 1]]
        design, weights = site.design.take(rows), site.weights[rows] * site.people.per_row[rows]
        if len(rows) > len(root):
            shares[person] = np.linalg.eigvalsh(root.T @ design.gram(weights) @ root)[-1]
        else:
            shares[person] = np.linalg.norm(design.times(root) * np.sqrt(weights)[:, None], 2) ** 2
    return shares[persons]


def non_zero(design: Design, per_row: Array1) -> Array1:
    """For each column, how many of the rows' people have a value other than zero."""
    factors = [Factor(f.codes, None if f.values is None else 1.0 * (f.values != 0), f.columns) for f in design.factors]
    return Design(design.dense != 0, design.dense_columns, factors).column_sums(per_row)
