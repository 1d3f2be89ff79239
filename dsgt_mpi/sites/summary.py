"""The sentences and tables of a fit's summary."""

import re

import numpy as np
import pandas as pd
from scipy import special

from dsgt_mpi.report.result import count
from dsgt_mpi.report.tables import Table
from dsgt_mpi.sites import frames
from dsgt_mpi.sites.findings import Findings
from dsgt_mpi.sites.formulas.model import Model
from dsgt_mpi.sites.meta_analysis import BySite
from dsgt_mpi.sites.models.covariance import KINDS
from dsgt_mpi.sites.models.objective import Goodness, HazardTest
from dsgt_mpi.sites.reading.labels import listing

FEW_CLUSTERS = 30
"""Below this many, CR1 with the normal distribution covers visibly too little."""
DISPERSION_LEVEL = 0.001
"""Strict, since Pearson's statistic has heavier tails than χ² where counts are small."""
USUAL_DISPERSION = 1.2
"""Within this factor of 1, model-based errors are off by under a tenth."""
NO_EVENT = {
    *("no", "n", "not", "non", "none", "never", "without", "false", "negative", "neg", "absent", "nein"),
    *("alive", "living", "survived", "survivor", "censored", "censor", "control", "controls", "healthy", "normal"),
}
"""Words that seldom name the event."""


def verdict(fit: Findings) -> str:
    data = f"{count(fit.rows_used, 'row')} at {count(len(fit.sites), 'site')}"
    if fit.observations > fit.rows_used:
        data += f", for {fit.observations:,} observations"
    model = f"{fit.settings['family']} fit of {fit.settings['formula']}"
    if fit.settings.get("where"):
        model += f", where {fit.settings['where']}"
    if fit.settings["check"]:
        lines = [f"The files are ready for a {model}: {data}, {count(len(fit.terms), 'term')}."]
    elif fit.settings.get("online"):
        distance = f"{fit.optimisation_error:.1g} standard errors from the pooled fit"
        lines = [f"{model[0].upper()}{model[1:]}", f"{data}. One online pass, which ends {distance}."]
    else:
        passes = "1 pass" if fit.passes == 1 else f"{fit.passes} passes"
        lines = [f"{model[0].upper()}{model[1:]}", f"{data}. Converged in {passes}."]
    return "\n".join([*lines, *_event(fit), *fit.notes, *_cautions(fit)])


def _event(fit: Findings) -> list[str]:
    """Which of an outcome's two words is the event."""
    model = Model(fit.settings["formula"])
    outcome = model.outcome
    if outcome.text not in fit.coding.levels:
        return []
    other, event = fit.coding.levels[outcome.text]
    lines = [f"The event is {event!r}: in {outcome.text}, {event!r} is 1 and {other!r} is 0."]
    if outcome.levels is None and NO_EVENT.intersection(re.findall(r"[^\W\d_]+", event.casefold())):
        test = f"{outcome.column or '…'} == {other!r}"
        recoded = f"Surv(…, {test})" if model.times else f"I({test})"
        lines.append(f"Warning: {event!r} seldom means an event. If the event is {other!r}, write {recoded}.")
    return lines


def _cautions(fit: Findings) -> list[str]:
    lines = []
    empty = [site.name for site in fit.sites if not site.rows_used]
    empty = [name for name in empty if not any(name in note for note in fit.notes)]
    if empty:
        lines.append(f"No row is used from {listing(empty)}.")
    lacking = [fit.terms[i] for i in np.flatnonzero(np.isnan(fit.std_error))]
    if lacking:
        unit = "cluster" if fit.clusters else "row"
        lines.append(
            f"No standard error for {listing(lacking)}: such an estimate rests on a single {unit}, "
            "which the model fits exactly, so nothing shows its noise."
        )
    if fit.optimisation_error > 0.01 and not fit.settings.get("online"):
        lines.append("Some terms fit their rows exactly, so their standard errors describe only rounding.")
    if fit.errors == "cr1" and fit.clusters < FEW_CLUSTERS:
        lines.append(f"With only {fit.clusters} clusters, CR1 errors are likely to be too small; omit --se.")
    if fit.settings["family"] == "negative-binomial" and fit.converged and fit.theta is None:
        lines.append("The counts vary no more than Poisson's, so theta is infinite, and this is the Poisson fit.")
    if fit.dispersion is not None and contradicts(fit):
        if fit.settings["family"] == "binomial" and fit.shows_dispersion and not fit.clusters:
            remedy = "if the trials of a row are not independent, cluster on a column that numbers the rows"
            lines.append(dispersion_note(fit.dispersion, remedy))
        elif fit.errors == "model" and fit.settings["family"] in ("poisson", "negative-binomial"):
            lines.append(dispersion_note(fit.dispersion, "omit --se model"))
    return lines


def sections(fit: Findings) -> list[Table | str]:
    if not fit.settings["check"]:
        parts = _estimates(fit)
    else:
        parts = [Table("Terms", ["term"], [[term] for term in fit.terms])]
        parts += fit.description.sections() if fit.description else []
    rows = [[site.name, f"{site.rows_used:,}", f"{site.rows_dropped:,}"] for site in fit.sites]
    missing = ", ".join(f"{column} {rows:,}" for column, rows in fit.missing.items() if rows)
    sites = Table(
        "Sites", ["site", "rows used", "rows dropped"], rows, note=missing and f"Rows without a value: {missing}."
    )
    traffic = f"{fit.layout}. {count(fit.rounds, 'round')} of messages, {count(fit.bytes_sent, 'byte')} sent."
    return [section for section in [*parts, _levels(fit), sites, traffic] if section]


def _estimates(fit: Findings) -> list[Table | str]:
    frame, level = fit.to_frame(), fit.settings["level"]
    notes = [f"Standard errors: {KINDS[fit.errors].title}"]
    if fit.clusters:
        notes.append(f"{fit.clusters:,} clusters by {fit.settings.get('cluster', 'site')}")
    shown = ("offset", "weights", "frequency", "ridge")
    notes += [f"{key}: {fit.settings[key]}" for key in shown if fit.settings.get(key)]
    note = "\n".join(filter(None, ["; ".join(notes) + ".", goodness_line(fit, fit.aic)]))
    parts: list[Table | str] = [frames.table("Coefficients", frame, level, note)]

    slopes = frame[frame.term != "Intercept"]
    if fit.family.ratio and len(slopes):
        parts.append(frames.ratio_table(slopes, fit.family.ratio, level))
    if fit.proportional_hazards:
        parts.append(hazard_table(fit.proportional_hazards))
    if fit.margins:
        parts.append(frames.table("Average marginal effects", fit.margins_frame(), level, first="change"))
    return parts + [by_site_table(comparison, level) for comparison in fit.by_site]


def _levels(fit: Findings) -> str:
    outcome = Model(fit.settings["formula"]).outcome.text
    return "\n".join(f"Levels of {name}: {listing(own)}." for name, own in fit.coding.levels.items() if name != outcome)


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
