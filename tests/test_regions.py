import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from dsgt_mpi import InputError, Region
from dsgt_mpi.regions.distributions import Distribution


@st.composite
def regions(draw):
    rng, dim = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(2, 5))
    factor = rng.standard_normal((dim, dim + 2)) * 10.0 ** rng.integers(-4, 5, (dim, 1))
    return Region(list("abcde"[:dim]), factor[:, 0], factor @ factor.T, draw(st.floats(0.5, 0.999)))


@given(regions())
def test_a_slice_is_where_the_region_ends(region):
    cut = region.slice("a", 1)
    for edge in cut.boundary(7) - cut.centre:
        step = np.r_[edge, np.zeros(len(region.terms) - 2)]
        assert region.contains(region.estimate + 0.999 * step)
        assert not region.contains(region.estimate + 1.001 * step)
        assert region.wald_test(value=region.estimate + step).p_value == pytest.approx(1 - region.level)


@given(regions())
def test_a_projection_spans_the_simultaneous_intervals(region):
    shadow, intervals = region.projection(0, 1).boundary(20_000), region.intervals(simultaneous=True)[:2]
    np.testing.assert_allclose(np.ptp(shadow, axis=0), np.ptp(intervals, axis=1), rtol=1e-5)


def test_intervals_contrasts_and_tests_are_those_of_statsmodels():
    rng = np.random.default_rng(0)
    fit = sm.OLS(rng.standard_normal(50), rng.standard_normal((50, 3))).fit(cov_type="HC0")
    region, matrix = Region(["a", "b", "c"], fit.params, fit.cov_params(), 0.9), [[1, -1, 0], [0, 2, 1]]
    np.testing.assert_allclose(region.intervals(), fit.conf_int(0.1))
    np.testing.assert_allclose(region.p_values, fit.pvalues)
    np.testing.assert_allclose(region.contrast({"a": 1, "b": -1}).intervals(), fit.t_test(matrix[0]).conf_int(0.1))
    assert region.wald_test(matrix).p_value == pytest.approx(fit.wald_test(matrix, scalar=True).pvalue)
    assert region.slice("a", "b", through=[0, 0, 100]) is None
    with pytest.raises(InputError, match="unknown term 'z'"):
        region.contrast("z")


def test_hotellings_cutoff_covers_normal_means():
    z = np.random.default_rng(0).standard_normal((40_000, 8, 3))
    mean, centred = z.mean(axis=1), z - z.mean(axis=1, keepdims=True)
    statistic = 56 * np.einsum("ri,rij,rj->r", mean, np.linalg.inv(centred.mT @ centred), mean)
    assert np.mean(statistic <= Distribution("hotelling", 7).cutoff(0.9, 3)) == pytest.approx(0.9, abs=0.005)
    assert Distribution("hotelling", 7).cutoff(0.95, 1) == pytest.approx(stats.t.ppf(0.975, 7) ** 2)


@pytest.mark.parametrize(("level", "published"), [(0.8, 3.875), (0.9, 5.323), (0.95, 6.747), (0.99, None)])
def test_random_scalings_cutoff(level, published):
    cutoff = Distribution("random-scaling").cutoff(level, 1) ** 0.5
    tail = integrate.quad(
        lambda angle: np.sqrt(cutoff / np.sin(angle) / np.sinh(cutoff / np.sin(angle))), 0.05, np.pi / 2
    )
    assert 2 / np.pi * tail[0] == pytest.approx(1 - level, rel=0.03)
    assert published is None or cutoff == pytest.approx(published, rel=0.01)


def test_random_scalings_joint_cutoff():
    assert Distribution("random-scaling").cutoff(0.95, 3) == pytest.approx(176, rel=0.02)
