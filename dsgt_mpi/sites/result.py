"""What a fit found, and what follows from it: tables, tests, predictions and plots."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.core.options import between
from dsgt_mpi.regions.region import Contrast, WaldTest
from dsgt_mpi.regions.small_sample import FitRegion, Freedom
from dsgt_mpi.report.result import Result, count
from dsgt_mpi.report.tables import Table
from dsgt_mpi.sites import frames, summary
from dsgt_mpi.sites.description import Description
from dsgt_mpi.sites.formulas.design import new_rows
from dsgt_mpi.sites.formulas.model import Coding, Model
from dsgt_mpi.sites.meta_analysis import BySite, Effect
from dsgt_mpi.sites.models.covariance import KINDS
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.models.objective import Goodness, HazardTest, Objective
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.prepare import Site
from dsgt_mpi.sites.reading.labels import listing
from dsgt_mpi.sites.terms import grouped, named

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEW_CLUSTERS = 30
"""Below this many, CR1 with the normal distribution covers visibly too little."""
MAX_DRAWN_TERMS = 60
MAX_FORESTS = 12
BLOCK_CELLS = 1 << 21
"""Of the design, at a time, for the errors of predictions."""


@dataclass(kw_only=True, repr=False, eq=False)
class FitResult(Result, Goodness):
    """With ``check=True`` it describes the sites and terms, and its arrays are empty."""

    kind: ClassVar[str] = "fit"
    operands: ClassVar[tuple[str, ...]] = ("formula", "sites")
    repeated: ClassVar[tuple[str, ...]] = ("na", "by_site", "margins")

    terms: list[str]
    estimate: np.ndarray = field(default_factory=lambda: np.empty(0))
    std_error: np.ndarray = field(default_factory=lambda: np.empty(0))
    """NaN for a term that the data give no error for."""
    freedom: np.ndarray | None = None
    """Each term's degrees of freedom, or None for the normal distribution."""
    errors: str = "hc2"
    """The kind of standard errors that the fit used."""
    clusters: int = 0
    aic: float | None = None
    by_site: list[BySite] = field(default_factory=list)
    margins: list[Effect] = field(default_factory=list)
    proportional_hazards: list[HazardTest] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    converged: bool = False
    passes: int = 0
    optimisation_error: float = 0.0
    """The most that one more correction could move an estimate, in its standard errors."""
    rows_used: int
    observations: int = 0
    """The rows, with their frequencies or trials."""
    sites: list[Site]
    missing: dict[str, int] = field(default_factory=dict)
    """By column, the rows of all sites that lack it."""
    description: Description | None = None
    coding: Coding
    groups: dict[str, list[int]] = field(default_factory=dict)
    """The positions of the terms of each part of the formula."""
    rounds: int
    bytes_sent: int
    covariance: np.ndarray = field(default_factory=lambda: np.empty(0))
    freedom_matrices: np.ndarray | None = None
    """The two matrices of `Freedom`, for contrasts and joint tests."""

    @classmethod
    def upgrade(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """In format 1, "cluster" meant CR1, and every interval used the normal distribution."""
        settings = content["settings"]
        errors = "cr1" if settings["se"] == "cluster" else settings["se"]
        added = {"errors": errors, "groups": grouped(content["terms"]), "observations": content["rows_used"]}
        return content | added | {"settings": settings | {"se": errors}}

    def python_objects(self) -> list[str]:
        names = []
        if any(not re.search(r"\.\w+$", site) and not Path(site).exists() for site in self.settings["sites"]):
            names.append("sites")
        if "graph" not in self.settings:
            names.append("graph")
        return names

    @property
    def family(self) -> type[Objective]:
        return FAMILIES[self.settings["family"]]

    @property
    def region(self) -> FitRegion:
        require(self.estimate.size, "check=True only describes the sites; it gives no estimate")
        freedom = None
        if self.freedom is not None:
            freedom = Freedom(self.freedom, *([] if self.freedom_matrices is None else self.freedom_matrices))
        return FitRegion(self.terms, self.estimate, self.covariance, self.settings["level"], freedom=freedom)

    def conf_int(self, level: float | None = None) -> pd.DataFrame:
        region = self.region.at_level(self._level(level))
        return pd.DataFrame(region.intervals(), pd.Index(self.terms, name="term"), ["lower", "upper"])

    def to_frame(self) -> pd.DataFrame:
        """One row for each term. All families but the Gaussian add the odds, rate or hazard ratio."""
        return frames.with_ratios(frames.of_region(self.region), self.family.ratio)

    def contrast(self, contrast: Contrast, level: float | None = None) -> pd.DataFrame:
        """As `to_frame`, for linear combinations of the terms, such as ``{"arm[T.b]": 1, "arm[T.c]": -1}``."""
        region = self.region.at_level(self._level(level)).contrast(self._expanded(contrast))
        return frames.with_ratios(frames.of_region(region), self.family.ratio)

    def wald_test(self, contrast: Contrast, value: ArrayLike = 0) -> WaldTest:
        """Test that terms, or combinations of them, equal ``value``. A factor's name stands for all its terms."""
        return self.region.wald_test(self._expanded(contrast), value)

    def lr_test(self, other: "FitResult") -> WaldTest:
        """The likelihood-ratio test between this fit and another of the same rows. One must be nested in the other."""
        require(isinstance(other, FitResult), f"lr_test needs another fit, not {type(other).__name__}")
        small, large = sorted([self, other], key=lambda fit: fit.parameters)
        if small.log_likelihood is None or large.log_likelihood is None:
            raise InputError("a likelihood-ratio test needs two fits that have a log-likelihood")
        families = small.settings["family"], large.settings["family"]
        at_boundary = families == ("poisson", "negative-binomial")
        require(families[0] == families[1] or at_boundary, "the fits differ in their family")
        require(not any(fit.settings["ridge"] for fit in (small, large)), "a fit with a ridge has no such test")
        small._require_same_rows(large)

        statistic, df = 2 * (large.log_likelihood - small.log_likelihood), large.parameters - small.parameters
        require(df and statistic > -1e-6 * (1 + abs(large.log_likelihood)) ** 0.5, "neither fit is nested in the other")
        if large.clusters or small.clusters or (large.shows_dispersion and summary.contradicts(large)):
            warnings.warn(
                "the rows are clustered or overdispersed, which this test ignores; use wald_test", stacklevel=2
            )
        statistic = max(statistic, 0.0)
        p_value = float(special.chdtrc(df, statistic))
        if at_boundary:  # θ cannot pass infinity, so half the time it adds nothing
            p_value = (p_value + (float(special.chdtrc(df - 1, statistic)) if df > 1 else 0)) / 2
        return WaldTest(statistic, df, p_value)

    @np.errstate(over="ignore")
    def predict(self, data: Any, linear: bool = False) -> np.ndarray:
        """The mean outcome, or the linear predictor, for each row of a table or file; NaN for an incomplete row.

        Cox's model gives the hazard relative to a row of the same site and stratum whose terms are all 0.
        """
        estimate = self.region.estimate
        design, offset, complete = self._new_rows(data)
        predictor = np.full(len(complete), np.nan)
        predictor[complete] = design.times(estimate) + offset
        return predictor if linear else self.family.mean(predictor)

    @np.errstate(over="ignore")
    def predict_interval(self, data: Any, linear: bool = False, level: float | None = None) -> pd.DataFrame:
        """`predict` as ``estimate``, with the ``lower`` and ``upper`` ends of a confidence interval for that mean."""
        region, level = self.region, self._level(level)
        design, offset, complete = self._new_rows(data)
        size = BLOCK_CELLS // len(self.terms)
        blocks = (design.take(slice(start, start + size)).toarray() for start in range(0, len(design) or 1, size))
        estimate, std_error, freedom = np.concatenate([region.each(block) for block in blocks], axis=1)
        columns = ["estimate", "lower", "upper"]
        values = np.full((len(complete), 3), np.nan)
        values[complete] = frames.inference(estimate + offset, std_error, freedom, level)[columns]
        return pd.DataFrame(values if linear else self.family.mean(values), columns=columns)

    def by_site_frame(self) -> pd.DataFrame:
        """For each term of ``by_site``, a row for each site, and one for their random-effects mean."""
        require(self.by_site, "this fit has no estimates by site; pass by_site")
        parts = []
        for comparison in self.by_site:
            frame = summary.by_site_frame(comparison, self.settings["level"]).rename(columns={"term": "site"})
            frame.insert(0, "term", comparison.term)
            parts.append(frame)
        return frames.with_ratios(pd.concat(parts, ignore_index=True), self.family.ratio)

    def margins_frame(self) -> pd.DataFrame:
        """The average marginal effects, on the scale of the outcome."""
        require(self.margins, "this fit has no marginal effects; pass margins")
        return frames.of_effects(self.margins, self.settings["level"])

    def csv_table(self) -> pd.DataFrame:
        """The coefficients. With marginal effects or estimates by site, a first column says which table a row is of."""
        if self.settings["check"]:
            return self.description.to_frame() if self.description else pd.DataFrame(self.sites)
        if not (self.by_site or self.margins):
            return self.to_frame()
        tables = {"coefficients": self.to_frame()}
        if self.margins:
            tables["margins"] = self.margins_frame()
        if self.by_site:
            tables["by site"] = self.by_site_frame()
            figures = ("term", "q", "q_p_value", "i_squared", "tau_squared")
            tables["heterogeneity"] = pd.DataFrame([{k: getattr(each, k) for k in figures} for each in self.by_site])
        return pd.concat(tables, names=["table"]).reset_index("table").reset_index(drop=True)

    @property
    def shows_dispersion(self) -> bool:
        """Whether the family fixes the dispersion at 1 and the rows could show otherwise, as single trials cannot."""
        if self.settings["family"] == "binomial":
            return self.residual_freedom + len(self.terms) < self.observations
        return self.settings["family"] == "poisson"

    @property
    def verdict(self) -> str:
        data = f"{count(self.rows_used, 'row')} at {count(len(self.sites), 'site')}"
        if self.observations > self.rows_used:
            data += f", for {self.observations:,} observations"
        model = f"{self.settings['family']} fit of {self.settings['formula']}"
        if self.settings.get("where"):
            model += f", where {self.settings['where']}"
        if self.settings["check"]:
            lines = [f"The files are ready for a {model}: {data}, {count(len(self.terms), 'term')}."]
        elif self.settings.get("online"):
            distance = f"{self.optimisation_error:.1g} standard errors from the pooled fit"
            lines = [f"{model[0].upper()}{model[1:]}", f"{data}. One online pass, which ends {distance}."]
        else:
            passes = "1 pass" if self.passes == 1 else f"{self.passes} passes"
            lines = [f"{model[0].upper()}{model[1:]}", f"{data}. Converged in {passes}."]
        return "\n".join([*lines, *self.notes, *self._cautions()])

    def _cautions(self) -> list[str]:
        lines = []
        empty = [site.name for site in self.sites if not site.rows_used]
        empty = [name for name in empty if not any(name in note for note in self.notes)]
        if empty:
            lines.append(f"No row is used from {listing(empty)}.")
        lacking = [self.terms[i] for i in np.flatnonzero(np.isnan(self.std_error))]
        if lacking:
            unit = "cluster" if self.clusters else "row"
            lines.append(
                f"No standard error for {listing(lacking)}: such an estimate rests on a single {unit}, "
                "which the model fits exactly, so nothing shows its noise."
            )
        if self.optimisation_error > 0.01 and not self.settings.get("online"):
            lines.append("Some terms fit their rows exactly, so their standard errors describe only rounding.")
        if self.errors == "cr1" and self.clusters < FEW_CLUSTERS:
            lines.append(f"With only {self.clusters} clusters, CR1 errors are likely to be too small; omit --se.")
        if self.settings["family"] == "negative-binomial" and self.converged and self.theta is None:
            lines.append("The counts vary no more than Poisson's, so theta is infinite, and this is the Poisson fit.")
        if self.dispersion is not None and summary.contradicts(self):
            if self.settings["family"] == "binomial" and self.shows_dispersion and not self.clusters:
                remedy = "if the trials of a row are not independent, cluster on a column that numbers the rows"
                lines.append(summary.dispersion_note(self.dispersion, remedy))
            elif self.errors == "model" and self.settings["family"] in ("poisson", "negative-binomial"):
                lines.append(summary.dispersion_note(self.dispersion, "omit --se model"))
        return lines

    def sections(self) -> list[Table | str]:
        if not self.settings["check"]:
            sections = self._estimates()
        else:
            sections = [Table("Terms", ["term"], [[term] for term in self.terms])]
            sections += self.description.sections() if self.description else []
        rows = [[site.name, f"{site.rows_used:,}", f"{site.rows_dropped:,}"] for site in self.sites]
        missing = ", ".join(f"{column} {rows:,}" for column, rows in self.missing.items() if rows)
        sites = Table(
            "Sites", ["site", "rows used", "rows dropped"], rows, note=missing and f"Rows without a value: {missing}."
        )
        traffic = f"{self.layout}. {count(self.rounds, 'round')} of messages, {count(self.bytes_sent, 'byte')} sent."
        return [section for section in [*sections, self._levels(), sites, traffic] if section]

    def _estimates(self) -> list[Table | str]:
        frame, level = self.to_frame(), self.settings["level"]
        notes = [f"Standard errors: {KINDS[self.errors].title}"]
        if self.clusters:
            notes.append(f"{self.clusters:,} clusters by {self.settings.get('cluster', 'site')}")
        shown = ("offset", "weights", "frequency", "ridge")
        notes += [f"{key}: {self.settings[key]}" for key in shown if self.settings.get(key)]
        note = "\n".join(filter(None, ["; ".join(notes) + ".", summary.goodness_line(self, self.aic)]))
        sections: list[Table | str] = [frames.table("Coefficients", frame, level, note)]

        slopes = frame[frame.term != "Intercept"]
        if self.family.ratio and len(slopes):
            sections.append(frames.ratio_table(slopes, self.family.ratio, level))
        if self.proportional_hazards:
            sections.append(summary.hazard_table(self.proportional_hazards))
        if self.margins:
            sections.append(frames.table("Average marginal effects", self.margins_frame(), level, first="change"))
        return sections + [summary.by_site_table(comparison, level) for comparison in self.by_site]

    def _levels(self) -> str:
        outcome, lines = Model(self.settings["formula"]).outcome.text, []
        for factor, levels in self.coding.levels.items():
            if factor == outcome:
                lines.append(f"Outcome {factor}: {levels[1]!r} is 1 and {levels[0]!r} is 0.")
            else:
                lines.append(f"Levels of {factor}: {listing(levels)}.")
        return "\n".join(lines)

    def figures(self) -> dict[str, "Figure"]:
        if self.settings["check"]:
            return {}
        compared = [comparison.term for comparison in self.by_site if comparison.sites][:MAX_FORESTS]
        return {"Coefficients": self.plot()} | {f"{term} at each site": self.forest_plot(term) for term in compared}

    def plot(self, terms: list[str] | None = None) -> "Figure":
        """Estimates with their intervals; by default, of the first 60 terms after the intercept."""
        from dsgt_mpi.sites import plots

        others = [term for term in self.terms if term != "Intercept"] or self.terms
        scale = f"log {self.family.ratio}" if self.family.ratio else "estimate"
        label = f"{scale}, with its {100 * self.settings['level']:g}% interval"
        if not terms and len(others) > MAX_DRAWN_TERMS:
            label += f" (first {MAX_DRAWN_TERMS} of {len(others)} terms)"
        return plots.intervals(self.contrast(terms or others[:MAX_DRAWN_TERMS]), label)

    def forest_plot(self, term: str | None = None) -> "Figure":
        """Each site's estimate of a term of ``by_site``, by default the first, with the combined estimates."""
        from dsgt_mpi.sites import plots

        found = [each for each in self.by_site if each.sites and term in (None, each.term)]
        require(found, f"this fit has no estimates by site of {term or 'any term'}; pass by_site")
        comparison, ratio, level = found[0], self.family.ratio, self.settings["level"]
        frame = frames.with_ratios(summary.by_site_frame(comparison, level), ratio)
        sites, combined = frame[: len(comparison.sites)], frame[len(comparison.sites) :]
        combined = pd.concat([combined, self.contrast(comparison.term).assign(term="one model of all sites")])
        weights = 1 / (sites.std_error**2 + (comparison.tau_squared or 0))
        return plots.forest(
            sites, combined, weights, ratio, f"{ratio or 'estimate'}, with its {100 * level:g}% interval"
        )

    def _level(self, level: float | None) -> float:
        return self.settings["level"] if level is None else between("level", level, 0, 1)

    def _expanded(self, contrast: Contrast) -> Contrast:
        names = [contrast] if isinstance(contrast, str) else contrast
        if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
            return [self.terms[i] for name in names for i in named(name, self.terms, self.groups)]
        return contrast

    def _new_rows(self, data: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        options = FitOptions(**self.settings)
        return new_rows(Model(options.formula), self.coding, data, options.checked())

    def _require_same_rows(self, other: "FitResult") -> None:
        """Equally many rows of the same tables are the same rows, if all that drops a row from one does from both."""
        ours, theirs = self._data(), other._data()
        for name in ours:
            require(ours[name] == theirs[name], f"the fits differ in their {name}: {ours[name]} and {theirs[name]}")
        first, second = ({column for column, rows in fit.missing.items() if rows} for fit in (self, other))
        our_total, their_total = (fit.events or fit.mean_outcome or 0 for fit in (self, other))
        require(
            sorted(site.rows_used for site in self.sites) == sorted(site.rows_used for site in other.sites)
            and (first <= second or second <= first)
            and np.isclose(our_total, their_total, rtol=1e-9, atol=1e-12),
            f"the fits used different rows ({self.rows_used:,} and {other.rows_used:,} of them); "
            "give both the same files, and leave out with --where the rows that only one of them can use",
        )

    def _data(self) -> dict[str, Any]:
        model = Model(self.settings["formula"])
        settings = {name: self.settings.get(name) for name in ("weights", "frequency")}
        return {"outcome": model.outcome_text, "strata": sorted(each.text for each in model.strata)} | settings
