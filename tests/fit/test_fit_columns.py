"""Formulas, and the sites' agreement on what they mean."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from site_samples import assert_close, assert_pooled, pooled, save, simulate

from dsgt_mpi import InputError, fit


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) * g + scale(z)",
        "standardize(np.log(z)) + I(center(x)**2)",
        "poly(x, 3) + poly(z, degree=2, raw=True)",
        "poly(scale(x), 2):g",
        "bs(z, knots=[1.5, 2], lower_bound=1, upper_bound=3)",
        "cr(z, knots=[1.5, 2], lower_bound=1, upper_bound=3) - 1",
        "C(g, Treatment('b')) + C(ward, contr.treatment(base=3))",
        "C(g, contr.sum) + C(x > 0, Treatment(True))",
        "C(g, levels=['c', 'a', 'b']) + np.where(x > 0, z, 0)",
        "I(g == 'a') + {ward.isin([1, 2])} + Q('z')",
    ],
)
def test_formulas_mean_what_they_do_on_the_pooled_rows(terms):
    sites = simulate()
    assert_pooled(fit(f"y ~ {terms}", sites), pooled(f"y ~ {terms}", sites))


def test_names_that_are_not_python_or_that_shadow_functions():
    sites = simulate()
    renamed = [site.rename(columns={"x": "PM 2.5", "z": "log", "g": "C"}) for site in sites]
    reference = pooled("y ~ center(x * x) + log(z) + C(g)", sites)
    assert_close(fit("y ~ center(`PM 2.5` * `PM 2.5`) + log(log) + C(C)", renamed), reference.params, reference.bse)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x - x.mean())", "mean() is not known to work row by row"),
        ("y ~ I(x / np.std(x))", "std() is not known"),
        ("y ~ lag(x)", "lag() is not known"),
        ("y ~ I(x - x[0])", "x[0] is not known"),
        ("y ~ I(x @ z)", "is not known"),
        ("y ~ np.maximum(x, z, w)", "takes 2"),
        ("y ~ x.isin(z)", "z must be written out"),
        ("y ~ bs(x, df=4)", "bs(x, df=4) would place its knots"),
        ("y ~ cr(x, knots=[0])", "would place its knots"),
        ("y ~ poly(np.sign(x), 2)", "too few values"),
        ("y ~ scale(0 * x)", "constant"),
        ("y ~ log(x)", "site 0, row 2, term log(x): the value is infinite or undefined"),
        ("y ~ log(g)", "column 'g' holds text"),
        ("y ~ C(g, levels=['a', 'b'])", "not one of the model's levels"),
        ("y ~ C(g, Treatment('q'))", "is not among the provided levels"),
        ("y ~ C(x)", "C(x) has 510 levels"),
        ("y ~ C(x):C(z)", "the limit is 2,000"),
        ("y ~ C(g, levels=['a', 'a', 'b', 'c'])", "each once"),
        ("y ~ C(poly(x, 2))", "needs one column"),
        ("y ~ .", "list the columns"),
        ("y ~ x +", "cannot use the formula"),
        ("x + z", "needs an outcome"),
        ("y + z ~ x", "exactly one outcome"),
        ("g ~ x", "the outcome is not a number"),
    ],
)
def test_formulas_that_are_refused(formula, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fit(formula, simulate())


def test_levels_that_some_sites_lack_and_columns_in_another_order(tmp_path):
    first, second, third = simulate()
    sites = [first[first.g != "a"], second[second.g == "c"], third[third.columns[::-1]]]
    assert_pooled(fit("y ~ g + x", save(sites, tmp_path)), pooled("y ~ g + x", sites))


def test_two_is_two_point_zero_and_levels_sort_as_numbers(tmp_path):
    first, second, third = sites = simulate()
    files = save([first.astype({"ward": float}), second], tmp_path)
    assert_pooled(fit("y ~ C(ward)", [*files, third.astype({"ward": str})]), pooled("y ~ C(ward)", sites))


def test_a_yes_no_outcome_has_one_coding_which_is_printed(tmp_path):
    first, *others = simulate("binomial")
    sites = [first.assign(y=1), *others]
    result = fit("y ~ x", save([s.assign(y=s.y.map({0: "no", 1: "yes"})) for s in sites], tmp_path), family="binomial")
    assert_pooled(result, pooled("y ~ x", sites, "binomial"))
    assert "'yes' is 1 and 'no' is 0" in result.summary()


def test_true_and_false_in_any_case_or_type(tmp_path):
    first, second, third = sites = simulate("binomial")
    files = save([first.assign(y=first.y.map({0: "FALSE", 1: "TRUE"})), second], tmp_path)
    result = fit("y ~ x", [*files, third.astype({"y": bool})], family="binomial")
    assert_pooled(result, pooled("y ~ x", sites, "binomial"))


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ I(g == 'a')", "g ~ x"])
def test_levels_that_differ_only_in_case_are_named(formula):
    first, second = (site[site.g != "c"] for site in simulate("binomial", [50, 50]))
    with pytest.raises(InputError, match=r"site 1.*'A'|'A' in site 1"):
        fit(formula, [first, second.assign(g=second.g.str.upper())], family="binomial")


def test_listing_levels_says_that_case_matters():
    sites = [site.assign(g=site.g.map({"a": "aa", "b": "Aa", "c": "AA"})) for site in simulate()]
    formula = "y ~ C(g, levels=['aa', 'Aa', 'AA'])"
    assert_pooled(fit(formula, sites), pooled(formula, sites))


def test_missing_values_are_counted_per_site(tmp_path):
    first, second, third = simulate()
    first.loc[:9, "x"], first.loc[5:14, "g"], second["x"], third.loc[:2, "y"], third["o"] = (
        np.nan,
        None,
        np.nan,
        np.nan,
        np.nan,
    )
    result = fit("y ~ x + g", save([first, second, third], tmp_path))
    assert_pooled(result, pooled("y ~ x + g", [first, third]))
    assert [(site.rows_used, site.rows_dropped) for site in result.sites] == [(135, 15), (0, 60), (297, 3)]
    assert "No row is complete in" in result.verdict


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda site: site.astype({"g": "category"}).set_index(site.ward.to_numpy()),
        lambda site: pl.from_pandas(site).cast({"g": pl.Categorical}),
        lambda site: site.astype(object),
        lambda site: site.to_records(),
        lambda site: site.to_dict("list"),
        lambda site: {name: column.to_numpy() for name, column in site.items()},
    ],
)
def test_tables_in_memory(convert):
    sites = simulate()
    sites[0].loc[3, "x"], sites[1].loc[4, "g"] = np.nan, None
    before = [site.copy() for site in sites]
    result = fit("y ~ x + g", dict(zip("ABC", map(convert, sites), strict=True)))
    assert_pooled(result, pooled("y ~ x + g", before))
    assert [site.name for site in result.sites] == ["A", "B", "C"]
    assert all(map(pd.DataFrame.equals, sites, before))


def test_none_is_a_level_like_any_other_and_so_is_an_interval():
    sites = [site.assign(g=site.g.replace("c", "None"), band=pd.cut(site.z, [1, 2, 3])) for site in simulate()]
    reference = pooled("y ~ g + band", sites)
    assert_close(fit("y ~ g + band", sites), reference.params, reference.bse)


def test_a_matrix_of_covariates():
    sites = simulate()
    result, reference = fit("y ~ X", [{"y": s.y, "X": np.c_[s.x, s.z]} for s in sites]), pooled("y ~ x + z", sites)
    assert result.terms == ["Intercept", "X[0]", "X[1]"]
    assert_close(result, reference.params, reference.bse)


def test_numbers_in_a_frame_that_are_not_typed_as_numbers():
    sites = simulate()
    declared = [site.astype({"ward": "category"}) for site in sites]
    assert_pooled(fit("y ~ ward", declared), pooled("y ~ ward", declared))
    with pytest.raises(InputError, match=r"stored as text.*C\(ward\)"):
        fit("y ~ ward", [site.astype({"ward": str}) for site in sites])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "unknown family"),
        ({"se": "cluster"}, "go together"),
        ({"ridge": -1}, "ridge must be"),
        ({"weights": "x"}, "row 2, column 'x': a weight cannot be negative"),
        ({"offset": "g"}, "is not a number"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"family": "binomial"}, "must be 0 or 1"),
        ({"family": "poisson"}, "cannot be negative"),
    ],
)
def test_options_that_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit("y ~ x", simulate(), **options)
