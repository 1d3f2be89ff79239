"""Formulas, and the sites' agreement on what they mean."""

import re
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from site_samples import assert_close, assert_pooled, pooled, save, simulate

import dsgt_mpi
from dsgt_mpi import InputError

fit = partial(dsgt_mpi.fit, se="hc0")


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
        "scale(x, center=False) + scale(z, center=2, scale=3) + standardize(w, rescale=False)",
        "g * C(ward) + x:C(ward)",
        "0 + g:x + C(ward):poly(z, 2) + C(ward, Helmert)",
        "I((x > 0) & (z < 2)) + I(~(x > 1) | (g == 'b'))",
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
        ("y ~ bs(x, df=4, knots=[0])", "not both"),
        ("y ~ bs(np.sign(x), df=8)", "tied"),
        ("y ~ cc(x, df=4)", "give its period"),
        ("y ~ bs(x, degree=5000)", "its degree"),
        ("y ~ x.clip(upper=0, inplace=True)", "takes only these arguments"),
        ("y ~ I(x + 9**9**9)", "the value is infinite"),
        ("y ~ I(x + 'a' * 10**12)", "arithmetic needs numbers"),
        ("y ~ I(((x > 0) & (z > 2)) == 0)", "two ways"),
        ("y ~ I(!(x > 0))", "write ~ in place of !"),
        ("y ~ I(x & z)", "must be true or false"),
        ("y ~ I(g == 1)", "put its levels in quotes"),
        ("y ~ I(ward == '1')", "holds numbers, not text"),
        ("y ~ (x + z + w + o + g + ward + u + v)**8", "use lower powers"),
        ("y ~ " + ":".join(f"poly({name}, 8)" for name in "xzwo"), "the limit is 2,000"),
        pytest.param("y ~ I(" + " + ".join(["x"] * 600) + ")", "too long", id="600 addends"),
        ("y ~ u + v + x", "no column 'u' or 'v'"),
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
    assert result.missing == {"y": 3, "x": 70, "g": 10}
    assert "No row is used from" in result.summary()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda site: site.assign(x=site.x.map(lambda x: Decimal(repr(x)))),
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


DOSES = ["low", "mid", "high"]


def with_doses(site, order=DOSES):
    return site.assign(g=pd.Categorical(site.g.map(dict(zip("abc", DOSES, strict=True))), order))


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "pandas file", "polars file"])
def test_a_declared_order_is_honoured(tmp_path, kind):
    def convert(site, path):
        enum = pl.from_pandas(site.astype({"g": str})).cast({"g": pl.Enum(DOSES)})
        (enum.write_parquet if "polars" in kind else site.to_parquet)(path)
        return {"pandas": site, "polars": enum, "arrow": pa.Table.from_pandas(site)}.get(kind, path)

    sites = list(map(with_doses, simulate()))
    given = [convert(site, tmp_path / f"{index}.parquet") for index, site in enumerate(sites)]
    assert_pooled(fit("y ~ C(g, contr.poly)", given), pooled("y ~ C(g, contr.poly)", sites))


def test_an_order_of_appearance_is_no_declaration():
    sites = [pl.from_pandas(site.sort_values("g", ascending=False)).cast({"g": pl.Categorical}) for site in simulate()]
    assert fit("y ~ g", sites).coding.levels["g"] == ["a", "b", "c"]


def test_declared_orders_are_merged_unless_they_conflict():
    first, second, third = simulate()
    parts = [with_doses(first[first.g != "c"], DOSES[:2]), with_doses(second[second.g != "a"], [*DOSES[1:], "unused"])]
    assert fit("y ~ g", [*parts, with_doses(third).astype({"g": str})]).coding.levels["g"] == DOSES
    with pytest.raises(InputError, match=r"different orders.*site 0 has.*site 1 has"):
        fit("y ~ g", [with_doses(first), with_doses(second, DOSES[::-1])])
    assert fit(f"y ~ C(g, levels={DOSES})", [with_doses(first), with_doses(second, DOSES[::-1])]).converged


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_later_declared_level_of_an_outcome_is_the_event(family):
    sites = simulate("binomial")
    worded = [site.assign(y=pd.Categorical.from_codes(site.y, ["control", "case"])) for site in sites]
    assert_pooled(fit("y ~ x", worded, family=family), pooled("y ~ x", sites, family))


def test_stored_numbers_are_the_decimals_that_were_written(tmp_path):
    (site,) = simulate(sizes=[90])
    site["v"] = [0.1, 0.3, 0.7] * 30
    decimals = pa.array([Decimal(str(value)) for value in site.v], pa.decimal128(4, 1))
    pq.write_table(pa.table({"y": site.y, "v": decimals}), tmp_path / "decimal.parquet")
    for source in (
        tmp_path / "decimal.parquet",
        site.astype({"v": "float32"}),
        pl.from_pandas(site).cast({"v": pl.Float32}),
    ):
        assert_pooled(fit("y ~ I(v > 0.3)", source), pooled("y ~ I(v > 0.3)", [site]))
        assert fit("y ~ C(v)", source).coding.levels["C(v)"] == ["0.1", "0.3", "0.7"]
        assert fit("y ~ v", source, na="0.3").rows_used == 60


def test_logic_on_true_and_false_columns_and_sums_of_tests(tmp_path):
    sites = [site.assign(a=site.x > 0, b=site.z > 2) for site in simulate()]
    formula = "y ~ I(a & b) + I(~a | b) + I(x > 1 & z < 2) + I((x > 0) + (w > 1))"
    reference = pooled("y ~ I(a & b) + I(~a | b) + I((x > 1) & (z < 2)) + I(1 * (x > 0) + (w > 1))", sites)
    assert_close(fit(formula, save(sites, tmp_path)), reference.params, reference.bse)


def test_the_variable_site_is_the_files_name_unless_it_is_a_column(tmp_path):
    sites = simulate()
    named = [site.assign(site=f"site-{index}") for index, site in enumerate(sites)]
    assert_pooled(fit("y ~ x * site", save(sites, tmp_path)), pooled("y ~ x * site", named))
    own = [site.rename(columns={"g": "site"}) for site in sites]
    assert_pooled(fit("y ~ site", own), pooled("y ~ site", own))
    with pytest.raises(InputError, match="site 0 has a column 'site', but site 1 has none"):
        fit("y ~ site", [own[0], sites[1]])


@pytest.mark.parametrize("term", ["site", "centre"])
def test_a_site_without_events_is_left_out_and_named(term):
    sites = [site.assign(centre=name) for site, name in zip(simulate("binomial"), "ABC", strict=True)]
    sites[0]["y"] = 0
    result = fit(f"y ~ x + {term}", dict(zip("ABC", sites, strict=True)), family="binomial")
    reference = pooled("y ~ x + centre", sites[1:], "binomial")
    assert_close(result, reference.params, reference.bse)
    assert re.search(r"no row has an event.*: A\.", result.summary())


@pytest.mark.parametrize("outcome", ["cbind(y, n - y)", "y + others"])
def test_grouped_rows_and_their_transforms_equal_the_expanded_rows(outcome):
    sites = [site.assign(n=site.y + site.ward % 4, others=site.ward % 4) for site in simulate("poisson")]
    expanded = [site.loc[site.index.repeat(site.n)] for site in sites]
    expanded = [rows.assign(y=1 * (rows.groupby(level=0).cumcount() < rows.y)) for rows in expanded]
    reference = pooled("y ~ scale(x) + bs(z, df=4)", expanded, "binomial")
    result = fit(f"{outcome} ~ scale(x) + bs(z, df=4)", sites, family="binomial", min_cell=1)
    assert_close(result, reference.params, reference.bse)


@pytest.mark.parametrize(
    "terms", ["bs(x, df=6)", "bs(ward, df=4, degree=2):g", "cr(x, df=4, constraints='center')", "0 + cr(z, df=5)"]
)
def test_splines_by_df_are_formulaics_without_the_guard(terms):
    sites = simulate()
    assert_pooled(fit(f"y ~ {terms}", sites, min_cell=1), pooled(f"y ~ {terms}", sites))


def test_a_spline_stores_no_extreme_value_and_fits_the_same_curve():
    sites = simulate()
    sites[0].loc[0, "x"] = 9.87654
    rows, result = pd.concat(sites), fit("y ~ bs(x, df=6)", sites)
    np.testing.assert_allclose(result.predict(rows), pooled("y ~ bs(x, df=6)", sites).fittedvalues, atol=1e-6)
    (state,) = result.coding.learned.values()
    assert state["upper_bound"] == round(np.sort(rows.x)[-3], 1)


def test_a_natural_spline_beside_an_intercept_loses_a_column():
    sites = simulate()
    result = fit("y ~ cr(x, df=4)", sites, min_cell=1)
    np.testing.assert_allclose(
        result.predict(pd.concat(sites)), pooled("y ~ 0 + cr(x, df=4)", sites).fittedvalues, atol=1e-6
    )


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("z >= 1.5 & g != 'a'", "z >= 1.5 and g != 'a'"),
        ("o > 0 | g == 'b'", "o > 0 or g == 'b'"),
        ("!(o > 0)", "o <= 0"),
        ("o != 0 && ward in [1, 2, 3, 4]", "o == o and ward in [1, 2, 3, 4]"),
        ("o.isna() or 1.5 < z < 2.5", "o != o or 1.5 < z < 2.5"),
        ("site != 'site 1'", "origin != 1"),
    ],
)
def test_where_picks_a_subgroup_and_a_missing_value_is_unknown(where, query):
    sites = [site.assign(o=site.o.mask(site.index % 5 == 0), origin=at) for at, site in enumerate(simulate())]
    result = fit("y ~ center(x) + g", sites, where=where)
    assert_pooled(result, pooled("y ~ center(x) + g", [site.query(query) for site in sites]))
    assert not any(site.rows_dropped for site in result.sites)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("g = 'a'", "write =="),
        ("g %in% c('a')", "isin"),
        ("g == 'A'", "spells 'A'"),
        ("g == 'q'", "no row is complete in y, x, g and meets"),
        ("z", "true or false"),
        ("x > x.mean()", "row by row"),
        ("__import__('os').getcwd() == g", "row by row"),
    ],
)
def test_conditions_that_are_refused(where, message):
    with pytest.raises(InputError, match=message):
        fit("y ~ x", simulate(), where=where)


def test_an_offset_may_be_an_expression_or_any_name():
    sites = [site.assign(**{"log days": np.log(site.w / 7)}) for site in simulate("poisson")]
    for offset in ("log(w / 7)", "log days", "`log days`"):
        assert_pooled(
            fit("y ~ x", sites, family="poisson", offset=offset), pooled("y ~ x", sites, "poisson", "log days")
        )
