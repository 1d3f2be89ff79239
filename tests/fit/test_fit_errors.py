"""The small-sample errors against their definitions, with the hat matrix written out."""

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from site_samples import simulate

from dsgt_mpi import fit, load
from dsgt_mpi.sites.models import satterthwaite

FORMULA = "y ~ x + z + g"


def bell_mccaffrey(z, residuals, clusters):
    """The CR2 errors and Satterthwaite's degrees of freedom of the least-squares fit on z."""
    inverse = np.linalg.inv(z.T @ z)
    maker = np.eye(len(z)) - z @ inverse @ z.T
    loadings = np.zeros((z.shape[1], len(z), len(set(clusters))))
    for position, cluster in enumerate(set(clusters)):
        rows = np.flatnonzero(clusters == cluster)
        values, vectors = np.linalg.eigh(maker[np.ix_(rows, rows)])
        adjustment = vectors * np.where(values > 1e-8, np.abs(values) + 1e-99, np.inf) ** -0.5 @ vectors.T
        loadings[:, rows, position] = (adjustment @ z[rows] @ inverse).T
    forms = loadings.mT @ maker @ loadings
    freedom = np.trace(forms, axis1=1, axis2=2) ** 2 / (forms**2).sum(axis=(1, 2))
    return np.linalg.norm(residuals @ loadings, axis=1), freedom


def by_definition(formula, result, sites, clustered):
    rows = pd.concat([site.assign(site=f"site {i}") for i, site in enumerate(sites)], ignore_index=True)
    x, mean = formulaic.model_matrix(formula, rows).rhs[result.terms].to_numpy(), result.predict(rows)
    variance = {"gaussian": 1, "binomial": mean * (1 - mean), "poisson": mean}[result.settings["family"]]
    clusters = pd.factorize(rows.site + rows.ward.astype(str))[0] if clustered else np.arange(len(rows))
    scale = np.sqrt(rows.w * variance).to_numpy()
    return bell_mccaffrey(x * scale[:, None], (rows.w * (rows.y - mean) / scale).to_numpy(), clusters)


@pytest.mark.parametrize("wards", [None, 2, 15])
@pytest.mark.parametrize(
    ("family", "formula"),
    [("binomial", FORMULA), ("poisson", FORMULA), ("gaussian", "y ~ x + k + k:z"), ("gaussian", "y ~ 0 + k + site")],
)
def test_errors_and_freedom_are_bell_and_mccaffreys(family, formula, wards):
    sites = simulate(family, (70, 30, 60))
    sites = [s.assign(ward=s.ward % (wards or 1), k=[f"k{i % 14}" for i in range(len(s))]) for s in sites]
    result = fit(formula, sites, family=family, weights="w", cluster="ward" if wards else None)
    std_error, freedom = by_definition(formula, result, sites, wards)
    given = np.isfinite(result.std_error)
    assert given.sum() >= len(given) - 2
    np.testing.assert_allclose(result.std_error[given], std_error[given], rtol=1e-5)
    # Where several sites allow few exact terms, the others err on the safe side.
    np.testing.assert_array_less(result.freedom[given], 1.02 * freedom[given])
    if len(given) < 17:
        np.testing.assert_allclose(1 / result.freedom[given], 1 / freedom[given], atol=1e-3)


def test_the_bound_for_a_large_factor_is_exact_in_a_one_way_layout(monkeypatch):
    monkeypatch.setattr(satterthwaite, "MAX_WORK", 0)
    sizes = np.arange(3, 23)
    rows = {"k": np.repeat(np.arange(20), sizes), "y": np.random.default_rng(0).normal(size=sizes.sum())}
    welch = (1 / sizes + 1 / 3) ** 2 / (1 / sizes**2 / (sizes - 1) + 1 / 18)
    np.testing.assert_allclose(fit("y ~ C(k)", rows).freedom, [2, *welch[1:]])


@pytest.mark.parametrize("se", ["hc0", "hc1", "hc2", "hc3", "model"])
def test_the_other_kinds_are_those_of_statsmodels(se):
    sites = simulate(sizes=(20, 15))
    kind = "nonrobust" if se == "model" else se.upper()
    reference = smf.ols("y ~ x + z", pd.concat(sites)).fit(cov_type=kind, use_t=se != "hc0")
    result = fit("y ~ x + z", sites, se=se)
    np.testing.assert_allclose(result.covariance, reference.cov_params(), rtol=1e-9)
    if se != "hc2":
        np.testing.assert_allclose(result.conf_int(), reference.conf_int(), rtol=1e-9)
        joint = reference.wald_test("x = 0, z = 0", scalar=True)
        assert result.wald_test(["x", "z"]).p_value == pytest.approx(joint.pvalue)


def assert_same_fit(result, expanded):
    for field in ("estimate", "covariance", "log_likelihood", "aic", "deviance", "observations", "theta"):
        ours, theirs = (np.array(getattr(each, field), float) for each in (result, expanded))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-8, err_msg=field)
    np.testing.assert_allclose(1 / result.to_frame().freedom, 1 / expanded.to_frame().freedom, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"se": "model"}, {"se": "hc1", "weights": "w"}, {"cluster": "ward"}])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "negative-binomial", "cox"])
def test_frequencies_give_the_expanded_rows_result(family, options):
    sites = simulate({"cox": "binomial", "negative-binomial": "poisson"}.get(family, family), (50, 40))
    sites = [site.assign(n=site.index % 4, t=np.ceil(site.w * 8)) for site in sites]
    if family == "negative-binomial":
        sites = [site.assign(y=site.y**2) for site in sites]
    formula = FORMULA.replace("y", "Surv(t, y)") if family == "cox" else FORMULA
    expanded = fit(formula, [site.loc[site.index.repeat(site.n)] for site in sites], family=family, **options)
    assert_same_fit(fit(formula, sites, family=family, frequency="n", **options), expanded)


@pytest.mark.parametrize("options", [{}, {"se": "hc0"}, {"se": "stratified"}, {"cluster": "site"}, {"ridge": 0.1}])
@pytest.mark.parametrize(
    ("outcome", "weights"), [("cbind(events, others)", None), ("events + others", None), ("share", "trials")]
)
def test_grouped_rows_give_the_single_trials_result(outcome, weights, options):
    sites = simulate("binomial")
    groups = [site.groupby("g", as_index=False).y.agg(events="sum", trials="size", share="mean") for site in sites]
    groups = [site.assign(others=site.trials - site.events) for site in groups]
    result = fit(f"{outcome} ~ g", groups, family="binomial", weights=weights, **options)
    assert_same_fit(result, fit("y ~ g", sites, family="binomial", **options))


def test_a_term_that_whole_sites_share_is_clustered_by_site():
    sites = [site.assign(t=i % 2, name=f"n{i}") for i, site in enumerate(simulate(sizes=[40] * 6))]
    result = fit("y ~ t + x", sites)
    assert "clustered by site, because t is constant within each site" in result.verdict
    np.testing.assert_allclose(result.conf_int(), fit("y ~ t + x", sites, cluster="site").conf_int())
    assert "far too small" in fit("y ~ t + x", sites, se="hc2").verdict
    for naming in ("y ~ x + site", "y ~ x + name", "y ~ 0 + name + x", "y ~ x"):
        assert fit(naming, sites).errors == "hc2"


@pytest.mark.parametrize("se", ["hc2", "hc0", "hc3"])
def test_a_level_of_one_row_has_no_error_and_leaves_the_others_alone(se, tmp_path):
    (rows,) = simulate(sizes=[100])
    fit("y ~ x + g", pd.concat([rows, rows[:1].assign(g="z")]), se=se).save(tmp_path / "fit.json")
    result = load(tmp_path / "fit.json")
    np.testing.assert_allclose(result.std_error, [*fit("y ~ x + g", rows, se=se).std_error, np.nan])
    assert "No standard error for g[T.z]" in result.verdict
    assert result.to_frame().iloc[-1][["p_value", "lower", "upper"]].isna().all()
    assert result.wald_test(["x", "g[T.b]"]).df == 2
    assert result.predict_interval({"x": [0, 0], "g": ["b", "z"]}).lower.isna().tolist() == [False, True]
    assert np.isnan(result.wald_test("g").p_value)
    assert "g[T.z] has no standard error" in repr(result.wald_test("g"))


def test_site_effects_clustered_by_site_have_no_error_and_two_clusters_one_degree_of_freedom():
    result = fit("y ~ x + site", simulate(), cluster="site")
    assert [term for term, error in zip(result.terms, result.std_error, strict=True) if error > 0] == ["x"]
    assert fit("y ~ x", simulate()[:2], cluster="site").freedom == pytest.approx([1, 1], abs=0.05)
