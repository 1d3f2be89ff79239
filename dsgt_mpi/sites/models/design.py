"""A design matrix X of shape (rows, terms), in which a factor costs one number a row, however many levels it has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices
from dsgt_mpi.core.linalg import gram

NO_COLUMN = -1
"""The column of a reference level. As an index it finds a spare last entry, which is zero or is dropped."""
LONG_RUN = 32
"""Rows of one level in a row, as of one site, are several times faster to add up as a run."""
CACHED_ROWS = 16_384
"""A longer matrix is multiplied in pieces, so that no copy of it is made."""


@dataclass(frozen=True)
class Factor:
    """Row i holds ``values[i]``, or 1 without values, in column ``columns[codes[i]]``, and 0 in its other columns."""

    codes: Any
    """Integers of shape (rows,)."""
    values: Array1 | None
    columns: Indices
    """Of shape (levels,): each level's position among the terms, or `NO_COLUMN`. It is the same at every site."""

    def take(self, rows: Any) -> "Factor":
        return Factor(self.codes[rows], None if self.values is None else self.values[rows], self.columns)

    def scaled(self, array: Array) -> Array:
        """Each row of ``array`` times the row's value."""
        return array if self.values is None else (array.T * self.values).T

    def level_sums(self, values: Array) -> Array:
        """From (…, rows) to (…, levels): for each level, the sum over its rows."""
        codes, starts = self._runs
        if starts is not None:
            values = np.add.reduceat(values, starts, axis=-1)
        sums = np.empty((*values.shape[:-1], len(self.columns)))
        for index in np.ndindex(values.shape[:-1]):
            sums[index] = np.bincount(codes, values[index], len(self.columns))
        return sums

    @cached_property
    def _runs(self) -> tuple[Indices, Indices | None]:
        """The code and the start of each run of equal codes, or all codes if the runs are short."""
        changes = self.codes[1:] != self.codes[:-1]
        if LONG_RUN * (np.count_nonzero(changes) + 1) > len(self.codes):
            return self.codes.astype(np.int64), None
        starts = np.append(0, np.flatnonzero(changes) + 1)
        return self.codes[starts], starts


@dataclass(frozen=True)
class Design:
    dense: Array2
    """Of shape (rows, dense columns), best stored by column."""
    dense_columns: Indices
    """Their positions among the terms, in rising order."""
    factors: Sequence[Factor] = field(default_factory=list)

    @classmethod
    def of(cls, matrix: Array2) -> "Design":
        return cls(matrix, np.arange(matrix.shape[1]))

    @classmethod
    def joined(cls, parts: Sequence["Design"]) -> "Design":
        """The rows of several sites, one after the other."""
        dense = np.empty((sum(map(len, parts)), len(parts[0].dense_columns)), order="F")
        np.concatenate([part.dense for part in parts], out=dense)
        factors = []
        for alike in zip(*(part.factors for part in parts), strict=True):
            values = None if alike[0].values is None else np.concatenate([factor.values for factor in alike])
            factors.append(Factor(np.concatenate([factor.codes for factor in alike]), values, alike[0].columns))
        return cls(dense, parts[0].dense_columns, factors)

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def width(self) -> int:
        return len(self.dense_columns) + sum(int((f.columns != NO_COLUMN).sum()) for f in self.factors)

    def take(self, rows: Any) -> "Design":
        """Some rows, by a slice, a mask or their numbers."""
        return Design(self.dense[rows], self.dense_columns, [factor.take(rows) for factor in self.factors])

    def narrowed(self) -> tuple["Design", Indices]:
        """The design without the levels that no row has, and the positions among the terms of the columns left."""
        present = [np.unique(factor.codes, return_inverse=True) for factor in self.factors]
        used = [factor.columns[levels] for factor, (levels, _) in zip(self.factors, present, strict=True)]
        kept = np.sort(np.concatenate([self.dense_columns, *used]))
        kept = kept[kept != NO_COLUMN]
        factors = [
            Factor(codes, factor.values, np.where(columns == NO_COLUMN, NO_COLUMN, np.searchsorted(kept, columns)))
            for factor, (_, codes), columns in zip(self.factors, present, used, strict=True)
        ]
        return Design(self.dense, np.searchsorted(kept, self.dense_columns), factors), kept

    def toarray(self) -> Array2:
        """The whole matrix. Without factors it is not a copy."""
        if not self.factors:
            return self.dense
        matrix = np.zeros((len(self), self.width + 1), order="F")
        matrix[:, self.dense_columns] = self.dense
        for factor in self.factors:
            matrix[np.arange(len(self)), factor.columns[factor.codes]] = factor.scaled(np.ones(len(self)))
        return matrix[:, :-1]

    def times(self, right: Array) -> Array:
        """X right, for a vector (terms,) or a matrix (terms, m)."""
        product = (right[self.dense_columns].T @ self.dense.T).T
        for factor in self.factors:
            by_level = np.concatenate([right, np.zeros_like(right[:1])])[factor.columns]
            product += factor.scaled(by_level.T.take(factor.codes, axis=-1).T)
        return product

    def column_sums(self, weights: Array1) -> Array1:
        """Xᵀ weights, of shape (terms,)."""
        sums = np.zeros(self.width + 1)
        sums[self.dense_columns] = np.ascontiguousarray(weights) @ self.dense
        for factor in self.factors:
            sums[factor.columns] = factor.level_sums(factor.scaled(weights))
        return sums[:-1]

    def products(self, weights: Array1) -> Array1:
        """The blocks of Xᵀ diag(weights) X that are not zero by construction, end to end. Weights are not negative.

        The products of several sites can be added up, and `assemble` then makes the matrix.
        """
        pieces = [slice(start, start + CACHED_ROWS) for start in range(0, len(self) or 1, CACHED_ROWS)]
        blocks = [sum(gram(self.dense[rows] * np.sqrt(weights[rows])[:, None]) for rows in pieces)]
        for factor in self.factors:
            scaled = factor.scaled(weights)
            blocks += [factor.level_sums(factor.scaled(scaled)), factor.level_sums(self.dense.T * scaled)]
        for first, second in combinations(self.factors, 2):
            cells = first.codes.astype(np.intp) * len(second.columns) + second.codes
            size = len(first.columns) * len(second.columns)
            blocks.append(np.bincount(cells, first.scaled(second.scaled(weights)), size))
        return np.concatenate(blocks, axis=None)

    def assemble(self, products: Array1) -> Array2:
        """The symmetric matrix (terms, terms) that `products` stands for."""
        matrix, start = np.zeros((self.width + 1, self.width + 1)), 0
        for rows, columns in self._blocks():
            shape = np.broadcast_shapes(rows.shape, columns.shape)
            block = products[start : start + np.prod(shape)].reshape(shape)
            matrix[rows, columns] = matrix[columns, rows] = block
            start += block.size
        return matrix[:-1, :-1]

    def gram(self, weights: Array1) -> Array2:
        """Xᵀ diag(weights) X."""
        return self.assemble(self.products(weights))

    def quadratic(self, matrix: Array2) -> Array1:
        """xᵀ matrix x for each row x, with a symmetric matrix (terms, terms)."""
        through_dense = self.times(matrix[:, self.dense_columns])
        result = np.einsum("ij,ij->i", through_dense, self.dense)
        for factor in self.factors:
            result += factor.scaled(self.times_own_column(matrix, factor))
        return result

    def times_own_column(self, matrix: Array2, factor: Factor) -> Array1:
        """For each row, the entry of X matrix in the column of the row's own level; 0 for a reference level."""
        real = factor.columns != NO_COLUMN
        by_level = matrix[np.ix_(self.dense_columns, factor.columns)] * real
        result = np.einsum("ji,ij->i", by_level.take(factor.codes, axis=1), self.dense)
        result += factor.scaled((matrix[factor.columns, factor.columns] * real).take(factor.codes))
        for other in self.factors:
            if other is not factor:
                own, theirs = factor.columns[factor.codes], other.columns[other.codes]
                result += other.scaled(matrix[theirs, own] * ((theirs != NO_COLUMN) & (own != NO_COLUMN)))
        return result

    def _blocks(self) -> Iterator[tuple[Indices, Indices]]:
        """The row and column numbers of each block of `products`."""
        dense = np.asarray(self.dense_columns)[:, None]
        yield dense, dense.T
        for factor in self.factors:
            yield factor.columns, factor.columns
            yield dense, factor.columns
        for first, second in combinations(self.factors, 2):
            yield first.columns[:, None], second.columns
