"""Every family and kind of error against R: on a small simulated study, and on real ones where they are at hand."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from site_samples import ROOT, SHARED

from dsgt_mpi import fit, load
from dsgt_mpi.cli import main

ROWS = pd.read_csv(Path(__file__).with_name("small_study.csv"))
SITES = {name: site.drop(columns="site") for name, site in ROWS.groupby("site")}
R = json.loads(Path(__file__).with_name("small_study.json").read_text())
TERMS = " ~ x + z + g"
ENTRY = "Surv(start, stop, event) ~ x + z + g + strata(h)"


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("hc2", "y" + TERMS, {}),
        ("within", "y" + TERMS, {"cluster": "ward"}),
        ("shared", "y" + TERMS, {"cluster": "ward", "shared_clusters": True}),
        ("by_sites", "y" + TERMS, {"cluster": "site"}),
        ("weighted", "y" + TERMS, {"weights": "w", "se": "model"}),
        ("poisson", "count" + TERMS, {"family": "poisson", "se": "model"}),
        ("negative_binomial", "count" + TERMS, {"family": "negative-binomial", "se": "model"}),
        ("cox", "Surv(stop, event)" + TERMS, {"family": "cox", "se": "model"}),
        ("cox_entry", ENTRY, {"family": "cox", "se": "model"}),
        ("cox_robust", ENTRY, {"family": "cox", "se": "hc0", "weights": "w"}),
    ],
)
def test_the_small_study(name, formula, options):
    result = fit(formula, SITES, **options)
    for field, expected in R[name].items():
        if field == "freedom":
            np.testing.assert_allclose(1 / result.freedom, np.reciprocal(expected), atol=1e-3)
        else:
            np.testing.assert_allclose(getattr(result, field), expected, rtol=2e-5, atol=1e-6, err_msg=field)


def test_cox_clusters_are_those_of_r_with_statas_factor():
    result = fit("Surv(stop, event)" + TERMS, SITES, family="cox", cluster="ward", se="cr1")
    factor = result.clusters / (result.clusters - 1) * 89 / 86
    np.testing.assert_allclose(result.std_error / factor**0.5, R["cox_clustered"]["std_error"], rtol=1e-5)


def test_at_one_site_the_tests_of_proportional_hazards_are_those_of_r():
    tests = fit(ENTRY, ROWS, family="cox").proportional_hazards
    assert [(test.term, test.df) for test in tests] == [("x", 1), ("z", 1), ("g", 2), ("all terms", 4)]
    np.testing.assert_allclose([test.statistic for test in tests], R["hazard_tests"], rtol=1e-4)


def test_the_sites_own_estimates_and_their_random_effects():
    (found,) = fit("y" + TERMS + " + site", SITES, se="model", by_site="x", min_cell=1).by_site
    ours = {
        "estimate": [site.estimate for site in found.sites],
        "std_error": [site.std_error for site in found.sites],
        "q": found.q,
        "tau_squared": found.tau_squared,
        "mean": found.random_effects.estimate,
        "mean_error": found.random_effects.std_error,
    }
    for name, expected in R["meta"].items():
        np.testing.assert_allclose(ours[name], expected, rtol=1e-7)


@pytest.mark.parametrize("one_rank_a_site", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("study", ["opt", "indo", "portal", "lung", "nmes"])
def test_real_studies(study, one_rank_a_site, dsgt, tmp_path):
    folder = SHARED / "analyses" / study
    if not folder.is_dir():
        pytest.skip(f"no folder {folder}")
    files = sorted((ROOT / "examples/portal" if study == "portal" else folder).glob("*.csv"))
    for model in json.loads((folder / "expected.json").read_text())["models"]:
        words = ["fit", model["formula"], *map(str, files), *model["options"], "--json", str(tmp_path / "fit.json")]
        if "by_site" in model:
            words += ["--by-site", model["by_site"]["term"]]
        if one_rank_a_site:
            job = dsgt(*words, ranks=len(files))
            assert job.returncode == 0, job.stderr
        else:
            assert main(words) == 0
        result = load(tmp_path / "fit.json")
        frame = result.to_frame().set_index("term").loc[model["terms"]]
        np.testing.assert_array_less(np.abs(frame.estimate - model["estimate"]) / model["std_error"], 1e-3)
        np.testing.assert_allclose(frame.std_error, model["std_error"], rtol=1e-4)
        if "freedom" in model:
            np.testing.assert_allclose(1 / frame.freedom, np.reciprocal(model["freedom"]), atol=1e-3)
        for name in {"log_likelihood", "theta"} & model.keys():
            assert getattr(result, name) == pytest.approx(model[name], abs=1e-4)
        for name in {"q", "i_squared", "tau_squared"} & model.get("by_site", {}).keys():
            assert getattr(result.by_site[0], name) == pytest.approx(model["by_site"][name], rel=1e-6)
