"""Satterthwaite's degrees of freedom for HC2 and CR2, after Bell and McCaffrey (2002).

If the model is right, a term's estimated variance has the mean V and a variance 2 W, and its degrees of freedom are
V² / W. W is a sum over pairs of units, which costs a matrix for each term. So it is bounded first, and is worked out
only where the bounds leave doubt. Otherwise the bound that gives the wider interval stands.
"""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Mask
from dsgt_mpi.sites.models.units import Units

PLENTY = 1000
"""With this many degrees of freedom, t's 97.5% point is within 0.2% of the normal one."""
DOUBT = 1e-3
"""In 1 / freedom. It is 0.1% of an interval's width."""
MAX_WORK = 3e9
"""In multiplications, for all the exact terms together: about a second."""


@np.errstate(divide="ignore", invalid="ignore")
def freedom(units: Units, model: Array2, concentration: Array2, wanted: Mask, guarded: bool) -> Array1:
    """For each term. ``model`` and ``concentration`` are the user's terms' V and the first bound on V / freedom."""
    variance, bound = np.diag(model), np.diag(concentration)
    if (PLENTY * bound <= variance)[wanted].all():
        return variance / bound

    moments = units.moments()
    # The rows of a factor's other levels are bounded by their leverage, which is exact in a one-way layout.
    others = np.maximum(variance - moments.squares, 0) * np.maximum(bound - moments.concentration, 0)
    high = moments.high + others
    doubt = np.where(wanted, (high - moments.low) / variance**2, 0).round(9)
    exact = np.argsort(-doubt, kind="stable")[: min(np.count_nonzero(doubt > DOUBT), _most_exact(units, guarded))]
    if len(exact):
        own, matrices = units.pairs(exact)
        products = (matrix @ units.inverse for matrix in matrices)
        high[exact] = own + [np.sum(product * product.T) for product in products]
    return np.maximum(variance**2 / high, 1)


def _most_exact(units: Units, guarded: bool) -> int:
    objective = units.objective
    terms, dense = len(objective.terms), len(objective.columns.basis.columns)
    affordable = int(MAX_WORK / (objective.rows * (dense + 10) ** 2 + terms**3))
    if not guarded:
        return affordable
    # The matrices must hold fewer numbers than the design has cells, or they could be solved for it.
    return min(affordable, 2 * objective.rows // (terms + 1))
