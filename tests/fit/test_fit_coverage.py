"""Intervals against the population value. FIT_DATA_SETS=2000 gives the figures in the docs."""

import os

import numpy as np
import pytest

from dsgt_mpi import fit

DATA_SETS = int(os.environ.get("FIT_DATA_SETS", 400))
SIZES = np.array([100, 400, 1500])
BOUND = 3.5 * (0.95 * 0.05 / DATA_SETS) ** 0.5


def coverage(draw, truth, **options):
    rng, hits = np.random.default_rng(0), []
    for _ in range(DATA_SETS):
        lower, upper = fit("y ~ x", [draw(rng, site) for site in range(3)], **options).region.intervals().T
        hits.append((lower < truth) & (truth < upper))
    print(options, np.mean(hits, axis=0))
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("online", [False, True])
def test_hc0_on_rows_from_one_population(online):
    def overdispersed(rng, site):
        x = rng.uniform(-1, 1, SIZES[site])
        return {"x": x, "y": rng.poisson(np.exp(0.5 + 0.7 * x) * rng.gamma(2, 1 / 2, len(x)))}

    np.testing.assert_allclose(coverage(overdispersed, [0.5, 0.7], family="poisson", online=online), 0.95, atol=BOUND)


def test_centring_per_site_on_sites_that_differ():
    intercepts, slopes = np.array([4, -2, 0.5]), np.array([-1, 2, 1])

    def different(rng, site):
        x = rng.standard_normal(SIZES[site])
        return {"x": x, "y": intercepts[site] + slopes[site] * x + rng.standard_normal(len(x))}

    truth = np.array([intercepts, slopes]) @ SIZES / SIZES.sum()
    np.testing.assert_allclose(coverage(different, truth, se="stratified"), 0.95, atol=BOUND)
    assert coverage(different, truth, se="hc0")[0] > 0.97
