"""Pooling the names of levels through masked sums, so that nobody learns which site has which."""

import hashlib
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.pool import Pool

TABLES = 8
SLOTS_PER_LABEL = 8
"""A label shares its slot in one table once in 8 times, and in all of them once in 8⁸."""
CHECK_BYTES = 8
MAX_LABEL_BYTES = 1 << 10


def head_counts(people: dict[str, float], pool: Pool) -> Array1:
    """For each of this rank's labels, the people at all ranks. The counts travel in hash tables, without the names."""
    size = SLOTS_PER_LABEL * int(pool.total(len(people))[0]) + 1
    slots = np.array([_hashes(label) % size for label in people], np.intp).reshape(-1, TABLES).T
    own = np.array([np.bincount(row, list(people.values()), size) for row in slots])
    return np.take_along_axis(pool.total(own)[0], slots, axis=1).min(axis=0)


def union(labels: set[str], pool: Pool) -> set[str]:
    """Each rank adds its labels' bytes into hashed slots. A slot with one label then holds a multiple of it."""
    longest = max((len(label.encode()) for label in labels), default=0) + CHECK_BYTES
    width = max(pool.world.allgather(max(32, 1 << longest.bit_length())))
    require(width <= MAX_LABEL_BYTES, f"a level's name is over {MAX_LABEL_BYTES - CHECK_BYTES - 1:,} bytes long")
    known: set[str] = set()
    attempt = 0
    while waiting := int(pool.total(len(labels - known))[0]):
        attempt += 1
        table = np.zeros((2 * waiting, 1 + width // 4))
        for label in labels - known:
            table[_hashes(f"{attempt} {label}")[0] % len(table)] += np.r_[
                1, np.frombuffer(_packed(label, width), "<u4")
            ]
        (table,) = pool.total(table)
        for owners, *words in table[table[:, 0] > 0]:
            packed = (np.array(words) // owners).astype("<u4").tobytes()
            label = packed[CHECK_BYTES:].rstrip(b"\0").decode(errors="replace")
            if _packed(label, width) == packed:
                known.add(label)
    return known


def _hashes(text: str) -> Any:
    return np.frombuffer(hashlib.blake2b(text.encode(), digest_size=8 * TABLES).digest(), "<u8")


def _packed(label: str, width: int) -> bytes:
    return (_hashes(label).tobytes()[:CHECK_BYTES] + label.encode()).ljust(width, b"\0")
