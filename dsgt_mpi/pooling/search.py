"""Newton's method on the kept samples. For a user's problem it also solves equations, and stays in its basin."""

import numpy as np

from dsgt_mpi.core import newton
from dsgt_mpi.core.arrays import Array, Mask, by_lane
from dsgt_mpi.core.linalg import apply, asymmetric, invert, invert_jacobian, quadratic, sandwich, symmetric_part
from dsgt_mpi.core.newton import Totals
from dsgt_mpi.pooling import jumps
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.pooling.sums import Form, Sums
from dsgt_mpi.problems.functions import FunctionFeed

MAX_PASSES = 100
"""A fit that needs more is left until there are more samples."""
EVEN, SLACK = 3, 1.1
"""A step is taken unseen if the curvatures at its ends agree within the first factor, and the average curvature lies
between them within the second, over the whole step and its first parts. Newton's steps down an exponential pass."""
FIRST_PARTS = np.array([[0.15], [0.38]])
"""The ends alone look even when a step lands at the bottom of a like basin. One part can be fooled by its period."""
SHARES = 1.4 ** -np.arange(8.0)[::-1]
"""Where a step is scanned. An uphill stretch is seen if it ends 1.4 times as far away as it begins."""
MAX_SCANS = 6
"""Each further scan covers the first share of the one before, so a step may be a million times too long."""
CONCAVE = 0.01
"""A slope that falls by less than this share of the first slope may only show rounding."""
SURE_SLOPE = 4
"""Standard errors by which the loss must fall from the start towards the solution, for the way to be certain."""


class Search:
    """The arrays here have the lane as their first axis.

    Equations G(x) = 0 have no loss, so there the search minimises GᵀS⁻¹G / 2 by Gauss and Newton's method.
    Both cases give the solver ``weight`` · G as the gradient: the weight is HᵀS⁻¹, or for a loss the identity.
    """

    def __init__(self, kept: Kept, start: Array, form: Form) -> None:
        self.kept, self.start, self.form = kept, start, form
        self.smooth = form._replace(jumps=np.zeros_like(form.jumps))
        self.sums = Sums.empty(kept, np.full_like(start, np.nan), self.smooth)
        self.found_jumps, self.seen_asymmetry, self.seen_concavity = np.zeros((3, len(start)), bool)
        self.at_start: Totals | None = None
        self.weight = np.empty(0)
        """At the solver's point. ``latest`` and ``latest_weight`` are at the point that it tried last."""

    def solve(self, tolerance: float | Array) -> tuple[Array, Mask]:
        """The solution, or else the start, and whether it was found. ``sums`` are then those at that point."""
        if isinstance(self.kept.feed, FunctionFeed):
            found = newton.solve(self._as_loss, self.start, tolerance, MAX_PASSES, self._review)
        else:  # the built-in losses are convex
            found = newton.solve(self.totals, self.start, tolerance, MAX_PASSES)
        point = np.where(found.converged[:, None], found.point, self.start)
        self._move(point)
        return point, found.converged

    def by_chance(self, point: Array) -> Mask:
        """Whether the start is so near a hilltop that more samples may lead away from ``point``."""
        if self.at_start is None:
            return np.zeros(len(point), bool)
        (gradient, hessian, scatter), way = self.at_start, point - self.start
        unsure = np.vecdot(gradient, way) ** 2 < SURE_SLOPE**2 * quadratic(scatter, way)
        return unsure & (quadratic(hessian, way) < 0)

    def _move(self, point: Array) -> Mask:
        moved = (point != self.sums.anchor.T).any(axis=1)
        if moved.any():
            self.sums.replace(moved, Sums.of(self.kept.among(moved), point[moved], self.smooth.among(moved)))
        return moved

    def totals(self, point: Array) -> Totals:
        moved, sums = self._move(point), self.sums
        scatter = sums.scatter + self.kept.samples * sums.centre[:, :, None] * sums.centre[:, None]
        return Totals(*self.kept.consensus(*map(by_lane, (sums.gradient, sums.hessian, scatter)), needed=moved))

    def _as_loss(self, point: Array) -> Totals:
        gradient, hessian, scatter = self.latest = self.totals(point)
        equations = (self.form.equations | asymmetric(hessian)) & ~self.form.jumps
        self.seen_asymmetry |= equations
        self.latest_weight = np.tile(np.eye(point.shape[1]), (len(point), 1, 1))
        if equations.any():
            equations &= invert_jacobian(hessian, scatter, equations)[1]
            self.latest_weight[equations] = (hessian.mT @ invert(scatter)[0])[equations]
        weight = self.latest_weight
        totals = Totals(apply(weight, gradient), symmetric_part(weight @ hessian), sandwich(weight, scatter))
        if self.at_start is None:
            self.at_start, self.weight = Totals(*map(np.copy, totals)), weight
        return totals

    def _review(self, point: Array, step: Array, totals: Totals, accept: Mask) -> Array:
        """See `newton.Review`. A step must not cross a hill, and a search that meets a jump is given up."""
        share, moving = np.ones(len(point)), step.any(axis=1)

        # The slope at x along the step is tangent · G(x).
        tangent, descent = apply(self.weight.mT, step), -np.vecdot(totals.gradient, step)
        at_start = quadratic(totals.hessian, step)
        at_end = np.vecdot(tangent, apply(self.latest.hessian, step))
        on_average = np.vecdot(tangent, self.latest.gradient) + descent
        least, most = np.minimum(at_start, at_end), np.maximum(at_start, at_end)
        even = (least > 0) & (most <= EVEN * least) & _between(least, on_average, most)
        lanes = moving & accept & even
        if lanes.any():
            slopes = _slopes(self.kept.among(lanes), point[lanes], step[lanes], tangent[lanes], FIRST_PARTS)
            at_first = (slopes + descent[lanes]) / FIRST_PARTS
            even[lanes] = _between(least[lanes], at_first, most[lanes]).all(axis=0)
        doubtful, concave = moving & accept & ~even, np.minimum(least, on_average) < -CONCAVE * descent
        if doubtful.any():
            line = (part[doubtful] for part in (point, step, tangent, descent))
            share[doubtful], concave[doubtful] = _scan(self.kept.among(doubtful), *line)
        self.seen_concavity |= moving & concave

        # A jump at the minimum along the step is what stalls the search.
        overshot = moving & (~accept | (share < 1)) & ~self.form.jumps
        if overshot.any():
            ends = point[overshot], (point + step)[overshot]
            self.found_jumps[overshot] = jumps.between(self.kept.among(overshot), *ends, totals.scatter[overshot])
        share[self.found_jumps] = 0

        self._as_loss(point + share[:, None] * step)
        self.weight = np.where(accept[:, None, None], self.latest_weight, self.weight)
        return share


def _between(least: Array, curvature: Array, most: Array) -> Mask:
    return (least <= SLACK * curvature) & (curvature <= SLACK * most)


def _slopes(kept: Kept, point: Array, step: Array, tangent: Array, shares: Array) -> Array:
    """The loss's slope along the step at each of its ``shares``, as (share, lane)."""
    return np.vecdot(kept.totals(list(point + shares[..., None] * step)), tangent)


def _scan(kept: Kept, point: Array, step: Array, tangent: Array, descent: Array) -> tuple[Array, Mask]:
    """The share of each step that comes before the loss first turns uphill, and whether it was concave anywhere.

    The slope at the start is −descent.
    """
    share, scanned = np.ones((2, len(point)))
    active, concave = np.ones(len(point), bool), np.zeros(len(point), bool)
    for _ in range(MAX_SCANS):
        shares = np.outer(SHARES, scanned[active])
        slopes = _slopes(kept.among(active), point[active], step[active], tangent[active], shares) / descent[active]
        share[active] = np.minimum(share[active], _first_turn(shares, slopes))
        falls = (np.diff(slopes, axis=0) < -CONCAVE).any(axis=0)
        concave[active] |= falls
        # A whole hill may lie before the first share if the slope has changed by half there, or if it waves.
        scanned[active] = shares[0]
        active[active] = falls | ~(np.abs(slopes[0] + 1) < 0.5)
        if not active.any():
            break
    return np.where(active, np.minimum(share, scanned), share), concave


def _first_turn(shares: Array, slopes: Array) -> Array:
    """Where the slopes (share, lane) first pass 0, by interpolation, or 1 if they never do. They start from −1."""
    lanes, uphill = np.arange(shares.shape[1]), ~(slopes <= 0)
    shares, slopes = np.insert(shares, 0, 0, axis=0), np.insert(slopes, 0, -1, axis=0)
    before = uphill.argmax(axis=0)
    low, high = shares[before, lanes], shares[before + 1, lanes]
    falling, rising = -slopes[before, lanes], slopes[before + 1, lanes]
    crossing = low + (high - low) * np.nan_to_num(falling / (falling + rising))
    return np.where(uphill.any(axis=0), np.maximum(crossing, high / 10), 1)
