"""Resuming a checkpoint of format 1, which release 0.1.0 wrote. Its algorithm was always tracking, on perfect links.

Built-in problems and samplers go on with today's random streams, which repeat none of the samples of 0.1.0.
"""

from typing import Any

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.stateful import State, part
from dsgt_mpi.engine.auto import AutoCohort
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.outline import MIX
from dsgt_mpi.engine.paper import PaperCohort


def settings(saved: dict[str, Any]) -> dict[str, Any]:
    """As format 2 has them. The sizes chose the random streams, which no longer depend on them."""
    return {name: value for name, value in saved.items() if name != "sizes"} | {"algorithm": "tracking"}


def restore(cohort: Cohort, network: Network, saved: State) -> None:
    """``cohort.iterations`` is already set."""
    cohort.path_sum[...] = saved["path_sum"]
    cohort.spent[...] = saved["consensus.shared"]
    for method, arrays in cohort.estimates.items():
        for name, array in arrays.items():
            array[...] = saved[f"{method}.{name}"]
    if "feed.streams" in saved and saved["feed.streams"].dtype.kind == "U":  # a user's stream
        cohort.feed.restore(part("feed", saved))

    # It stored y_k, after the gradient g_k. With y = 0 and this g_old, the next round makes the same y_k.
    recursion, gradient = cohort.recursion, saved["tracker.gradient"]
    g_old = gradient - saved["tracker.y"]
    if isinstance(cohort, AutoCohort):
        recursion.preconditioner.matrix[0] = saved["tracker.preconditioner.shared"]  # which was symmetric
        g_old = np.einsum("ijl,ajl->ail", recursion.preconditioner.matrix[0], g_old)
        cohort.earlier_path_sum[...] = saved["earlier_path_sum"]
        cohort.first_round = cohort.plan.sizes.warm_up
        cohort.step_shares[...] = saved["step_share.shared"]  # only the latest epoch's was stored
        cohort.sums.restore_format_1(saved, cohort.iterations * cohort.plan.batch_size)
    if isinstance(cohort, PaperCohort):
        # The sum of gradients was not stored. Left at 0, it takes the path so far to have been at the solution.
        cohort.scatter[...], cohort.hessian[...] = saved["scatter"], saved["hessian"]
        cohort.yardstick.hessian[...], cohort.yardstick.squares[...] = saved["pilot_hessian"], saved["pilot_squares"]
    recursion.variables = {"x": saved["tracker.x"].copy(), "y": np.zeros_like(g_old), "g_old": g_old}
    recursion.gradient[...] = gradient

    rounds = max(cohort.iterations - cohort.plan.sizes.warm_up, 0)
    recursion.talking_rounds[...] = rounds
    recursion.delivery.count_perfect(network, MIX, 2 * rounds)
