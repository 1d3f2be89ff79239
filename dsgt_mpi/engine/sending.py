"""What an agent puts on imperfect links, compiled: its values, or those values quantised."""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.core.compiled import inline, lean_kernel
from dsgt_mpi.engine.imperfect import Links, key_of, scramble, uniform


@inline
def _rounded_up(scale: float) -> float:
    """To 7 binary digits. An exact scale would amplify rounding errors from round to round, and layouts would part."""
    unused = np.uint64(2**46 - 1)
    return np.uint64((np.float64(scale).view(np.uint64) + unused) & ~unused).view(np.float64)


@inline
def _quantise(links: Links, k: int, m: int, own: Array3, buffer: Array4, slot: int, scale: Array1) -> None:
    agents, dim, lanes = own.shape
    top, precision, public = 2.0**links.bits - 1, links.precision, links.public
    one_bit = links.bits == 1  # random rounding would add more error than it removes, so this is sign × mean size
    for a in range(agents):
        for lane in range(lanes):
            scale[lane] = 0.0
        for j in range(dim):
            for lane in range(lanes):
                change = own[a, j, lane] - (public[a, m, j, lane] if public.size else 0.0)
                buffer[a, slot, j, lane] = scaled = change * precision[j, lane]
                scale[lane] = scale[lane] + abs(scaled) / dim if one_bit else max(scale[lane], abs(scaled))
        for lane in range(lanes):
            scale[lane] = _rounded_up(scale[lane])
        for j in range(dim):
            key = key_of(links, a, k, 2 * (m * dim + j))
            for lane in range(lanes):
                rounding = 0.5 if one_bit else uniform(scramble(key ^ links.lane_keys[lane]))
                share = buffer[a, slot, j, lane] / max(scale[lane], 1e-300)
                level = min(max(np.floor((share + 1) / 2 * top + rounding), 0.0), top)
                buffer[a, slot, j, lane] = (level * (2 / top) - 1) * scale[lane] / precision[j, lane]
            if public.size:
                for lane in range(lanes):
                    public[a, m, j, lane] += buffer[a, slot, j, lane]
                    buffer[a, slot, j, lane] = public[a, m, j, lane]


@lean_kernel
def send(links: Links, k: int, m: int, own: Array3, buffer: Array4, slot: int, spare: Array2) -> None:
    """Put round k's message number m in the buffer, as the neighbours would decode it. ``spare`` is (row, lane)."""
    if links.bits:
        _quantise(links, k, m, own, buffer, slot, spare[0])
        return
    agents, dim, lanes = own.shape
    for a in range(agents):
        for j in range(dim):
            for lane in range(lanes):
                buffer[a, slot, j, lane] = own[a, j, lane]
