"""The peers of ``fit``, each as a whole program: ``python -m benchmarks.fit_peers PEER FAMILY OUTPUT FILE...``.

Each reads the files with Polars, and writes the estimates and errors of the columns x0, x1, … as JSON. None has
small-sample errors, so each does less work than ``fit``: glum gives HC1, and the Cox programs the model's errors.
"""

import json
import sys
from pathlib import Path
from typing import Any

import polars as pl


def glum(rows: pl.DataFrame, slopes: list[str], family: str) -> tuple[Any, Any]:
    import tabmat
    from glum import GeneralizedLinearRegressor

    matrix = tabmat.DenseMatrix(rows.select(slopes).to_numpy(order="fortran"))
    factors = [tabmat.CategoricalMatrix(rows[name].to_numpy(), drop_first=True) for name in ("g",) if name in rows]
    if family == "poisson" and not factors:
        factors = [tabmat.CategoricalMatrix(rows["site"].to_numpy(), drop_first=True)]
    design, outcome = tabmat.SplitMatrix([matrix, *factors]) if factors else matrix, rows["y"].to_numpy()
    # With its default tolerance of 1e-4 it stops more than 0.01 standard errors short.
    fit = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-6).fit(design, outcome)
    errors = fit.std_errors(design, outcome, robust=True, dispersion=1.0)
    return fit.coef_[: len(slopes)], errors[1 : len(slopes) + 1]


def lifelines(rows: pl.DataFrame, slopes: list[str], family: str) -> tuple[Any, Any]:
    from lifelines import CoxPHFitter

    fit = CoxPHFitter().fit(rows.to_pandas(), "time", "y", strata=["site"])
    return fit.params_[slopes], fit.standard_errors_[slopes]


def statsmodels(rows: pl.DataFrame, slopes: list[str], family: str) -> tuple[Any, Any]:
    from statsmodels.duration.hazard_regression import PHReg

    time, event, site = (rows[name].to_numpy() for name in ("time", "y", "site"))
    fit = PHReg(time, rows.select(slopes).to_numpy(), event, strata=site, ties="efron").fit()
    return fit.params, fit.bse


if __name__ == "__main__":
    peer, family, output, *files = sys.argv[1:]
    rows = pl.scan_csv(files, include_file_paths="site").collect()
    rows = rows.with_columns(pl.col("site").rle_id())
    slopes = [name for name in rows.columns if name.startswith("x")]
    estimate, std_error = {"glum": glum, "lifelines": lifelines, "statsmodels": statsmodels}[peer](rows, slopes, family)
    Path(output).write_text(json.dumps({"terms": slopes, "estimate": list(estimate), "std_error": list(std_error)}))
