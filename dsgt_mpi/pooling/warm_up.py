"""The exact fit to the first samples, which starts the automatic recipe near the solution."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.linalg import apply, quadratic, root
from dsgt_mpi.pooling import jumps, widths
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.pooling.search import Search
from dsgt_mpi.pooling.sums import Form, Pooled, Sums
from dsgt_mpi.problems.functions import FunctionFeed

TOLERANCE = 0.3
"""In standard errors. Under separation the error never falls below 1."""
JUMP_TOLERANCE = 1.5
"""In standard errors for each coordinate. A gradient with jumps may never come much closer to 0."""
WIDE_PASSES, WIDTH_TOLERANCE = 24, 2.5
"""A fit with wide differences has so many passes to reach the solution, with widths right within this factor."""
STRAIGHT = 1e-4
"""A gradient that leaves a straight line by fewer squared standard errors has no jumps that matter."""
ENOUGH_ROWS = 4096
"""An earlier fit to half as many samples would have found any jumps that matter."""
SPREAD_WEIGHT = 0.3
"""Equations count this share of the noise that their Jacobian adds as nonlinearity. That keeps the warm-up going
while instruments are weak for the sample, and flags the weakest."""
SAME_BASIN = 0.02
"""Few samples may lack a hill that more would show. A minimum of a loss that is not convex is in doubt while its
second-order error passes this many squared standard errors for each dimension."""
WORST_ERROR = 1e12
"""Stands for an overflow."""


class Fit(NamedTuple):
    sums: Sums
    solved: Mask
    nonlinearity: Array
    """How far the gradient leaves a straight line, in standard errors, per squared standard error from the fit.

    It is scaled to one sample: with N samples it is √N times smaller.
    """
    by_chance: Mask
    """Whether more samples may lead from the start to another minimum. The next fit then starts afresh."""

    @classmethod
    def unsolved(cls, sums: Sums) -> "Fit":
        lanes = sums.anchor.shape[1]
        return cls(sums, np.zeros(lanes, bool), np.zeros(lanes), np.zeros(lanes, bool))

    def replace(self, lanes: Mask, other: "Fit") -> None:
        self.sums.replace(lanes, other.sums)
        self.solved[lanes], self.nonlinearity[lanes] = other.solved, other.nonlinearity
        self.by_chance[lanes] = other.by_chance


def fit(kept: Kept, start: Array, form: Form, near: Mask) -> Fit:
    """From ``start`` (lane, d). Where that is ``near`` an earlier fit's solution, a rough fit is enough."""
    smooth = ~form.jumps
    if smooth.all():
        result = _fit_smooth(kept, start, form, near)
    else:
        result = Fit.unsolved(Sums.empty(kept, start, form))
        if smooth.any():
            result.replace(smooth, _fit_smooth(kept.among(smooth), start[smooth], form.among(smooth), near[smooth]))

    form = result.sums.form
    lanes = form.jumps.copy()
    if lanes.any():
        result.replace(lanes, _fit_jumping(kept.among(lanes), start[lanes], form.among(lanes), (near & ~smooth)[lanes]))
    return result


def _fit_smooth(kept: Kept, start: Array, form: Form, near: Mask) -> Fit:
    """If a gradient turns out to jump, the form in the returned sums says so, and the rest means nothing."""
    search, dim = Search(kept, start, form), start.shape[1]
    point, converged = search.solve(TOLERANCE * np.where(near, np.sqrt(dim), 1))
    sums = search.sums
    # Equations can look like a loss at the start, as they often do at 0, and the search then heads the wrong way.
    again = ~converged & search.seen_asymmetry & ~search.found_jumps & ~form.equations
    if again.any():
        second = Search(kept.among(again), start[again], form.among(again)._replace(equations=again[again]))
        point[again], converged[again] = second.solve(TOLERANCE)
        sums.replace(again, second.sums)
        sums.form.equations[again] = False  # until H shows it at the solution, which could else be a loss's saddle
    pooled = sums.pool(kept.consensus, kept.samples)
    solved = converged & pooled.regular
    factor = np.where(solved[:, None, None], root(pooled.covariance), 0)
    error = _departure(kept, sums, pooled, factor)

    sums.form.equations[...] |= solved & pooled.equations
    sums.form.jumps[...] = search.found_jumps
    if isinstance(kept.feed, FunctionFeed):
        flat, bent = converged & ~solved & pooled.noisy, solved & (error > STRAIGHT)
        if kept.rows > ENOUGH_ROWS:
            bent &= ~near
        if flat.any():
            factor[flat] = widths.search(kept.among(flat), point[flat], pooled.precision[flat], pooled.half_width[flat])
        lanes = flat | bent
        if lanes.any():
            offset = factor.sum(axis=2)
            ends = (point - offset)[lanes], (point + offset)[lanes]
            sums.form.jumps[lanes] = jumps.between(kept.among(lanes), *ends, pooled.scatter[lanes])
    by_chance = search.by_chance(point) | (search.seen_concavity & (error > SAME_BASIN * dim))
    return Fit(sums, solved, np.sqrt(error * kept.rows) / dim, by_chance)


def _fit_jumping(kept: Kept, start: Array, form: Form, near: Mask) -> Fit:
    """Come close with S in place of H, and then take Newton's steps with H from wide differences."""
    point, dim, far = start.copy(), start.shape[1], ~near
    by_chance = np.zeros(len(point), bool)
    if far.any():
        search = Search(kept.among(far), start[far], form.among(far))
        point[far] = search.solve(JUMP_TOLERANCE * np.sqrt(dim))[0]
        by_chance[far] = search.by_chance(point[far])
        rough = search.sums.pool(kept.consensus.among(far), kept.samples)
        form.widths[far] = widths.search(kept.among(far), point[far], rough.precision, rough.half_width)

    sums, active = Sums.empty(kept, point, form), np.ones(len(point), bool)
    for _ in range(WIDE_PASSES):
        some = kept.among(active)
        trial = Sums.of(some, point[active], form.among(active))
        sums.replace(active, trial)
        pooled = trial.pool(some.consensus, kept.samples)
        form.widths[active], mismatch = pooled.adjust(form.widths[active])

        # The new widths stand for H⁻¹, and are safe where H is singular. H holds only as far as they reach.
        whitened = apply(root(pooled.precision).mT, some.consensus(trial.gradient)[0].T)
        distance = np.linalg.norm(whitened, axis=1)
        point[active] -= apply(form.widths[active], whitened) / np.maximum(distance, pooled.half_width)[:, None]
        active[active] = ~((distance <= JUMP_TOLERANCE * np.sqrt(dim)) & (mismatch <= WIDTH_TOLERANCE))
        if not active.any():
            break

    # Over one standard error the jumps would hide the curve, so it is measured over the widths, and scaled back.
    pooled = sums.pool(kept.consensus, kept.samples)
    solved = ~active & pooled.regular
    factor = np.where(solved[:, None, None], form.widths, 0) / np.sqrt(dim)
    error = _departure(kept, sums, pooled, factor) * (dim / pooled.half_width**2) ** 2
    return Fit(sums, solved, np.sqrt(error * kept.rows) / dim, by_chance)


def _departure(kept: Kept, sums: Sums, pooled: Pooled, factor: Array) -> Array:
    """How far the gradient sum leaves its tangent, in squared standard errors, at sums of the columns of ``factor``."""
    dim = factor.shape[1]
    offsets = np.array([apply(factor, signs) for signs in (np.ones(dim), np.resize([-1.0, 1.0], dim))])
    tangent = apply(pooled.hessian, pooled.anchor + offsets - pooled.point)
    errors = quadratic(pooled.precision, kept.totals(list(pooled.anchor + offsets)) - tangent).mean(axis=0)

    # A noisy Jacobian makes the solution's distribution skew even if the equations are linear.
    lanes = pooled.equations & ~sums.form.jumps
    if lanes.any():
        some, anchor = kept.among(lanes), pooled.anchor[lanes]
        errors[lanes] += SPREAD_WEIGHT * _spread(some, anchor, offsets[:, lanes], pooled.precision[lanes])
    return np.clip(np.nan_to_num(errors, nan=WORST_ERROR), 0, WORST_ERROR)


def _spread(kept: Kept, point: Array, offsets: Array, precision: Array) -> Array:
    """The sum over samples of each gradient's squared change, in standard errors, averaged over the offsets."""
    squares = np.zeros((len(kept.consensus.network.hosted), len(point)))
    with kept.guard():
        for samples in kept.chunks:
            gradients = kept.gradients(samples, point)
            for offset in offsets:
                change = (kept.gradients(samples, point + offset) - gradients).transpose(1, 3, 0, 2)
                squares += (change @ precision * change).sum(axis=(2, 3))
    return kept.consensus(squares)[0] / len(offsets)
