"""The speed of ``fit``. Each function checks that all sides agree, and returns their seconds by name."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dsgt_mpi
from benchmarks.harness import Row, best, python

FLIGHTS_FORMULA = "arr_delay ~ dep_delay + distance + hour + carrier"
FLIGHTS_PEER = """
import json, sys
import pandas as pd
import statsmodels.formula.api as smf

formula, out, *files = sys.argv[1:]
fit = smf.ols(formula, pd.concat(map(pd.read_csv, files), ignore_index=True)).fit(cov_type="HC0")
print(fit.summary())
with open(out, "w") as file:
    json.dump({"terms": list(fit.params.index), "estimate": list(fit.params), "std_error": list(fit.bse)}, file)
"""


def _assert_agree(ours: Any, theirs: Any) -> None:
    """Each side is an estimate and its standard errors."""
    np.testing.assert_array_less(np.abs(np.subtract(ours[0], theirs[0])) / theirs[1], 0.01)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=0.005)


def logistic(rows: int = 2_000_000, columns: int = 20, repeats: int = 3) -> dict[str, float]:
    """A logistic fit with HC0 standard errors, from memory: on two sites, and pooled by glum and statsmodels."""
    import statsmodels.api as sm
    from glum import GeneralizedLinearRegressor

    rng = np.random.default_rng(0)
    x = np.asfortranarray(rng.standard_normal((rows, columns)))
    y = (rng.logistic(size=rows) < x @ rng.normal(0, columns**-0.5, columns) - 0.5).astype(float)
    names = [f"x{column}" for column in range(columns)]
    pooled = pd.DataFrame(x, columns=names).assign(y=y)
    sites, with_intercept = [pooled[: rows // 2], pooled[rows // 2 :]], sm.add_constant(x)

    def dsgt() -> Any:
        fit = dsgt_mpi.fit("y ~ " + " + ".join(names), sites, family="binomial")
        return fit.estimate, fit.std_error

    def glum() -> Any:
        # With its default tolerance of 1e-4 it stops more than 0.01 standard errors short.
        fit = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-5).fit(x, y)
        return np.r_[fit.intercept_, fit.coef_], fit.std_errors(x, y, robust=True, dispersion=1.0)

    def statsmodels() -> Any:
        fit = sm.GLM(y, with_intercept, sm.families.Binomial()).fit(cov_type="HC0")
        return fit.params, fit.bse

    def statsmodels_logit() -> Any:
        fit = sm.Logit(y, with_intercept).fit(cov_type="HC0", disp=False)
        return fit.params, fit.bse

    timed = {work.__name__: best(work, repeats) for work in (dsgt, glum, statsmodels, statsmodels_logit)}
    for _, answer in timed.values():
        _assert_agree(timed["dsgt"][1], answer)
    return {name: seconds for name, (seconds, _) in timed.items()}


def flights(repeats: int = 3) -> dict[str, float]:
    """The whole process, against pandas and statsmodels. Empty without the folder ``$DSGT_CASES/flights``."""
    files = sorted(Path(os.environ.get("DSGT_CASES", "../shared/cases"), "flights").resolve().glob("*.csv"))
    if not files:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "fit.json")

        def run(*arguments: Any) -> Any:
            python(*arguments)
            fit = json.loads(out.read_text())
            return np.array([fit["estimate"], fit["std_error"]])[:, np.argsort(fit["terms"])]

        ours, our_fit = best(lambda: run("-m", "dsgt_mpi", "fit", FLIGHTS_FORMULA, *files, "--json", out), repeats)
        theirs, their_fit = best(lambda: run("-c", FLIGHTS_PEER, FLIGHTS_FORMULA, out, *files), repeats)
    _assert_agree(our_fit, their_fit)
    return {"dsgt": ours, "statsmodels": theirs}


def rows(folder: Path) -> Iterator[Row]:
    seconds = logistic()
    for key, name, goal in [
        ("glum", "glum", 2),
        ("statsmodels", "statsmodels' GLM", 10),
        ("statsmodels_logit", "statsmodels' Logit", None),
    ]:
        yield Row("Logistic `fit`, 2 million rows × 20", seconds["dsgt"], name, seconds[key], goal)
    if seconds := flights():
        yield Row(
            "`dsgt fit` on the flights, whole process",
            seconds["dsgt"],
            "pandas and statsmodels",
            seconds["statsmodels"],
            2,
        )
