"""Up to 64 random streams, stepped side by side in the processor's vectors.

Each is NumPy's SFC64, and gives the numbers of NumPy's ``random`` and ``standard_normal``.
A *bank* holds their states in one flat array: word A of every slot, then B, C, the counter and the last output.
The distances between these are constants, so the compiler can see that they never overlap.
"""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from dsgt_mpi.core.arrays import Array, Array1, Words1
from dsgt_mpi.core.compiled import inline

SLOTS = 64
"""As many as a word has bits, so that one word can mark the slots that need a second try."""
STATE_WORDS = 4
A, B, C, COUNTER, LAST, BANK_SIZE = range(0, 6 * SLOTS, SLOTS)
ONE = np.uint64(1)


@inline
def _next_word(bank: Words1, slot: int) -> Any:
    a, b, c, counter = bank[A + slot], bank[B + slot], bank[C + slot], bank[COUNTER + slot]
    word = a + b + counter
    bank[A + slot] = b ^ (b >> 11)
    bank[B + slot] = c + (c << 3)
    bank[C + slot] = ((c << 24) | (c >> 40)) + word
    bank[COUNTER + slot] = counter + ONE
    return word


@inline
def _next_uniform(bank: Words1, slot: int) -> float:
    return np.int64(_next_word(bank, slot) >> 11) * 2.0**-53


@inline
def uniforms(bank: Words1, out: Array1, slots: int) -> None:
    """Each stream's next number on [0, 1)."""
    for slot in range(slots):
        out[slot] = _next_uniform(bank, slot)


# The ziggurat of Marsaglia and Tsang covers the normal density with 256 layers of equal area. A word chooses a layer,
# a sign and a position along the layer. In 98.5% of tries the position is in the layer's core, under the layer above.
LAYERS = 256
TAIL = 3.6541528853610088
"""Where the bottom layer ends and the tail begins."""
POSITION_BITS, CORE_BITS = 52, 12


def _ziggurat() -> tuple[Array, Array]:
    """Each layer's width for one unit of position, and the density at its edge. Layer 0 is the bottom, and 1 the top.

    A look-up is the slowest step in vectors. So the last bits of a width are replaced by the share of the layer
    that is core, rounded down, and one look-up gives both. That changes a number by under 1 part in 10¹².
    """
    area = TAIL * math.exp(-(TAIL**2) / 2) + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    edges = np.zeros(LAYERS)
    edges[-1] = TAIL
    for layer in range(LAYERS - 1, 1, -1):
        edges[layer - 1] = math.sqrt(-2 * math.log(area / edges[layer] + math.exp(-(edges[layer] ** 2) / 2)))
    densities = np.exp(-(edges**2) / 2)
    widths = np.append(area / densities[-1], edges[1:])
    cores = (np.roll(edges, 1) / widths * 2**CORE_BITS).astype(np.uint64)
    leading_bits = (widths / 2**POSITION_BITS).view(np.uint64) >> CORE_BITS << CORE_BITS
    return (leading_bits | cores).view(np.float64), densities


WIDTHS, DENSITIES = _ziggurat()


@inline
def _try_normal(word: Any) -> tuple[float, Any, bool]:
    """The number that a word proposes, its layer, and whether it is surely in the core."""
    bits = np.int64(word)
    layer, negative, position = bits & (LAYERS - 1), bits & LAYERS, (bits >> 9) & (2**POSITION_BITS - 1)
    width: Any = WIDTHS[layer]
    core = np.float64(width).view(np.int64) & (2**CORE_BITS - 1)
    x = position * width
    return -x if negative else x, layer, position >> (POSITION_BITS - CORE_BITS) < core


@inline
def _finish_normal(bank: Words1, slot: int) -> float:
    """The rare case: decide on the slot's last word exactly, and draw more words until a number is accepted."""
    word = bank[LAST + slot]
    while True:
        x, layer, in_core = _try_normal(word)
        if in_core:
            return x
        if layer == 0:
            if abs(x) < TAIL:
                return x
            while True:
                excess = -math.log1p(-_next_uniform(bank, slot)) / TAIL
                if -2 * math.log1p(-_next_uniform(bank, slot)) > excess * excess:
                    return -(TAIL + excess) if (word >> 17) & ONE else TAIL + excess
        density, top, bottom = math.exp(-x * x / 2), DENSITIES[layer - 1], DENSITIES[layer]
        if density > top or density > bottom + (top - bottom) * _next_uniform(bank, slot):
            return x
        word = _next_word(bank, slot)


def _lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.uint64), generate


lowest_bit: Any = intrinsic(_lowest_bit)


@inline
def normals(bank: Words1, out: Array1, slots: int) -> None:
    """Each stream's next standard normal number."""
    for slot in range(slots):
        bank[LAST + slot] = _next_word(bank, slot)
    unfinished = np.uint64(0)
    for slot in range(slots):
        out[slot], _, in_core = _try_normal(bank[LAST + slot])
        unfinished |= np.uint64(not in_core) << slot
    while unfinished:
        slot = lowest_bit(unfinished)
        out[slot] = _finish_normal(bank, slot)
        unfinished &= unfinished - ONE
