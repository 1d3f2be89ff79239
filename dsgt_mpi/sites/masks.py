"""Adding up the ranks' numbers so that each learns the total and nothing else (after Bonawitz and others, 2017).

Two ranks agree on a key. One adds the key's stream of random integers to its numbers and the other subtracts it, so
every message is uniformly random, and the masks cancel in the total. That is exact only for integers, so a number is
written in fixed point, as digits that are short enough for the network to add as doubles without rounding.
"""

import hashlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array, Array1

PARTNERS = 8
"""A rank shares keys with this many ranks on either side of it: with all others, in a job of up to 17."""
SPARE_BITS = 40
"""Above a window. A random integer is taken for a total inside the window once in 2⁴⁰ times."""


class Window(NamedTuple):
    """The multiples of 2^low that are smaller than 2^high. Windows are fixed, so they say nothing about any data."""

    low: int
    high: int


USUAL = Window(-116, 48)
EVERY_DOUBLE = Window(-1074, 1024)
SMALLEST_USUAL = 2.0 ** (USUAL.low + 53)
"""A smaller total has fewer digits in the usual window than a double has."""


class Masks:
    """``add`` sums an array of doubles over the ranks. It is given only masked digits."""

    def __init__(self, world: World, add: Callable[[Array], Array]) -> None:
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        self.add = add
        self.bits = 53 - (world.size - 1).bit_length()
        secret = X25519PrivateKey.generate()
        public = world.allgather(secret.public_key().public_bytes_raw())
        self.streams: list[tuple[np.ufunc, Any]] = []
        for other in {(world.rank + step) % world.size for step in range(-PARTNERS, PARTNERS + 1)} - {world.rank}:
            shared = secret.exchange(X25519PublicKey.from_public_bytes(public[other]))
            key = hashlib.sha256(shared + b"".join(sorted([public[other], public[world.rank]]))).digest()
            stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()  # each key is used for one stream
            self.streams.append((np.add if world.rank < other else np.subtract, stream))

    def total(self, values: Array1) -> Array1:
        """The sum over the ranks, to the last digit or two. What the usual window cannot hold is sent again."""
        total = self._total_within(USUAL, values)
        again = np.flatnonzero(~(np.abs(total) >= SMALLEST_USUAL) & (total != 0))
        if again.size:
            rest = values[again]
            signs = np.r_[~(rest < np.inf), ~(rest > -np.inf)]  # NaN counts as both infinities
            rising, falling = self._total_within(USUAL, signs.astype(float)).reshape(2, -1) > 0
            finite = self._total_within(EVERY_DOUBLE, np.where(np.isfinite(rest), rest, 0))
            total[again] = np.select([rising & falling, rising, falling], [np.nan, np.inf, -np.inf], finite)
        return total

    @np.errstate(over="ignore", under="ignore")
    def _total_within(self, window: Window, values: Array1) -> Array1:
        """NaN where the total, or any rank's part of it, is too large."""
        places = range(window.low, window.high + SPARE_BITS, self.bits)
        limit = np.ldexp(1.0, window.high)
        fits = np.abs(values) < limit
        digits = _digits(np.where(fits, values, 0), places)
        noise = os.urandom(8 * len(places) * int(np.count_nonzero(~fits)))
        digits[:, ~fits] = self._as_digits(noise, len(places))
        zeros = bytes(digits.nbytes)
        for add_or_subtract, stream in self.streams:
            add_or_subtract(digits, self._as_digits(stream.update(zeros), len(places)), out=digits)

        digits = self._carried(self.add(self._carried(digits).astype(float)).astype(np.int64))
        signs = 1 - 2 * (digits[-1] >> (self.bits - 1))  # two's complement
        magnitudes = self._carried(digits * signs)
        total = sum(np.ldexp(digit, place) for digit, place in zip(magnitudes, places, strict=True))
        return np.where(total <= limit, signs * total, np.nan)

    def _as_digits(self, random: bytes, places: int) -> Any:
        return np.frombuffer(random, "<i8").reshape(places, -1) & ((1 << self.bits) - 1)

    def _carried(self, digits: Any) -> Any:
        """The same integers, modulo the place above the last, with every digit from 0 to below 2^bits."""
        for lower, higher in zip(digits[:-1], digits[1:], strict=True):  # noqa: RUF007
            higher += lower >> self.bits
        digits &= (1 << self.bits) - 1
        return digits


def _digits(values: Array1, places: range) -> Any:
    """Signed digits of shape (places, values). The last is rounded away from zero, so that no value vanishes."""
    digits, rest = np.empty((len(places), len(values)), np.int64), values.copy()
    for position, place in reversed(list(enumerate(places))):
        digit = np.trunc(np.ldexp(rest, -place))
        rest -= np.ldexp(digit, place)
        digits[position] = digit
    digits[0] += np.sign(rest).astype(np.int64)
    return digits
