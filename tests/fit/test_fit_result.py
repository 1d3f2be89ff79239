import io
import json

import numpy as np
import pytest
from scipy import stats
from site_samples import pooled, save, simulate

from dsgt_mpi import InputError, fit, load

FORMULA = "y ~ poly(x, 2) + center(z) + g"


@pytest.fixture(scope="module")
def fits():
    sites = simulate("poisson")
    return (
        sites,
        fit(FORMULA, sites, family="poisson", offset="o", level=0.9, se="hc0"),
        pooled(FORMULA, sites, "poisson", "o"),
    )


def test_the_frame_and_the_summary_agree_with_statsmodels(fits):
    _, result, reference = fits
    frame, intervals = result.to_frame(), reference.conf_int(0.1)
    np.testing.assert_allclose(frame[["z", "p_value"]].T, [reference.tvalues, reference.pvalues], rtol=1e-3)
    np.testing.assert_allclose(frame[["ratio_lower", "ratio_upper"]], np.exp(intervals), rtol=1e-4)
    np.testing.assert_allclose(result.conf_int(0.99), reference.conf_int(0.01), rtol=1e-4)
    for expected in ["Rate ratios", f"{np.exp(reference.params['g[T.b]']):.4g}", "90% lower", "510 rows at 3 sites"]:
        assert expected in result.summary()


def test_wald_tests(fits):
    _, result, reference = fits
    joint = reference.wald_test(np.eye(6)[4:], scalar=True)
    assert result.wald_test("g") == pytest.approx((joint.statistic, 2, joint.pvalue), rel=1e-3)
    difference = reference.wald_test(([[0, 0, 0, 0, 1, -1]], 0.2), scalar=True)
    assert result.wald_test({"g[T.b]": 1, "g[T.c]": -1}, 0.2).p_value == pytest.approx(difference.pvalue, rel=1e-3)


def test_fewer_clusters_than_terms_allow_no_joint_test(fits):
    result = fit(FORMULA, [site.assign(one=1) for site in fits[0]], cluster="one", se="cr1")
    assert "only 3 clusters" in result.verdict
    with pytest.raises(InputError, match="singular"):
        result.wald_test(result.terms)


def test_a_loaded_result_predicts_one_site_with_all_sites_constants(fits, tmp_path):
    sites, result, reference = fits
    result.save(tmp_path / "fit.json")
    loaded, new = load(tmp_path / "fit.json"), sites[0].drop(columns="y")
    new.loc[3, "x"] = np.nan
    expected = reference.fittedvalues[:150].where(new.x.notna())
    assert loaded.summary() == result.summary()
    np.testing.assert_allclose(loaded.predict(new), expected, rtol=1e-5)
    np.testing.assert_allclose(
        loaded.predict(save([new[:1]], tmp_path)[0], linear=True), np.log(expected[:1]), rtol=1e-5
    )
    with pytest.raises(InputError, match="row 1, g: the value is not one of the model's levels"):
        loaded.predict(new.assign(g="d"))
    with pytest.raises(InputError, match="text"):
        loaded.predict(new.assign(z="d"))


def test_a_model_without_columns_predicts_for_every_row(fits):
    site = fits[0][0]
    np.testing.assert_allclose(fit("y ~ 1", site).predict(site), np.full(150, site.y.mean()))


def test_settings_give_the_result_again(fits, tmp_path):
    result = fit(FORMULA, save(fits[0], tmp_path), weights="w", cluster="ward", ridge=0.1, na="?", graph="path")
    assert fit(**result.settings).to_dict() == result.to_dict()


def test_the_plot_shows_intervals_and_keeps_names_as_text(fits):
    result = fit("y ~ g", [site.replace({"g": {"b": r"b$\oops$"}}) for site in fits[0]])
    (figure,) = result.figures().values()
    figure.savefig(io.BytesIO(), format="svg")
    drawn = np.array(figure.axes[0].collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(drawn, result.conf_int()[1:])


def test_the_command(dsgt, tmp_path):
    sites = simulate("binomial")
    files, reference = save(sites, tmp_path), pooled("y ~ x", sites, "binomial")
    job = dsgt("fit", "y ~ x", *files, "--family", "binomial", "--se", "hc0", "--json", "fit.json")
    saved = json.loads((tmp_path / "fit.json").read_text())
    assert (job.returncode, saved["converged"], saved["rows_used"]) == (0, True, 510)
    np.testing.assert_allclose(saved["covariance"], reference.cov_params(), rtol=1e-4)
    assert "Odds ratios" in job.stdout

    separated = dsgt("fit", "I(x > 0) ~ x", *files, "--family", "binomial")
    assert (separated.returncode, separated.stdout) == (3, "")

    checked = dsgt("fit", "y ~ x + g", *files, "--check", "--json", "check.json")
    assert (checked.returncode, load(tmp_path / "check.json").estimate.size) == (0, 0)
    assert "Levels of g: a, b, c." in checked.stdout
    assert "std error" not in checked.stdout


def test_a_wald_test_finds_a_column_inside_c():
    result = fit("y ~ x * C(ward)", simulate())
    assert result.wald_test("ward") == result.wald_test("C(ward)")
    assert result.wald_test("ward").df == result.wald_test("ward:x").df == 14


def test_a_test_shows_the_statistic_that_its_p_value_comes_from():
    result = fit("y ~ x + g", simulate(sizes=[15, 15]))
    _, df, p_value = test = result.wald_test("g")
    assert p_value == pytest.approx(stats.f.sf(test.f_statistic, df, test.denominator_df))
    assert "denominator_df=" in repr(test)
    assert repr(result.lr_test(fit("y ~ x", simulate(sizes=[15, 15])))).startswith("LikelihoodRatioTest(")


def test_scalars_are_repeated_in_a_prediction():
    result = fit("y ~ x + g", simulate())
    expected = result.predict({"x": [1.0, 2.0], "g": ["b", "b"]})
    np.testing.assert_allclose(result.predict({"x": [1.0, 2.0], "g": "b"}), expected)
    np.testing.assert_allclose(result.predict({"x": 1, "g": "b"}), expected[:1])
