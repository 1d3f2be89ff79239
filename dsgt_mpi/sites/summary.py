"""The sentences and smaller tables of a fit's summary."""

import pandas as pd
from scipy import special

from dsgt_mpi.report.tables import Table
from dsgt_mpi.sites import frames
from dsgt_mpi.sites.meta_analysis import BySite
from dsgt_mpi.sites.models.objective import Goodness, HazardTest
from dsgt_mpi.sites.reading.labels import listing

DISPERSION_LEVEL = 0.001
USUAL_DISPERSION = 1.2
"""Within this factor of 1, model-based errors are off by under a tenth."""


def goodness_line(goodness: Goodness, aic: float | None) -> str:
    figures = {
        "events": (goodness.events, ",.10g"),
        "log-likelihood": (goodness.log_likelihood, ",.2f"),
        "AIC": (aic, ",.2f"),
        "deviance": (goodness.deviance, ",.6g"),
        "dispersion": (goodness.dispersion, ".4g"),
        "theta": (goodness.theta, ".4g"),
    }
    line = "; ".join(f"{name} {value:{style}}" for name, (value, style) in figures.items() if value is not None)
    return f"{line[0].upper()}{line[1:]}." if line else ""


def contradicts(goodness: Goodness) -> bool:
    """Whether Pearson's statistic shows, beyond chance and by enough to matter, that the dispersion is not 1."""
    dispersion, freedom = goodness.dispersion, goodness.residual_freedom
    if dispersion is None or 1 / USUAL_DISPERSION < dispersion < USUAL_DISPERSION:
        return False
    above = float(special.chdtrc(freedom, freedom * dispersion))
    return min(above, 1 - above) < DISPERSION_LEVEL


def dispersion_note(dispersion: float, remedy: str) -> str:
    size = f"{dispersion**0.5:.2g} times too small" if dispersion > 1 else f"{dispersion**-0.5:.2g} times too large"
    return f"The dispersion is {dispersion:.3g} where these errors assume 1, so they are about {size}; {remedy}."


def hazard_table(tests: list[HazardTest]) -> Table:
    rows = [[test.term, f"{test.statistic:.2f}", str(test.df), frames.p_value(test.p_value)] for test in tests]
    note = "A small p suggests that the hazard ratio changes with time. The test takes subjects as independent."
    return Table("Proportional hazards", ["term", "chi-square", "df", "p"], rows, note=note)


def by_site_frame(comparison: BySite, level: float) -> pd.DataFrame:
    """The sites, and then their random-effects mean, if there is one."""
    return frames.of_effects([*comparison.sites, *filter(None, [comparison.random_effects])], level)


def by_site_table(comparison: BySite, level: float) -> Table:
    lines = []
    if comparison.q_p_value is not None and comparison.i_squared is not None:
        lines.append(
            f"Cochran's Q {comparison.q:.2f} on {len(comparison.sites) - 1} df, "
            f"p {frames.p_value(comparison.q_p_value)}; "
            f"I² {comparison.i_squared:.0%}; τ² {comparison.tau_squared:.4g}."
        )
    for reason in dict.fromkeys(comparison.left_out.values()):
        names = [name for name, its in comparison.left_out.items() if its == reason]
        lines.append(f"Left out ({reason}): {listing(names)}.")
    frame = by_site_frame(comparison, level)
    return frames.table(f"{comparison.term} at each site", frame, level, "\n".join(lines), first="site")
