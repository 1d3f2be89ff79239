"""The kernels that work in vectors, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsgt_mpi.core.products import add_products
from dsgt_mpi.problems import losses
from dsgt_mpi.problems.derivatives import BINOMIAL, GAUSSIAN, HUBER, POISSON, QUANTILE, Loss, differentiate

LOSSES = {
    GAUSSIAN: losses.gaussian,
    BINOMIAL: losses.binomial,
    POISSON: losses.poisson,
    HUBER: losses.huber,
    QUANTILE: lambda eta, y: losses.quantile(eta, y, 0.3),
}


@pytest.mark.parametrize(
    ("dim", "lanes"), [(1, 1), (2, 9), (3, 1), (3, 16), (3, 13), (7, 8), (13, 1), (20, 12), (49, 2), (70, 8), (257, 1)]
)
@pytest.mark.parametrize("count", [0, 1, 17, 70])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_of_products(count, dim, lanes, weighted):
    rng, total = np.random.default_rng(count), np.ones((3, dim, dim, lanes))
    values, weights = rng.standard_normal((count, 3, dim, lanes)), np.ones((count, 3, lanes))
    if weighted:
        weights = rng.random(weights.shape)
        add_products(total, values, weights, ridge=0.5)
    else:
        add_products(total, values, ridge=0.5)
    expected = 1 + np.einsum("sal,sail,sajl->aijl", weights, values, values) + np.eye(dim)[..., None] / 2
    np.testing.assert_allclose(total, expected, atol=1e-12)
    np.testing.assert_array_equal(total, total.swapaxes(1, 2))


@pytest.mark.parametrize(("dim", "lanes"), [(3, 8), (5, 3), (20, 1)])
def test_an_overflow_stays_in_its_own_matrix(dim, lanes):
    values, total = np.ones((70, 4, dim, lanes)), np.zeros((4, dim, dim, lanes))
    values[5, 1, :, 0] = np.nan
    add_products(total, values)
    assert np.argwhere(np.isnan(total).any(axis=(1, 2))).tolist() == [[1, 0]]


@given(st.sampled_from(list(LOSSES)), st.integers(1, 70), st.sampled_from([1, 3, 37]), st.sampled_from([1, 2, 8, 75]))
def test_gradients_and_curvatures(family, agents, dim, lanes):
    rng = np.random.default_rng(agents)
    w, y, x = (
        rng.normal(size=(4, agents, dim, lanes)),
        rng.random((4, agents, lanes)),
        rng.normal(size=(2, agents, dim, lanes)),
    )
    gradients, curvatures = np.empty_like(w), np.empty_like(y)
    differentiate(Loss(family, 2.0, 0.5, 0.3), w, y, x, gradients, curvatures)
    points = x.repeat(2, axis=0)
    slope, curvature = LOSSES[family]((w * points).sum(axis=2), y)
    np.testing.assert_allclose(gradients, 2 * slope[:, :, None] * w + points / 2, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(curvatures, 2 * curvature, rtol=1e-11)


def test_the_exponential_function_over_its_whole_range():
    eta = np.append(np.linspace(-708, 709.78, 100_001), [709.79, 1e300, np.inf, np.nan, -1e3, -np.inf])
    w, rates = np.ones((1, 1, 1, len(eta))), np.empty((1, 1, len(eta)))
    differentiate(Loss(POISSON, 1.0, 0.0), w, w[0], w * eta, np.empty_like(w), rates)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(rates.ravel()[:-2], np.exp(eta[:-2]), rtol=1e-15)
    np.testing.assert_allclose(rates.ravel()[-2:], 0, atol=1e-300)
