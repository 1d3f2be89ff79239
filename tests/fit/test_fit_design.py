"""The design container against the plain matrix that it stands for."""

import numpy as np
import pytest

from dsgt_mpi.sites.models.design import NO_COLUMN, Design, Factor


@pytest.mark.parametrize("seed", range(30))
def test_every_product_is_that_of_the_plain_matrix(seed):
    rng = np.random.default_rng(seed)
    rows, dense, sizes = rng.choice([0, 1, 40]), rng.integers(0, 4), rng.integers(1, 6, rng.integers(1, 4))
    order = rng.permutation(dense + sizes.sum())
    dense_columns, *blocks = np.split(order, np.cumsum([dense, *sizes[:-1]]))
    plain, factors = np.zeros((rows, len(order))), []
    plain[:, dense_columns] = rng.normal(size=(rows, dense))
    for block in blocks:
        columns = rng.permutation([*block, *[NO_COLUMN] * rng.integers(3)])
        codes = rng.integers(len(columns), size=rows, dtype=np.int32)
        values = rng.normal(size=rows) if rng.random() < 0.5 else None
        for row, column in enumerate(columns[codes]):
            if column != NO_COLUMN:
                plain[row, column] = 1 if values is None else values[row]
        factors.append(Factor(codes, values, columns))
    design = Design(plain[:, np.sort(dense_columns)], np.sort(dense_columns), factors)
    weights, right = rng.random(rows), rng.normal(size=(len(order), 3))

    np.testing.assert_array_equal(design.toarray(), plain)
    np.testing.assert_array_equal(design.take(weights > 0.5).toarray(), plain[weights > 0.5])
    np.testing.assert_allclose(design.times(right), plain @ right, atol=1e-12)
    np.testing.assert_allclose(design.times(right[:, 0]), plain @ right[:, 0], atol=1e-12)
    np.testing.assert_allclose(design.column_sums(weights), weights @ plain, atol=1e-12)
    np.testing.assert_allclose(design.gram(weights), plain.T * weights @ plain, atol=1e-12)
    np.testing.assert_allclose(design.quadratic(right @ right.T), ((plain @ right) ** 2).sum(axis=1), atol=1e-12)
