"""The likelihood-ratio test between two fits, and the checks that it means something."""

import warnings
from typing import Any

import numpy as np
from scipy import special

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.regions.region import HypothesisTest
from dsgt_mpi.sites import summary
from dsgt_mpi.sites.findings import Findings
from dsgt_mpi.sites.formulas.model import Model


class LikelihoodRatioTest(HypothesisTest):
    """The statistic is twice the gain in log-likelihood."""


def compare(first: Findings, second: Findings) -> LikelihoodRatioTest:
    small, large = sorted([first, second], key=lambda fit: fit.parameters)
    if small.log_likelihood is None or large.log_likelihood is None:
        raise InputError("a likelihood-ratio test needs two fits that have a log-likelihood")
    families = small.settings["family"], large.settings["family"]
    at_boundary = families == ("poisson", "negative-binomial")
    require(families[0] == families[1] or at_boundary, "the fits differ in their family")
    require(not any(fit.settings["ridge"] for fit in (small, large)), "a fit with a ridge has no such test")
    _require_same_rows(small, large)

    statistic, df = 2 * (large.log_likelihood - small.log_likelihood), large.parameters - small.parameters
    require(df and statistic > -1e-6 * (1 + abs(large.log_likelihood)) ** 0.5, "neither fit is nested in the other")
    if large.clusters or small.clusters or (large.shows_dispersion and summary.contradicts(large)):
        warnings.warn("the rows are clustered or overdispersed, which this test ignores; use wald_test", stacklevel=3)
    lacking = sorted(_columns(small) - _columns(large))
    if lacking:
        warnings.warn(
            f"the larger fit lacks {', '.join(lacking)}, so the smaller may not be nested in it", stacklevel=3
        )
    statistic = max(statistic, 0.0)
    p_value = float(special.chdtrc(df, statistic))
    if at_boundary:  # θ cannot pass infinity, so half the time it adds nothing
        p_value = (p_value + (float(special.chdtrc(df - 1, statistic)) if df > 1 else 0)) / 2
    return LikelihoodRatioTest(statistic, df, p_value)


def _require_same_rows(fit: Findings, other: Findings) -> None:
    """Equally many rows of the same tables are the same rows, if all that drops a row from one does from both."""
    ours, theirs = _data(fit), _data(other)
    for name in ours:
        require(ours[name] == theirs[name], f"the fits differ in their {name}: {ours[name]} and {theirs[name]}")
    first, second = ({column for column, rows in each.missing.items() if rows} for each in (fit, other))
    our_total, their_total = (each.events or each.mean_outcome or 0 for each in (fit, other))
    require(
        sorted(site.rows_used for site in fit.sites) == sorted(site.rows_used for site in other.sites)
        and (first <= second or second <= first)
        and np.isclose(our_total, their_total, rtol=1e-9, atol=1e-12),
        f"the fits used different rows ({fit.rows_used:,} and {other.rows_used:,} of them); "
        "give both the same files, and leave out with --where the rows that only one of them can use",
    )


def _columns(fit: Findings) -> set[str]:
    return {column for factor in Model(fit.settings["formula"]).factors.values() for column in factor.columns}


def _data(fit: Findings) -> dict[str, Any]:
    model = Model(fit.settings["formula"])
    settings = {name: fit.settings.get(name) for name in ("weights", "frequency")}
    return {"outcome": model.outcome_text, "strata": sorted(each.text for each in model.strata)} | settings
