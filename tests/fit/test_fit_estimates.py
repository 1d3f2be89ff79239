import itertools
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from site_samples import FAMILIES, assert_close, assert_pooled, pooled, real_case, simulate

import dsgt_mpi
from dsgt_mpi import InputError, NoRegionError

FORMULA = "y ~ x + z + g"
fit = partial(dsgt_mpi.fit, se="hc0")  # which statsmodels has for every family


@pytest.mark.parametrize(("graph", "se"), [("random", "hc0"), ("ring", "hc0"), ("ring", "stratified")])
@pytest.mark.parametrize("name", ["portal", "heart", "beijing", "flights"])
def test_real_cases_give_the_pooled_fit(name, graph, se):
    case, files = real_case(name)
    options = {"family": case["family"], "offset": case.get("offset"), "na": case["na_values"]}
    result = fit(case["formula"], files, graph=graph, se=se, **options)
    assert result.rows_used == case["rows_used"]
    assert result.terms == [term.replace(".0]", "]") for term in case["pooled"]["terms"]]
    assert_close(result, case["pooled"]["estimate"], case["pooled"][f"se_{se}"])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("se", "cov_type"), [("hc0", "HC0"), ("model", "nonrobust")])
@pytest.mark.parametrize("extras", [{}, {"offset": "o", "weights": "w"}])
def test_families_and_standard_errors(family, se, cov_type, extras):
    sites = simulate(family)
    result = fit(FORMULA, sites, family=family, se=se, **extras)
    assert_pooled(result, pooled(FORMULA, sites, family, cov_type=cov_type, **extras))


@pytest.mark.parametrize("family", FAMILIES)
def test_clusters_are_within_sites(family):
    sites = simulate(family)
    groups = np.concatenate([100 * index + site.ward for index, site in enumerate(sites)])
    result = fit(FORMULA, sites, family=family, cluster="ward", se="cr1")
    assert_pooled(result, pooled(FORMULA, sites, family, cov_type="cluster", cov_kwds={"groups": groups}))
    assert result.clusters == len(set(groups))


def test_ridge_has_its_closed_form_and_allows_collinear_terms():
    sites = simulate()
    rows = pd.concat(sites)
    x, w = np.c_[np.ones(len(rows)), rows.x, rows.z, 2 * rows.x], rows.w.to_numpy()
    penalty = 0.3 * np.diag([0, 1, 1, 1])
    inverse = np.linalg.inv(x.T * w @ x + w.sum() * penalty)
    estimate = inverse @ (x.T * w @ rows.y)
    scores = w[:, None] * (x * (x @ estimate - rows.y.to_numpy())[:, None] + penalty @ estimate)
    result = fit("y ~ x + z + I(2 * x)", sites, weights="w", ridge=0.3)
    assert_close(result, estimate, np.linalg.norm(scores @ inverse, axis=0))


def test_proportions_with_weights_and_rows_of_no_weight():
    sites = [site.assign(w=site.ward / 2, y=site.y * site.z / 3) for site in simulate("binomial")]
    result = fit(FORMULA, sites, family="binomial", weights="w")
    assert_pooled(result, pooled(FORMULA, [site[site.w > 0] for site in sites], "binomial", weights="w"))


@given(
    family=st.sampled_from(list(FAMILIES)),
    cuts=st.sets(st.integers(1, 399), max_size=4),
    power=st.integers(-30, 30),
    shift=st.sampled_from([0, 1e3, 1e7]),
    graph=st.sampled_from(["ring", "star", "path", "random"]),
)
def test_neither_the_split_nor_the_units_matter(family, cuts, power, shift, graph):
    (rows,) = simulate(family, [400])
    reference = pooled(FORMULA, [rows], family)
    moved, edges = rows.assign(x=(rows.x + shift) * 10.0**power), [0, *sorted(cuts), 400]
    result = fit(FORMULA, [moved[a:b] for a, b in itertools.pairwise(edges)], family=family, graph=graph)
    units = np.array([10.0**power, 1, 1, 1])
    np.testing.assert_allclose(result.estimate[1:] * units, reference.params[1:], atol=1e-5)
    np.testing.assert_allclose(result.std_error[1:] * units, reference.bse[1:], rtol=1e-4)


def test_a_raw_cubic_in_the_year():
    sites = [site.assign(t=1990 + site.ward) for site in simulate("poisson")]
    result = fit("y ~ t + I(t**2) + I(t**3)", sites, family="poisson")
    centred = pooled("y ~ I(t - 1997) + I((t - 1997)**2) + I((t - 1997)**3)", sites, "poisson")
    assert result.estimate[3] == pytest.approx(centred.params.iloc[3], rel=1e-4)
    assert result.std_error[3] == pytest.approx(centred.bse.iloc[3], rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_rare_outcomes_large_offsets_and_skewed_terms(family, seed):
    rng, rows = np.random.default_rng(seed), 20_000
    x, o = rng.lognormal(0, 1.5, rows), rng.normal(800, 3, rows)
    eta = o - 810 + 0.02 * np.minimum(x, 100)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else 1 * (rng.logistic(size=rows) < eta)
    table = pd.DataFrame({"y": y, "x": x, "o": o})
    result = fit("y ~ x", [table[:50], table[50:]], family=family, offset="o")
    reference = pooled("y ~ x", [table.assign(o=o - 800)], family, offset="o")
    assert_close(result, reference.params - [800, 0], reference.bse.to_numpy())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1", "y ~ x - 1", "y ~ g - 1", "y ~ g * x"])
@pytest.mark.parametrize("family", FAMILIES)
def test_small_models_and_a_site_with_fewer_rows_than_terms(formula, family):
    sites = simulate(family, [1, 2000, 2])
    assert_pooled(fit(formula, sites, family=family), pooled(formula, sites, family))


def test_an_outcome_far_from_zero_and_an_exact_fit():
    sites = simulate()
    far = fit(FORMULA, [site.assign(y=site.y + 1e9) for site in sites])
    reference = pooled(FORMULA, sites)
    assert_close(far, reference.params + np.eye(5)[0] * 1e9, reference.bse.to_numpy())
    np.testing.assert_allclose(fit("I(1 + 2 * x) ~ x", sites).estimate, [1, 2])


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("y ~ x + z + g + I(x - 3 * z)", r": x, z, I\(x - 3 \* z\)$"),
        ("y ~ x + k", ": Intercept, k$"),
        ("y ~ x + nil", ": nil$"),
    ],
)
def test_collinear_terms_are_named(formula, named):
    with pytest.raises(InputError, match=named):
        fit(formula, [site.assign(k=0.1, nil=0) for site in simulate()])


def test_terms_that_are_collinear_or_constant_at_one_site_only():
    first, second, third = simulate()
    sites = [first.assign(z=first.x), second.assign(x=0.0), third]
    assert_pooled(fit(FORMULA, sites), pooled(FORMULA, sites))


@pytest.mark.parametrize("rows", [40, 30_000])
@pytest.mark.parametrize(
    ("family", "outcome", "named"),
    [
        ("binomial", lambda site: 1 * (site.x > 0.3), r"bound: x\b"),
        ("binomial", lambda site: site.y | (site.g == "c"), r"bound: g\[T.c\];"),
        ("poisson", lambda site: site.y * (site.g != "b"), r"bound: g\[T.b\];"),
        ("poisson", lambda site: site.y * (site.g != "a"), r"bound: g\[T.[bc]\], g\[T.[bc]\];"),
        ("binomial", lambda site: 0, "the outcome is 0 in every row"),
    ],
)
def test_separation_names_its_terms(family, outcome, named, rows):
    with pytest.raises(NoRegionError, match=named):
        fit(FORMULA, [site.assign(y=outcome) for site in simulate(family, [rows, 50])], family=family)


def test_one_separated_row_among_many_and_ridge_as_the_way_out():
    (rows,) = simulate("binomial", [50_000])
    rows["alone"] = 1 * (rows.index == 7)
    with pytest.raises(NoRegionError, match="bound: alone;"):
        fit("y ~ x + alone", rows, family="binomial")
    result = fit("y ~ x + alone", rows, family="binomial", ridge=1e-4)
    x = sm.add_constant(rows[["x", "alone"]])
    gradient = x.T @ (result.predict(rows) - rows.y) / len(rows) + 1e-4 * result.estimate * [0, 1, 1]
    np.testing.assert_allclose(gradient, 0, atol=1e-7)


@pytest.mark.parametrize("rows", [40, 2000])
@pytest.mark.parametrize("extreme", [1e5, 1e7, 1e8, 1e9, 1e11])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_extreme_value_that_is_predicted_perfectly_changes_nothing(family, extreme, rows):
    first, second = simulate(family, [rows, 50])
    expected = pooled("y ~ x + z", [first, second], family)
    extra = first[:1].assign(x=-extreme * np.sign(expected.params["x"]), y=0)
    assert_close(fit("y ~ x + z", [pd.concat([first, extra]), second], family=family), expected.params, expected.bse)


@pytest.mark.parametrize("extreme", [-1e7, -1e14, 1e12, 1e14])
def test_one_pass_refuses_a_value_too_extreme_to_check(extreme):
    rng = np.random.default_rng(400)
    x, z = rng.normal(size=(2, 400))
    rows = pd.DataFrame({"x": x, "z": z, "y": 1.0 * (rng.random(400) < 1 / (1 + np.exp(0.4 * z - 0.8 * x)))})
    rows.loc[0, ["x", "y"]] = extreme, 0
    with pytest.raises(NoRegionError, match=r"omit --online|separation"):
        fit("y ~ x + z", rows, family="binomial", online=True)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@given(seed=st.integers(0, 1000), origin=st.sampled_from([0, 2000]), mixed=st.booleans())
def test_rounding_is_not_fitted_in_place_of_a_separated_term(family, seed, origin, mixed):
    (rows,) = simulate(family, [60])
    apart = np.random.default_rng(seed).permutation(60) < 10
    rows = rows.assign(y=rows.y * ~apart, z=origin + apart + mixed * rows.x)
    with pytest.raises(NoRegionError, match="separation"):
        fit("y ~ x + z", rows, family=family)


@pytest.mark.parametrize("ridge", [1e-6, 1e-9, 1e-12])
def test_a_tiny_ridge_holds_a_separated_term(ridge):
    (rows,) = simulate("binomial", [400])
    rows = rows.assign(z=1 * (rows.index < 20), y=rows.y * (rows.index >= 20))
    result = fit("y ~ x + z", rows, family="binomial", ridge=ridge)
    assert result.predict(rows)[:20].sum() / 400 == pytest.approx(-ridge * result.estimate[2], rel=1e-3, abs=0)


def test_too_few_passes_give_no_result():
    with pytest.raises(NoRegionError, match=r"no convergence in 2 passes.*x"):
        fit(FORMULA, simulate("binomial"), family="binomial", max_passes=2)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs control of the cores")
def test_threads_do_not_change_a_bit():
    sites, cores = simulate("binomial", [70_000, 40_000]), os.sched_getaffinity(0)
    threaded = fit(FORMULA, sites, family="binomial")
    os.sched_setaffinity(0, {min(cores)})
    try:
        np.testing.assert_array_equal(fit(FORMULA, sites, family="binomial").covariance, threaded.covariance)
    finally:
        os.sched_setaffinity(0, cores)
    assert_pooled(threaded, pooled(FORMULA, sites, "binomial"))
