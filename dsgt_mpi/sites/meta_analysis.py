"""Comparing the sites' own estimates of one term, and combining them under DerSimonian and Laird's random effects."""

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass
class Effect:
    """One number with its uncertainty. ``freedom`` is None for the normal distribution."""

    name: str
    estimate: float
    std_error: float | None
    freedom: float | None


@dataclass(kw_only=True)
class BySite:
    """The figures that compare sites are None unless two sites have an estimate."""

    term: str
    sites: list[Effect]
    left_out: dict[str, str]
    """The reason, by site."""
    q: float | None = None
    q_p_value: float | None = None
    i_squared: float | None = None
    tau_squared: float | None = None
    random_effects: Effect | None = None


def compare(term: str, sites: list[Effect], left_out: dict[str, str]) -> BySite:
    found = BySite(term=term, sites=sites, left_out=left_out)
    if len(sites) < 2:
        return found
    estimates, errors = np.array([(site.estimate, site.std_error) for site in sites]).T
    weights, freedom = errors**-2, len(sites) - 1
    found.q = float(weights @ (estimates - np.average(estimates, weights=weights)) ** 2)
    found.q_p_value = float(special.chdtrc(freedom, found.q))
    excess = max(found.q - freedom, 0)
    found.i_squared = excess / max(found.q, freedom)
    found.tau_squared = float(excess / (weights.sum() - weights @ weights / weights.sum()))

    weights = 1 / (errors**2 + found.tau_squared)
    mean = float(np.average(estimates, weights=weights))
    # τ² rests on a few sites, so the normal distribution would give too narrow an interval.
    found.random_effects = Effect("random effects", mean, float(weights.sum() ** -0.5), float(freedom))
    return found
