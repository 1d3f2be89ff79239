"""What follows from a fit: contrasts, tests, predictions, tables and plots."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dsgt_mpi.core.errors import require
from dsgt_mpi.core.options import between
from dsgt_mpi.regions.region import Contrast, WaldTest
from dsgt_mpi.report.tables import Table
from dsgt_mpi.sites import frames, likelihood_ratio, summary
from dsgt_mpi.sites.findings import Findings
from dsgt_mpi.sites.formulas.design import new_rows
from dsgt_mpi.sites.formulas.model import Model
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.terms import grouped, named

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DRAWN_TERMS = 60
MAX_FORESTS = 12
BLOCK_CELLS = 1 << 21
"""Of the design, at a time, for the errors of predictions."""


class FitResult(Findings):
    """With ``check=True`` it describes the sites and terms, and its arrays are empty."""

    kind: ClassVar[str] = "fit"
    operands: ClassVar[tuple[str, ...]] = ("formula", "sites")
    repeated: ClassVar[tuple[str, ...]] = ("na", "by_site", "margins")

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

    def conf_int(self, level: float | None = None) -> pd.DataFrame:
        region = self.region.at_level(self._level(level))
        return pd.DataFrame(region.intervals(), pd.Index(self.terms, name="term"), ["lower", "upper"])

    def contrast(self, contrast: Contrast, level: float | None = None) -> pd.DataFrame:
        """As `to_frame`, for linear combinations of the terms, such as ``{"arm[T.b]": 1, "arm[T.c]": -1}``."""
        region = self.region.at_level(self._level(level)).contrast(self._expanded(contrast))
        return frames.with_ratios(frames.of_region(region), self.family.ratio)

    def wald_test(self, contrast: Contrast, value: ArrayLike = 0) -> WaldTest:
        """Test that terms, or combinations of them, equal ``value``. A factor's name stands for all its terms."""
        return self.region.wald_test(self._expanded(contrast), value)

    def lr_test(self, other: "FitResult") -> likelihood_ratio.LikelihoodRatioTest:
        """The likelihood-ratio test between this fit and another of the same rows. One must be nested in the other."""
        require(isinstance(other, FitResult), f"lr_test needs another fit, not {type(other).__name__}")
        return likelihood_ratio.compare(self, other)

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
    def verdict(self) -> str:
        return summary.verdict(self)

    def sections(self) -> list[Table | str]:
        return summary.sections(self)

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
