"""What a fit found, and what follows from it: tables, tests, predictions and a plot."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert
from dsgt_mpi.regions.region import Contrast, Region, WaldTest
from dsgt_mpi.report.result import Result, count
from dsgt_mpi.report.tables import Table, coefficients
from dsgt_mpi.sites.formulas import design
from dsgt_mpi.sites.formulas.model import Coding, Model, columns_of
from dsgt_mpi.sites.models.covariance import KINDS
from dsgt_mpi.sites.models.families import FAMILIES, Family
from dsgt_mpi.sites.reading import sources
from dsgt_mpi.sites.reading.labels import listing
from dsgt_mpi.sites.reading.reader import Reader

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEW_CLUSTERS = 30
MAX_DRAWN_TERMS = 60


@dataclass
class Site:
    name: str
    rows_used: int
    rows_dropped: int


@dataclass(kw_only=True, repr=False, eq=False)
class FitResult(Result):
    """With ``check=True`` it describes the sites and terms, and its arrays are empty."""

    kind: ClassVar[str] = "fit"

    terms: list[str]
    estimate: np.ndarray = field(default_factory=lambda: np.empty(0))
    std_error: np.ndarray = field(default_factory=lambda: np.empty(0))
    covariance: np.ndarray = field(default_factory=lambda: np.empty(0))
    converged: bool = False
    passes: int = 0
    optimisation_error: float = 0.0
    """The most that one more correction would move an estimate, in its standard errors."""
    rows_used: int
    sites: list[Site]
    clusters: int = 0
    coding: Coding
    rounds: int
    bytes_sent: int

    @property
    def family(self) -> Family:
        return FAMILIES[self.settings["family"]]

    @property
    def region(self) -> Region:
        require(self.estimate.size, "check=True only describes the sites; it gives no estimate")
        return Region(self.terms, self.estimate, self.covariance, self.settings["level"])

    def conf_int(self, level: float | None = None) -> pd.DataFrame:
        region = self.region if level is None else self.region.at_level(level)
        return pd.DataFrame(region.intervals(), pd.Index(self.terms, name="term"), ["lower", "upper"])

    @np.errstate(over="ignore")
    def to_frame(self) -> pd.DataFrame:
        """One row for each term. Binomial and Poisson fits add the odds or rate ratio, with its interval."""
        region = self.region
        lower, upper = region.intervals().T
        columns = {"term": self.terms, "estimate": self.estimate, "std_error": self.std_error}
        columns |= {"z": region.z_values, "p_value": region.p_values, "lower": lower, "upper": upper}
        if self.family.ratio:
            columns |= {"ratio": np.exp(self.estimate), "ratio_lower": np.exp(lower), "ratio_upper": np.exp(upper)}
        return pd.DataFrame(columns)

    def wald_test(self, contrast: Contrast, value: ArrayLike = 0) -> WaldTest:
        """Test that terms, or combinations of them, equal ``value``. A factor's name stands for all its terms."""
        if isinstance(contrast, str) and contrast not in self.terms:
            name = re.escape(contrast)
            own = [t for t in self.terms if re.fullmatch(rf"({name}|C\({name}(,.*)?\))\[((?!\]:).)*", t)]
            contrast = own or contrast
        require(
            invert(self.region.contrast(contrast).covariance)[1],
            "the covariance of these terms is singular; test fewer at once, or centre them",
        )
        return self.region.wald_test(contrast, value)

    @np.errstate(over="ignore")
    def predict(self, data: Any, linear: bool = False) -> np.ndarray:
        """The mean outcome, or the linear predictor, for each row of a table or file; NaN for an incomplete row."""
        estimate, given = self.region.estimate, sources.listed(data)
        require(len(given) == 1, "predict takes one table or file")
        model, offset = Model(self.settings["formula"]), self.settings.get("offset")
        levels = model.level_columns | self.coding.levels.keys()
        reader = Reader(columns_of(model.factors, offset), levels, self.settings["na"], self.settings["encoding"])
        table = reader.read(sources.Source(given[0].name or "the table", given[0].content))
        predictor = np.full(len(table.complete), np.nan)
        matrix = design.design_matrix(model, self.coding, table, self.terms)
        predictor[table.complete] = matrix @ estimate + design.numbers(table, offset, 0.0)
        return predictor if linear else self.family.mean(predictor)

    @property
    def verdict(self) -> str:
        data = f"{count(self.rows_used, 'row')} at {count(len(self.sites), 'site')}"
        model = f"{self.settings['family']} fit of {self.settings['formula']}"
        online = self.settings.get("online")
        if self.settings["check"]:
            lines = [f"The files are ready for a {model}: {data}, {count(len(self.terms), 'term')}."]
        else:
            passes = f"Converged in {self.passes} pass{'es' * (self.passes > 1)}"
            lines = [
                f"{model[0].upper()}{model[1:]}",
                f"{data}. {'One online pass' if online else passes}; "
                f"the remaining optimisation error is {self.optimisation_error:.1g} standard errors.",
            ]
        if self.optimisation_error > 0.01 and not online:
            lines.append(
                "Some terms fit their rows or clusters exactly, so their standard errors describe only rounding."
            )
        if 0 < self.clusters < FEW_CLUSTERS:
            lines.append(f"With only {self.clusters} clusters, the standard errors are likely to be too small.")
        if empty := [site.name for site in self.sites if not site.rows_used]:
            lines.append(f"No row is complete in {listing(empty)}.")
        return "\n".join(lines)

    def sections(self) -> list[Table | str]:
        rows = [[site.name, f"{site.rows_used:,}", f"{site.rows_dropped:,}"] for site in self.sites]
        traffic = f"{self.layout}. {count(self.rounds, 'round')} of messages, {count(self.bytes_sent, 'byte')} sent."
        terms = [Table("Terms", ["term"], [[t] for t in self.terms])] if self.settings["check"] else self._estimates()
        return [*terms, *self._levels(), Table("Sites", ["site", "rows used", "rows dropped"], rows), traffic]

    def _estimates(self) -> list[Table]:
        settings = self.settings
        notes = [f"Standard errors: {KINDS[settings['se']]}"]
        notes += [f"{key}: {settings[key]}" for key in ("cluster", "offset", "weights", "ridge") if settings.get(key)]
        tables = [coefficients("Coefficients", self.region)._replace(note="; ".join(notes) + ".")]
        if name := self.family.ratio:
            ratios = self.to_frame().set_index("term").drop("Intercept", errors="ignore").filter(like="ratio")
            rows = [[term, *(f"{x:.4g}" for x in row)] for term, *row in ratios.itertuples()]
            tables += [Table(f"{name.capitalize()}s", ["term", name, *tables[0].header[-2:]], rows)] * bool(rows)
        return tables

    def _levels(self) -> list[str]:
        outcome, lines = Model(self.settings["formula"]).outcome.text, []
        for factor, levels in self.coding.levels.items():
            if factor == outcome:
                lines.append(f"Outcome {factor}: {levels[1]!r} is 1 and {levels[0]!r} is 0.")
            else:
                lines.append(f"Levels of {factor}: {listing(levels)}.")
        return ["\n".join(lines)] * bool(lines)

    def figures(self) -> dict[str, "Figure"]:
        return {} if self.settings["check"] else {"Coefficients": self.plot()}

    def plot(self, terms: list[str] | None = None) -> "Figure":
        """Estimates with their intervals; by default, of the first 60 terms after the intercept."""
        from matplotlib.figure import Figure

        others = [term for term in self.terms if term != "Intercept"] or self.terms
        region = self.region.contrast(terms or others[:MAX_DRAWN_TERMS])
        figure = Figure(figsize=(7, 1.2 + 0.28 * len(region.terms)), layout="constrained")
        axes, positions = figure.subplots(), range(len(region.terms))
        axes.axvline(0, color="0.6", linewidth=1)
        axes.hlines(positions, *region.intervals().T)
        axes.plot(region.estimate, positions, "o", markersize=4)
        axes.set_yticks(positions, region.terms, parse_math=False)
        axes.set_ylim(len(positions) - 0.5, -0.5)
        scale = f"log {self.family.ratio}" if self.family.ratio else "estimate"
        part = f" (first {len(positions)} of {len(others)} terms)" * (not terms and len(positions) < len(others))
        axes.set_xlabel(f"{scale}, with its {100 * region.level:g}% interval{part}")
        return figure
