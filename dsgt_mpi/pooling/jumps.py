"""Whether a user's gradient jumps, as a quantile's or a hinge's does. Its derivative then says nothing about H."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.linalg import diagonal
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.problems.base import Samples

HALVINGS = 40
"""A change that happens within 2⁻⁴⁰ of a segment is a jump."""
LAST_HALVINGS, LOPSIDED = 10, 10
"""In each of the last halvings, one half must change this many times more than the other. A gradient that only
oscillates faster than the halving can follow does not do that."""
SMALLEST, LARGEST = 1e-2, 1e4
"""In units of a gradient's typical size. A smaller jump may be rounding, and a larger one is a pole."""


def between(kept: Kept, start: Array, end: Array, scatter: Array) -> Mask:
    """The lanes in which some sample's gradient jumps between two points (lane, d). ``scatter`` is the pooled S."""
    typical = np.sqrt(diagonal(scatter) / kept.rows).T
    with kept.guard():
        found = np.any([_bisect(kept, samples, start, end, typical) for samples in kept.chunks], axis=0)
    return kept.consensus(found.astype(float))[0] > 0


def _bisect(kept: Kept, samples: Samples, start: Array, end: Array, typical: Array) -> Mask:
    """For each (agent, lane). Every sample follows the half of its segment over which its gradient changes more.

    The second difference of a continuous gradient soon vanishes, and that ends the search. A jump's never does.
    """
    low, high = kept.gradients(samples, start), kept.gradients(samples, end)
    position, step = np.broadcast_to(start.T, low.shape).copy(), (end - start).T
    suspect = np.ones(low[:, :, 0].shape, bool)
    for halving in range(HALVINGS):
        step = step / 2
        middle = kept.feed.gradients(samples, position + step, None)
        first, second = middle - low, high - middle
        suspect &= (np.abs(second - first) > SMALLEST * np.maximum(typical, np.abs(middle))).any(axis=2)
        sizes = np.nansum(np.abs([first, second]) / typical, axis=3)
        if halving >= HALVINGS - LAST_HALVINGS:
            suspect &= sizes.max(axis=0) > LOPSIDED * sizes.min(axis=0)
        if not suspect.any():
            break
        later = (sizes[1] > sizes[0])[:, :, None]
        position += later * step
        low, high = np.where(later, middle, low), np.where(later, high, middle)
    return (suspect & (np.abs(high - low) <= LARGEST * typical).all(axis=2)).any(axis=0)
