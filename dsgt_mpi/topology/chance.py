"""Random numbers that are functions of a key, such as (seed, edge, round, replication).

They need no state, so both ends of a link, and every layout of ranks, get the same ones.
"""

import zlib
from typing import Any

import numpy as np

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio. Its multiples spread consecutive numbers evenly."""


def scramble(word: Any) -> Any:
    """SplitMix64's output function (Steele, Lea and Flood). It runs on arrays of uint64, and inside kernels."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def key(seed: int, purpose: str, *numbers: Any) -> Any:
    """A random uint64 for each combination of the numbers, which broadcast together."""
    word = scramble(np.array([seed], np.uint64)) + np.uint64(zlib.crc32(purpose.encode()))
    for number in numbers:
        word = scramble(word + np.asarray(number).astype(np.uint64) * GOLDEN)
    return word


def uniform(words: Any) -> Any:
    """Keys as numbers in [0, 1)."""
    return (words >> np.uint64(11)) * 2.0**-53
