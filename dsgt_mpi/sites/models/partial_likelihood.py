"""One site's share of Cox's partial likelihood, and its derivatives."""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2
from dsgt_mpi.sites.models.risk_sets import RiskSets
from dsgt_mpi.sites.models.rows import Rows

ROUNDING = 1e-13
"""The Hessian is a difference of two matrices. This share of the first keeps it positive where they cancel."""
ONE_ROW = 1e-6
"""A set whose other rows have less of its risk than this says nothing about the coefficients."""


class PartialLikelihood:
    """At one point, with Efron's ties.

    With r a row's weight times exp η, S₀ and S₁ are the sums of r and r x over a set, and D₀ and D₁ those over its
    events. A turn with the share f gone has the total T = S₀ − f D₀, and the mean row (S₁ − f D₁) / T.
    """

    @np.errstate(all="ignore")
    def __init__(self, rows: Rows, sets: RiskSets, point: Array1) -> None:
        self.rows, self.sets, self.x = rows, sets, rows.design.dense
        predictor = rows.design.times(point) + rows.offset
        self.predictor = predictor - predictor.max(initial=0)
        self.risk = rows.weights * np.exp(self.predictor)

        self.sums, self.event_sums = np.empty((2, len(point), len(sets)))
        for term, column in enumerate(self.x.T):
            self.sums[term], self.event_sums[term] = sets.sums(self.risk * column)
        staying, leaving = sets.sums(self.risk)
        self.totals = staying[sets.turn_sets] - sets.gone * leaving[sets.turn_sets]

        # By set: the sums over its turns of weight · fᵏ / T, and of weight · fᵏ / T².
        hazard = sets.turn_weights / self.totals
        self.hazard = [sets.over_turns(hazard * sets.gone**k) for k in range(2)]
        self.steepness = [sets.over_turns(hazard / self.totals * sets.gone**k) for k in range(3)]

    def log_likelihood(self) -> float:
        observed = (self.rows.weights * self.rows.outcome) @ self.predictor
        return float(observed - self.sets.turn_weights @ np.log(self.totals))

    @np.errstate(all="ignore")
    def derivatives(self, emphasis: Array1 | None = None) -> tuple[Array1, Array2]:
        """The gradient and the Hessian of the loss, in which each set counts ``emphasis`` times."""
        sets, design = self.sets, self.rows.design
        if emphasis is None:
            emphasis = np.ones(len(sets))
        expected = self.risk * np.maximum(sets.while_at_risk(emphasis * self.hazard[0], emphasis * self.hazard[1]), 0)
        hessian = design.gram(expected)
        hessian += ROUNDING * np.diag(np.diag(hessian))
        hessian -= np.dot(self.sums * (emphasis * self.steepness[0]), self.sums.T)
        if sets.tied:
            cross = np.dot(self.sums * (emphasis * self.steepness[1]), self.event_sums.T)
            hessian += cross + cross.T - np.dot(self.event_sums * (emphasis * self.steepness[2]), self.event_sums.T)
        return design.column_sums(expected - self.rows.weights * sets.at_events(emphasis)), hessian

    @np.errstate(all="ignore")
    def baseline_leverage(self) -> Array1:
        """For each set, the share of its score's variance that the baseline hazard takes from the rows' residuals.

        It is 1/n for n rows of equal risk, and so a half for matched pairs. For shares p of the risk, it is
        Σ p² (x − x̄)² / Σ p (x − x̄)², which is taken here at its expected value for exchangeable x.
        """
        each = self.risk / self.rows.copies
        total, second, third = (self.sets.sums(self.risk * each**k)[0] for k in range(3))
        second, third = second / total**2, third / total**3
        leverage = (second - 2 * third + second**2) / (1 - second)
        return np.where(second < 1 - ONE_ROW, np.clip(leverage, 0, 0.5), 0)

    def residuals(self, emphasis: Array1) -> tuple[Array1, Array2, Array2]:
        """Each row's expected events, its mean distance from those at risk with it, and its gradient by unit weight."""
        sets = self.sets
        whole, gone = (emphasis * sums for sums in self.hazard)
        steepness = [emphasis * sums for sums in self.steepness]
        observed = sets.at_events(emphasis)
        exposure = np.maximum(sets.while_at_risk(whole, gone), 0)
        inverse = np.divide(1, exposure, out=np.zeros(len(exposure)), where=exposure > 1e-200)
        expected = np.exp(self.predictor) * exposure
        distances, gradients = np.empty(self.x.shape, order="F"), np.empty(self.x.shape, order="F")
        for term, (column, sums, own) in enumerate(zip(self.x.T, self.sums, self.event_sums, strict=True)):
            others = sets.while_at_risk(
                steepness[0] * sums - steepness[1] * own, steepness[1] * sums - steepness[2] * own
            )
            distance = np.subtract(column, others * inverse, out=distances[:, term])
            at_event = observed * column - sets.at_events((whole * sums - gone * own) / sets.event_weights)
            np.subtract(expected * distance, at_event, out=gradients[:, term])
        return self.rows.weights * expected, distances, gradients
