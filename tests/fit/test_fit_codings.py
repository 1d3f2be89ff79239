"""Sites that code a column differently, and outcomes whose event is not the one that was meant."""

import numpy as np
import pandas as pd
import pytest
from site_samples import save, simulate

from dsgt_mpi import InputError, fit


def with_levels(*levels):
    sites = simulate(sizes=[60] * len(levels))
    return [site.assign(k=np.resize(own.split(), 60)) for site, own in zip(sites, levels, strict=True)]


@pytest.mark.parametrize(
    "levels",
    [
        ("F M", "F M", "Female Male"),
        ("F M", "Female Male"),
        ("0 1", "active placebo"),
        ("yes no", "yes no", "ja nein", "ja nein"),
        ("yes no", "yes no", "ja nein", "oui non"),
        ("I II III", "I II", "1 2 3"),
    ],
)
def test_two_codings_of_a_factor_are_refused_unless_all_levels_are_listed(levels, tmp_path):
    paths = save(with_levels(*levels), tmp_path)
    with pytest.raises(InputError, match=r"site-0.csv.*share no level.*levels=\["):
        fit("y ~ C(k)", paths)
    listed = sorted(set(" ".join(levels).split()))
    assert len(fit(f"y ~ C(k, levels={listed})", paths).terms) == len(listed)


@pytest.mark.parametrize(
    "levels",
    [
        ("a", "b", "c", "d", "d"),
        ("a b", "c d"),
        ("a b", "c d", "1 2"),
        ("icu a b", "icu c", "d e f"),
        ("a b", "a b", "c d", "c d", "e f", "e f"),
        ("2001 2002", "2001 2002", "2005 2006"),
    ],
)
def test_factors_that_are_constant_or_nested_in_sites_pass(levels, tmp_path):
    result = fit("y ~ C(k)", save(with_levels(*levels), tmp_path), se="model")
    assert len(result.terms) == len(set(" ".join(levels).split()))


def test_value_labels_give_way_to_the_same_codes_as_numbers(tmp_path):
    pytest.importorskip("pyreadstat")
    sites = simulate("binomial")
    paths, labelled = save(sites, tmp_path), tmp_path / "labelled.dta"
    sites[0].to_stata(labelled, value_labels={"y": {0: "alive", 1: "dead"}})
    mixed, plain = (fit("Surv(z, y) ~ x", [first, *paths[1:]], family="cox") for first in (labelled, paths[0]))
    np.testing.assert_allclose(mixed.estimate, plain.estimate)
    assert "in place of their labels" in mixed.verdict
    sites[0].assign(y=sites[0].y + 1).to_stata(labelled, value_labels={"y": {1: "alive", 2: "dead"}})
    with pytest.raises(InputError, match="not among the codes"):
        fit("x ~ y", [labelled, *paths[1:]])


def test_words_beside_numbers_get_no_advice_to_merge_them(tmp_path):
    with pytest.raises(InputError, match="code the column alike"):
        fit("y ~ k", save(with_levels("0 1", "active placebo"), tmp_path))


@pytest.mark.parametrize(("words", "warns"), [(["Dead", "Alive"], True), (["Yes", "No"], True), (["No", "Yes"], False)])
def test_the_verdict_names_the_event_and_warns_of_an_unlikely_one(words, warns):
    sites = [site.assign(y=pd.Categorical.from_codes(site.y, words)) for site in simulate("binomial")]
    verdict = fit("y ~ x", sites, family="binomial").verdict
    assert f"The event is {words[1]!r}" in verdict
    assert (f"write I(y == {words[0]!r})" in verdict) == warns
