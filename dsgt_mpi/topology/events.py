"""A random event for each message in each replication, compiled."""

import numpy as np

from dsgt_mpi.core.arrays import Mask2, Words1
from dsgt_mpi.core.compiled import inline, kernel
from dsgt_mpi.topology import chance

scramble = inline(chance.scramble)


@kernel
def draw(message_keys: Words1, lane_keys: Words1, thresholds: Words1, happened: Mask2) -> None:
    """happened[message, lane] is true with the chance thresholds[message] / 2⁵³."""
    for m in range(len(message_keys)):
        own, threshold = scramble(message_keys[m]), thresholds[m]
        for lane in range(len(lane_keys)):
            happened[m, lane] = scramble(own ^ lane_keys[lane]) >> np.uint64(11) < threshold
