"""Simulated sites, and the pooled fit by statsmodels to compare with."""

import json
import os
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("DSGT_SHARED", ROOT / "../shared"))
FAMILIES = {"gaussian": sm.families.Gaussian, "binomial": sm.families.Binomial, "poisson": sm.families.Poisson}


def simulate(family="gaussian", sizes=(150, 60, 300), seed=0):
    rng, sites = np.random.default_rng(seed), []
    for index, rows in enumerate(sizes):
        x, z, g = rng.normal(index / 2, 1, rows), rng.uniform(1, 3, rows), rng.choice(["a", "b", "c"], rows)
        eta = 0.4 * x - 0.3 * z + 0.5 * (g == "b")
        outcomes = {
            "gaussian": eta + rng.normal(0, z),
            "binomial": 1 * (rng.logistic(size=rows) < eta),
            "poisson": rng.poisson(np.exp(eta)),
        }
        others = {"o": rng.normal(0, 0.3, rows), "w": rng.uniform(0.5, 2, rows), "ward": rng.integers(15, size=rows)}
        sites.append(pd.DataFrame({"y": outcomes[family], "x": x, "z": z, "g": g, **others}))
    return sites


def save(sites, folder):
    paths = [folder / f"site-{index}.csv" for index in range(len(sites))]
    for site, path in zip(sites, paths, strict=True):
        site.to_csv(path, index=False)
    return paths


def pooled(formula, sites, family="gaussian", offset=None, weights=None, cov_type="HC0", **how):
    rows = pd.concat(sites, ignore_index=True)
    y, x = formulaic.model_matrix(formula, rows)
    offset, weights = (None if name is None else rows.loc[x.index, name] for name in (offset, weights))
    model = sm.GLM(pd.DataFrame(y), pd.DataFrame(x), FAMILIES[family](), offset=offset, var_weights=weights)
    return model.fit(cov_type=cov_type, tol=1e-12, **how)


def assert_close(result, estimate, std_error):
    np.testing.assert_array_less(np.abs(result.estimate - np.asarray(estimate)) / std_error, 1e-4)
    np.testing.assert_allclose(result.std_error, std_error, rtol=1e-4)


def assert_pooled(result, reference):
    assert result.terms == list(reference.params.index)
    assert result.rows_used == reference.nobs
    assert_close(result, reference.params, reference.bse.to_numpy())


def real_case(name):
    """Its description and files. Only portal comes with the project."""
    cases = ROOT / "examples" if name == "portal" else Path(os.environ.get("DSGT_CASES", ROOT / "../shared/cases"))
    if not (cases / name).is_dir():
        pytest.skip(f"no folder {cases / name}")
    return json.loads((cases / name / "case.json").read_text()), sorted((cases / name).glob("*.csv"))
