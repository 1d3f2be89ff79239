"""What follows the coefficients: comparing models and sites, predictions, marginal effects and warnings."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from site_samples import ROOT, save, simulate

from dsgt_mpi import InputError, NoRegionError, fit, load

TRIAL = str(ROOT / "examples/trial/*.csv")


def test_the_likelihood_ratio_test_in_either_order():
    sites = simulate("binomial")
    formulas = ["y ~ x", "y ~ x + g"]
    small, large = (fit(formula, sites, family="binomial") for formula in formulas)
    first, second = (smf.logit(formula, pd.concat(sites)).fit(disp=False) for formula in formulas)
    statistic = 2 * (second.llf - first.llf)
    assert small.lr_test(large) == pytest.approx((statistic, 2, stats.chi2.sf(statistic, 2)))
    assert large.lr_test(small) == small.lr_test(large)
    with pytest.warns(UserWarning, match="lacks o"):
        large.lr_test(fit("y ~ o", sites, family="binomial"))


def test_the_likelihood_ratio_test_refuses_fits_that_cannot_be_compared():
    first, second = simulate("poisson", (100, 100))
    first.loc[0, "z"], first.loc[1, "o"], first.loc[[0, 1], "y"] = np.nan, np.nan, 1
    base = fit("y ~ z", [first, second], family="poisson")
    for formula, sites, options, cause in [
        ("y ~ 1", [first, second], {}, "different rows"),
        ("y ~ o + x", [first, second], {}, "different rows"),
        ("y ~ z + x", [first, second.assign(y=second.y + 1)], {}, "different rows"),
        ("ward ~ z + x", [first, second], {}, "outcome"),
        ("y ~ z + x", [first, second], {"weights": "w"}, "weights"),
        ("y ~ z + x", [first, second], {"family": "gaussian"}, "family"),
        ("y ~ z + x", [first, second], {"ridge": 1}, "ridge"),
        ("y ~ log(z)", [first, second], {}, "nested"),
    ]:
        with pytest.raises(InputError, match=cause):
            base.lr_test(fit(formula, sites, **{"family": "poisson"} | options))


def test_overdispersion_is_pointed_out_and_tested_at_its_boundary():
    poisson, counts = (fit("admissions ~ arm", TRIAL, family=f, se="model") for f in ("poisson", "negative-binomial"))
    assert "times too small" in poisson.verdict
    assert "dispersion" not in counts.verdict + fit("admissions ~ arm", TRIAL, family="poisson").verdict
    test = poisson.lr_test(counts)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2, abs=0)
    with pytest.warns(UserWarning, match="overdispersed"):
        poisson.lr_test(fit("admissions ~ 1", TRIAL, family="poisson"))


def test_counts_that_vary_less_than_poissons_get_poissons_fit():
    sites = simulate("binomial")
    counts, poisson = (fit("y ~ x", sites, family=family) for family in ("negative-binomial", "poisson"))
    assert counts.theta is None
    assert "theta is infinite" in counts.verdict
    np.testing.assert_allclose(counts.conf_int(), poisson.conf_int())


@pytest.mark.parametrize(("mean", "theta"), [(0.05, 0.02), (3, 0.1), (3, 50), (1e6, 2), (1e6, 1e4)])
def test_theta_maximises_the_likelihood_at_any_scale(mean, theta):
    y = np.random.default_rng(0).negative_binomial(theta, theta / (theta + mean), 5000)
    result = fit("y ~ 1", {"y": y}, family="negative-binomial")
    thetas = result.theta * np.array([[0.99], [1], [1.01]])
    below, at, above = stats.nbinom.logpmf(y, thetas, thetas / (thetas + y.mean())).sum(axis=1)
    assert below < at > above
    assert result.log_likelihood == pytest.approx(at)


def test_intervals_of_predictions_and_contrasts_are_those_of_statsmodels():
    sites = simulate("poisson")
    rows, new = pd.concat(sites), sites[0][:5]
    result = fit("y ~ x + g", sites, family="poisson", offset="o", se="hc0")
    reference = smf.glm("y ~ x + g", rows, family=sm.families.Poisson(), offset=rows.o).fit(cov_type="HC0")
    expected = reference.get_prediction(new, offset=new.o).summary_frame(alpha=0.1)
    columns = ["mean", "mean_ci_lower", "mean_ci_upper"]
    np.testing.assert_allclose(result.predict_interval(new, level=0.9), expected[columns], rtol=1e-6)
    contrast = result.contrast({"g[T.b]": 1, "g[T.c]": -1})
    np.testing.assert_allclose(contrast[["lower", "upper"]], reference.t_test([0, 1, -1, 0]).conf_int(), rtol=1e-6)


def test_the_prediction_for_a_small_level_has_its_own_t_interval():
    y = np.random.default_rng(0).normal(size=104)
    interval = fit("y ~ g", {"g": ["a"] * 100 + ["b"] * 4, "y": y}).predict_interval({"g": ["a", "b"]})
    expected = [stats.ttest_1samp(part, 0).confidence_interval() for part in (y[:100], y[100:])]
    np.testing.assert_allclose(interval[["lower", "upper"]], expected)


def test_marginal_effects_are_those_of_statsmodels():
    sites = [site.assign(t=site.ward % 2, h=np.where(site.o > 0, "yes", "no")) for site in simulate("binomial")]
    result = fit("y ~ h + x + t", sites, family="binomial", se="model", margins=["h", "x", "t"])
    reference = smf.logit("y ~ h + x + t", pd.concat(sites)).fit(disp=False).get_margeff(dummy=True)
    frame = result.margins_frame()
    assert frame.term.tolist() == ["h: yes against no", "x: per unit", "t: 1 against 0"]
    np.testing.assert_allclose(frame[["estimate", "std_error"]].T, [reference.margeff, reference.margeff_se], rtol=1e-4)


def test_a_marginal_effect_follows_a_column_through_all_its_terms():
    sites = simulate()
    result, rows = fit("y ~ x + I(x**2) + x:z", sites, margins="x"), pd.concat(sites)
    expected = result.contrast({"x": 1, "I(x ** 2)": 2 * rows.x.mean(), "x:z": rows.z.mean()})
    columns = ["estimate", "std_error", "lower"]
    np.testing.assert_allclose(result.margins_frame()[columns], expected[columns], rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("nausea ~ arm + age + site", "binomial"), ("Surv(days, died) ~ arm + age", "cox")],
)
def test_a_sites_own_estimate_is_its_fit_alone(formula, family):
    result = fit(formula, TRIAL, family=family, by_site=True)
    alone = fit(formula.removesuffix(" + site"), ROOT / "examples/trial/west.csv", family=family).to_frame()
    frame = result.by_site_frame()
    columns = ["estimate", "std_error", "freedom", "ratio_upper"]
    np.testing.assert_allclose(frame[frame.site == "west"][columns], alone[-2:][columns], rtol=1e-5)


def test_an_interaction_with_the_site_leaves_each_sites_own_slope():
    plain, crossed = (fit(formula, simulate(), by_site="x") for formula in ("y ~ x", "y ~ x * site"))
    pd.testing.assert_frame_equal(plain.by_site_frame(), crossed.by_site_frame())


def test_a_step_has_no_derivative():
    for formula, column in [("y ~ I(ward > 5)", "ward"), ("y ~ I(x > 0)", "x")]:
        with pytest.raises(InputError, match="in jumps"):
            fit(formula, simulate(), margins=column)


def test_whole_weights_get_a_hint_about_frequencies():
    assert "--frequency" in fit("y ~ x", simulate(), weights="ward").verdict
    assert "--frequency" not in fit("y ~ x", simulate(), weights="w").verdict


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "negative-binomial", "cox"])
@pytest.mark.parametrize("seed", range(8))
def test_tiny_studies_give_a_result_that_can_be_saved_or_a_reason(family, seed, tmp_path):
    rng = np.random.default_rng(seed)
    sites = simulate("binomial" if family in ("binomial", "cox") else "poisson", rng.integers(1, 25, 3), seed)
    formula = ("Surv(z, y)" if family == "cox" else "y") + rng.choice([" ~ x + g", " ~ x * g", " ~ C(ward)"])
    try:
        result = fit(formula, sites, family=family, by_site=True, cluster=[None, "g", "site"][seed % 3], min_cell=1)
    except (InputError, NoRegionError):
        return
    result.save(tmp_path / "fit.json")
    assert load(tmp_path / "fit.json").summary() == result.summary()
    assert not np.any(result.freedom < 1)


def test_sites_without_an_estimate_are_left_out_and_named(tmp_path):
    a, b, c, d = simulate("binomial", [150] * 4)
    sites = {"a": a, "b": b, "no reference": c[c.g != "a"], "separated": d.assign(y=d.y * (d.g != "b"))}
    fit("y ~ x + g", sites, family="binomial", by_site="g").save(tmp_path / "fit.json")
    result = load(tmp_path / "fit.json")
    assert [comparison.term for comparison in result.by_site] == ["g[T.b]", "g[T.c]"]
    assert list(result.by_site[0].left_out) == ["no reference", "separated"]
    assert "Left out (its rows alone give no estimate): separated." in result.summary()
    assert set(result.csv_table().table) == {"coefficients", "by site", "heterogeneity"}
    figure = result.forest_plot()
    figure.savefig(io.BytesIO(), format="svg")
    drawn = np.array(figure.axes[0].collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(drawn, result.by_site_frame()[["ratio_lower", "ratio_upper"]][:2])


def test_ranks_give_the_analysis_of_one_process_and_leave_out_a_small_site(dsgt, tmp_path):
    paths = save(simulate("poisson", (100, 2, 200, 300, 400, 150)), tmp_path)
    options = ["--family", "negative-binomial", "--by-site", "x", "--margins", "x", "--margins", "g"]
    job = dsgt("fit", "ward ~ x + g", *paths, *options, "--json", "fit.json", ranks=3)
    assert job.returncode == 0, job.stderr
    result = load(tmp_path / "fit.json")
    alone = fit("ward ~ x + g", paths, family="negative-binomial", by_site="x", margins=["x", "g"])
    assert result.by_site[0].left_out["site-1"] == "too small for the guard"
    pd.testing.assert_frame_equal(result.csv_table(), alone.csv_table(), rtol=1e-8)


def test_an_interaction_is_tested_by_its_name_in_either_order():
    result = fit("y ~ g * site", simulate())
    assert result.wald_test("site:g") == result.wald_test("g:site") == result.wald_test(result.terms[-4:])


def test_cox_names_what_it_cannot_estimate():
    sites = [site.assign(k=i) for i, site in enumerate(simulate("binomial"))]
    with pytest.raises(InputError, match=r"own baseline hazard.*: k$"):
        fit("Surv(z, y) ~ x + k", sites, family="cox")
    with pytest.raises(NoRegionError, match=r"separation.*g\[T.b\]"):
        fit("Surv(z, y) ~ x + g", [site.assign(y=site.y * (site.g != "b")) for site in sites], family="cox")
    with pytest.raises(NoRegionError, match="no site has an event"):
        fit("Surv(z, y) ~ x", [site.assign(y=0) for site in sites], family="cox")


def test_cox_is_unchanged_by_splitting_follow_up_and_by_sites_that_add_nothing():
    first, second = simulate("binomial", (120, 80))
    whole = fit("Surv(z, y) ~ x + g", [first, second], family="cox")
    split = [
        pd.concat([site.assign(start=0, z=0.7, y=0), site.assign(start=0.7)]).reset_index(names="id")
        for site in (first, second, first.assign(y=0), first.assign(x=np.nan))
    ]
    result = fit("Surv(start, z, y) ~ x + g", split, family="cox", cluster="id")
    np.testing.assert_allclose(result.conf_int(), whole.conf_int(), rtol=2e-3)
    assert result.log_likelihood == pytest.approx(whole.log_likelihood)


def test_a_clustered_result_of_format_1_keeps_its_meaning(tmp_path):
    old = (ROOT / "tests/formats/result-1/fit.json").read_text()
    (tmp_path / "old.json").write_text(old.replace('"se": "hc0"', '"se": "cluster", "cluster": "month"'))
    result = load(tmp_path / "old.json")
    assert (result.errors, result.settings["se"], result.freedom) == ("cr1", "cr1", None)
    np.testing.assert_allclose(result.conf_int().upper, result.estimate + stats.norm.ppf(0.975) * result.std_error)
