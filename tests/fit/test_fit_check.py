"""The study's first table, and one site's check of its own file."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_samples import simulate

from dsgt_mpi import InputError, fit, load


def figures(result, column, statistic):
    """By level and site."""
    frame = result.description.to_frame().query("column == @column and statistic == @statistic")
    return frame.pivot(index="level", columns="site", values="value")


def test_the_table_equals_pandas_and_is_stored(tmp_path):
    sites = dict(zip("ABC", simulate(), strict=True))
    sites["B"].loc[:6, "x"] = np.nan
    fit("y ~ log(z) + x + g", sites, check=True).save(tmp_path / "check.json")
    result = load(tmp_path / "check.json")
    used = {name: site.dropna() for name, site in sites.items()}
    for name, rows in (used | {"overall": pd.concat(used)}).items():
        for column in "yzx":
            assert figures(result, column, "mean")[name].item() == pytest.approx(rows[column].mean())
            assert figures(result, column, "sd")[name].item() == pytest.approx(rows[column].std())
        assert figures(result, "g", "count")[name].to_dict() == rows.g.value_counts().to_dict()
    assert figures(result, "x", "missing").iloc[0].to_dict() == {"A": 0, "B": 7, "C": 0, "overall": 7}
    assert "x, mean (sd)" in result.summary()
    assert not result.description.remarks


@pytest.mark.parametrize(("sites", "factor"), [(2, 1e-3), (3, 1e-3), (5, 1e3), (5, 2.2)])
def test_a_site_in_other_units_is_pointed_out(sites, factor):
    tables = [site.assign(mass=3200 + 500 * site.o / 0.3) for site in simulate(sizes=[50] * sites)]
    tables[1]["mass"] *= factor
    (remark,) = fit("y ~ mass", tables, check=True).description.remarks
    assert "mass" in remark
    assert "site 1" in remark


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, 3, 9]), min_size=3, max_size=3), min_size=2, max_size=5))
def test_no_small_count_is_shown_or_follows_from_a_total(counts):
    counts = np.array([*counts, [9, 9, 9]])
    counts = counts[counts.any(axis=1)]
    sites = [{"g": np.repeat(list("abc"), own), "y": np.arange(own.sum())} for own in counts]
    shown = figures(fit("y ~ g", sites, check=True), "g", "count")
    overall, hidden = shown.pop("overall").notna().to_numpy(), shown.isna().to_numpy().T
    assert not shown.isin([1, 2]).any().any()
    np.testing.assert_array_equal(shown.to_numpy().T[~hidden], counts[~hidden])
    unknown = counts * hidden
    assert not np.isin(unknown.sum(axis=0)[overall], [1, 2]).any()
    assert not np.isin((unknown.sum(axis=0) - unknown)[:, overall], [1, 2]).any()
    large = counts.sum(axis=1) > 2
    assert not np.any(large & (hidden.sum(axis=1) == 1) & np.isin(unknown.sum(axis=1), [1, 2]))


def test_a_tiny_site_is_withheld_unless_the_guard_is_off():
    sites = simulate(sizes=[2, 30, 40, 50])
    assert figures(fit("y ~ x", sites, check=True), "x", "mean").isna().iloc[0].tolist() == [
        False,
        True,
        True,
        True,
        False,
    ]
    assert figures(fit("y ~ x", sites, check=True, min_cell=1), "x", "mean").notna().all().all()


def test_text_that_is_no_factor_is_not_listed():
    sites = [site.assign(name="secret " + site.g) for site in simulate()]
    assert "secret b" not in fit("y ~ I(name == 'secret a')", sites, check=True).summary()


def test_a_site_checks_its_own_file_alone():
    (site,) = simulate(sizes=[60])
    assert fit("y ~ x + g + site", site, alone=True).description
    with pytest.raises(InputError, match="g: a level has fewer than 3 rows: rare"):
        fit("y ~ x + g", site.assign(g=site.g.mask(site.index < 2, "rare")), alone=True)
    with pytest.raises(InputError, match="fewer than 30"):
        fit("y ~ g", site, alone=True, min_cell=30)
    with pytest.raises(InputError, match="some combination"):
        fit("y ~ x + z", site.assign(z=site.x.mask(site.index < 1, 5)), alone=True)


def test_a_sites_own_estimate_is_withheld_only_if_that_term_rests_on_a_few():
    sites = [site.assign(t=np.resize([0, 1], 40), flag=1 * (site.index < 10)) for site in simulate(sizes=[40] * 3)]
    sites[0]["flag"] = 1 * (sites[0].index < 2)
    result = fit("y ~ t + flag", [*sites, sites[1][:2].copy()], by_site=["t", "flag"])
    small = [[site for site, why in term.left_out.items() if why.startswith("too small")] for term in result.by_site]
    assert small == [["site 3"], ["site 0", "site 3"]]
    assert [len(term.sites) for term in result.by_site] == [1, 0]


def test_one_row_is_found_in_a_large_file():
    (site,) = simulate(sizes=[40_000])
    assert fit("y ~ x + z", site, alone=True).description
    with pytest.raises(InputError, match="some combination"):
        fit("y ~ x + z", site.assign(z=site.x.mask(site.index == 39_999, 5)), alone=True)
