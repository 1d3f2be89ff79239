"""How often default intervals hold the population value. The slow runs give the figures in the docs."""

import numpy as np
import pytest
from scipy.special import expit

from dsgt_mpi import fit

UNEQUAL = (25, 60, 215)


def small_level(rng):
    treated = 1.0 * (np.arange(800) < 4)
    return fit("y ~ x", {"x": treated, "y": rng.normal(treated)}), 1


def skewed_covariate(rng):
    x = rng.lognormal(size=90)
    return fit("y ~ x", {"x": x, "y": rng.normal(x, x)}), 1


def many_terms(rng):
    x, others = rng.normal(size=120), rng.normal(size=(120, 29))
    return fit("y ~ x + others", {"x": x, "others": others, "y": rng.normal(x)}), 1


def treated_by_site(rng):
    return fit(
        "y ~ x", [{"x": np.full(50, i % 2), "y": rng.normal(rng.normal(i % 2, 0.5), 1, 50)} for i in range(6)]
    ), 1


def few_clusters(rng):
    group = np.repeat(np.arange(6), 50)
    rows = {"g": group, "x": group % 2, "y": rng.normal(group % 2 + rng.normal(0, 0.5, 6)[group])}
    return fit("y ~ x", rows, cluster="g"), 1


def grouped_binomial(rng):
    arm, centre = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    rows = {"x": arm, "c": centre, "n": np.full(4, 200), "p": rng.binomial(200, expit(arm / 2 - 1)) / 200}
    return fit("p ~ x + c", rows, family="binomial", weights="n"), 0.5


def counts(rng):
    sites = []
    for size in UNEQUAL:
        x, z = rng.normal(size=size), rng.random(size) < 0.3
        sites.append(
            {"x": x, "z": z, "y": rng.poisson(np.exp(0.5 + 0.5 * x - 0.4 * z) * rng.gamma(1.5, 1 / 1.5, size))}
        )
    return sites


def overdispersed_poisson(rng):
    return fit("y ~ x + z", counts(rng), family="poisson"), 0.5


def negative_binomial(rng):
    return fit("y ~ x + z", counts(rng), family="negative-binomial"), 0.5


def survival(rng, sizes, shared=1):
    """Each site has its own baseline. With ``shared``, that many rows in turn have one x and one death."""
    sites = []
    for size in sizes:
        x, z, subject = rng.normal(size=size), rng.random(size), np.arange(size)
        death = rng.exponential(np.exp(rng.normal() - 0.5 * x + 0.4 * z)) ** rng.uniform(0.5, 2)
        end = rng.exponential(3, size)
        columns = {"x": x, "z": z, "id": subject, "t": np.minimum(death, end), "dead": death < end}
        sites.append({name: np.repeat(column, shared) for name, column in columns.items()})
    return sites


def cox(rng):
    return fit("Surv(t, dead) ~ x + z", survival(rng, UNEQUAL), family="cox"), 0.5


def cox_small(rng):
    return fit("Surv(t, dead) ~ x + z", survival(rng, (8, 17, 55)), family="cox"), 0.5


def cox_pairs(rng):
    sites = [site | {"pair": site["id"] // 2} for site in survival(rng, (40, 160))]
    return fit("Surv(t, dead) ~ x + z + strata(pair)", sites, family="cox"), 0.5


def cox_clustered(rng):
    return fit("Surv(t, dead) ~ x + z", survival(rng, UNEQUAL, 2), family="cox", cluster="id"), 0.5


DESIGNS = [
    *(small_level, skewed_covariate, many_terms, treated_by_site, few_clusters, grouped_binomial),
    *(overdispersed_poisson, negative_binomial, cox, cox_small, cox_pairs, cox_clustered),
]


def rate(trial, data_sets):
    rng = np.random.default_rng(0)
    return np.mean([trial(rng) for _ in range(data_sets)], axis=0)


def covers(design):
    def trial(rng):
        result, truth = design(rng)
        lower, upper = result.region.intervals()[result.terms.index("x")]
        return lower <= truth <= upper

    return trial


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_default_intervals_cover(design):
    coverage = rate(covers(design), 2000)
    print(f"{design.__name__}: {coverage:.1%}")
    assert (0.91 if design is skewed_covariate else 0.93) <= coverage <= 0.975


@pytest.mark.parametrize("design", [small_level, treated_by_site, grouped_binomial, cox_pairs])
def test_designs_that_hc0_fails(design):
    assert rate(covers(design), 150) > 0.95 - 3.5 * (0.95 * 0.05 / 150) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("levels", "size", "clustered"), [(4, 6, False), (20, 8, False), (3, 4, True), (4, 10, True)])
def test_joint_tests_hold_their_level(levels, size, clustered):
    """Each level has ``size`` rows, or that many clusters of five."""
    unit = np.repeat(np.arange(levels * size), 5 if clustered else 1)

    def rejects(rng):
        rows = {"g": unit % levels, "unit": unit, "y": rng.normal(rng.normal(size=levels * size)[unit])}
        return fit("y ~ C(g)", rows, cluster="unit" if clustered else None).wald_test("g").p_value < 0.05

    share = rate(rejects, 1000)
    print(f"{levels} levels of {size}: {share:.1%}")
    assert 0.015 < share < 0.075


@pytest.mark.slow
def test_centring_per_site_on_sites_that_differ():
    intercepts, slopes, sizes = np.array([4, -2, 0.5]), np.array([-1, 2, 1]), np.array([100, 400, 1500])
    truth = np.array([intercepts, slopes]) @ sizes / sizes.sum()

    def trial(rng):
        xs = [rng.standard_normal(size) for size in sizes]
        sites = [{"x": x, "y": rng.normal(a + b * x)} for a, b, x in zip(intercepts, slopes, xs, strict=True)]
        lower, upper = fit("y ~ x", sites, se="stratified").region.intervals().T
        return (lower < truth) & (truth < upper)

    np.testing.assert_allclose(rate(trial, 1000), 0.95, atol=0.024)
