"""From a seed to the random streams of agents and replications. No stream belongs to a rank or a thread."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

Words = NDArray[np.uint64]


class Purpose(IntEnum):
    """Each has streams of its own."""

    BUILT_IN = 0
    SAMPLER = 1
    STREAM = 2
    SHARED = 3


@lru_cache(maxsize=16)
def _keys(seed: int, purpose: Purpose) -> Any:
    return np.random.SeedSequence(seed, spawn_key=(purpose,)).generate_state(3, np.uint64)


def _mix(word: Any) -> Words:
    """SplitMix64's output function: it is one to one, and every bit of the result depends on every bit given."""
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB
    return word ^ (word >> 31)


def seed_words(seed: int, purpose: Purpose, agents: Sequence[int], replications: Sequence[int], page: int = 0) -> Words:
    """Three random words for each stream, as (agent, replication, 3).

    Every step can be undone, so no two triples (agent, replication, page) get the same words.
    """
    keys = _keys(seed, purpose)
    a = _mix(np.array(agents, np.uint64)[:, None] + keys[0])
    b = _mix(np.array(replications, np.uint64) + keys[1] + a)
    c = _mix(b + keys[2] + np.uint64(page))
    a = _mix(a + c)
    return np.stack([a, _mix(b + a), c], axis=-1)


class _Seed(ISpawnableSeedSequence):
    """Hands ready words to a NumPy generator, at a small part of the cost of a `SeedSequence`."""

    def __init__(self, words: Words) -> None:
        self.words = words

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == len(self.words) and dtype is np.uint64:
            return self.words
        return self._sequence.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._sequence.spawn(n_children)

    @cached_property
    def _sequence(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.words.tolist())


def generator(words: Words) -> np.random.Generator:
    """NumPy's generator for one stream's three words."""
    seed: Any = _Seed(words)
    return np.random.Generator(np.random.SFC64(seed))
