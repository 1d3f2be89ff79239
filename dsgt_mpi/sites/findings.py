"""What a fit found: the fields of its result, which are the keys of its JSON file."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dsgt_mpi.core.errors import require
from dsgt_mpi.regions.small_sample import FitRegion, Freedom
from dsgt_mpi.report.result import Result
from dsgt_mpi.sites import frames
from dsgt_mpi.sites.description import Description
from dsgt_mpi.sites.formulas.model import Coding
from dsgt_mpi.sites.meta_analysis import BySite, Effect
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.models.objective import Goodness, HazardTest, Objective
from dsgt_mpi.sites.prepare import Site


@dataclass(kw_only=True, repr=False, eq=False)
class Findings(Result, Goodness):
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

    def to_frame(self) -> pd.DataFrame:
        """One row for each term. All families but the Gaussian add the odds, rate or hazard ratio."""
        return frames.with_ratios(frames.of_region(self.region), self.family.ratio)

    def margins_frame(self) -> pd.DataFrame:
        """The average marginal effects, on the scale of the outcome."""
        require(self.margins, "this fit has no marginal effects; pass margins")
        return frames.of_effects(self.margins, self.settings["level"])

    @property
    def shows_dispersion(self) -> bool:
        """Whether the family fixes the dispersion at 1 and the rows could show otherwise, as single trials cannot."""
        if self.settings["family"] == "binomial":
            return self.residual_freedom + len(self.terms) < self.observations
        return self.settings["family"] == "poisson"
