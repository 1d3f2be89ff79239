"""The long-run covariance of dependent gradients: the mean product of the cells' projections on a band of cosines.

A wide band gives many degrees of freedom, and a narrow one little bias. Here each lane chooses its own. Agents that
are independent of each other pool their projections. Otherwise the cells are first summed over the agents.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, Indices, Mask
from dsgt_mpi.core.linalg import invert, root
from dsgt_mpi.pooling import dependence, spectrum

BANDS = [2, 4, 6, 8, 12, 16, 20, 26, 34, 44, 60, 80]
"""The sizes to choose from, besides all cosines. The smallest only serves as a check on the others."""
USUAL_SHARE, MOST_SHARE = 0.2, 0.3
"""Of the gradients' variance in any direction, a band should hold at most the first share, and must not pass the
second. For an AR(1) stream, the long-run variance is then too small by 3% and 8%."""
AMPLE, AMPLE_PER_DIM = 100, 20
"""More degrees of freedom than these would shrink the region by under 2%, and a narrower band is safer."""
LEAST, LEAST_PER_DIM = 4, 2
"""With fewer, the region would be over 1.4 times as wide as the ideal one."""
SLOPE_LEVEL, STEEP_LEVEL = 0.01, 0.001
"""A band is narrowed if its lower part is larger at the first level, and is flagged at the second if it cannot be."""
FALLING_LEVEL = 0.001
"""A band is also narrowed if its lower part is smaller, as under a seasonal cycle. That only makes regions tighter."""
EXTRAPOLATION = 2
"""A spectrum that rises by the factor r from a band four times as wide goes on rising below the band. For B cosines,
r to the power EXTRAPOLATION / (B + 1) makes up for that, on AR(1) streams with and without white noise added."""
SHARED_LEVEL = 0.005
"""For each band, in the test of dependence between agents. A false alarm only costs degrees of freedom."""


class LongRun(NamedTuple):
    """The first axis is the lane."""

    scatter: Array
    """The covariance of the sum of all gradients."""
    freedom: Array
    without_trend: Array
    """The same without the first cosine, which a drift would inflate."""
    too_long: Mask
    """Whether no band was both narrow enough for the memory and wide enough for a region."""


def estimate(series: spectrum.Series, count: int) -> LongRun:
    """From ``count`` samples for each agent."""
    consensus, cells, summed, precision, _ = series
    bands = np.array([size for size in BANDS if size < len(cells) - 2] + [len(cells) - 2])
    sizes, lanes, dim = bands[:, None], np.arange(len(precision)), precision.shape[1]
    own, of_sum = spectrum.project(cells, len(cells)), spectrum.project(summed, len(cells))
    pooled_bands, summed_bands = _band_means(own, bands, consensus), _band_means(of_sum, bands, None)

    # The agents' shares are those at low frequencies, since one with a long memory can outweigh the rest.
    low = min(BANDS.index(16), len(bands) - 1)
    low_means = spectrum.products(own[1 : bands[low] + 1]) / bands[low]
    agents = spectrum.effective_agents(consensus, low_means, invert(pooled_bands[low])[0], bands[low])

    shared = _shared(pooled_bands, summed_bands, sizes, agents)
    means = np.where(shared[:, None, None], summed_bands, pooled_bands)
    first = np.where(shared[:, None, None], spectrum.products(of_sum[:1])[0], consensus(spectrum.products(own[:1]))[0])
    freedom = sizes * np.where(shared, 1, agents)

    # The longest memory in any direction is the largest ratio to S, less what chance adds to the largest of d.
    ratios = spectrum.ratios(pooled_bands, root(precision))
    memory = np.maximum(ratios.mean(axis=-1), ratios[..., -1] / (1 + np.sqrt((dim - 1) / (sizes * agents))) ** 2)
    inverses = invert(means)[0]
    choice, too_long = _choose(bands, freedom, (sizes + 1) * memory / count, _slopes(means, inverses, freedom), dim)

    size, chosen = bands[choice], means[choice, lanes]
    scatter = (size[:, None, None] * chosen + first) / (size[:, None, None] + 1)
    wider = np.minimum(np.searchsorted(bands, 4 * size), len(bands) - 1)
    rise = np.einsum("lij,lji->l", inverses[wider, lanes], chosen) / dim
    scatter *= (np.maximum(rise, 1) ** (EXTRAPOLATION / (size + 1)))[:, None, None]
    return LongRun(scatter, freedom[choice, lanes] * (size + 1) / size, chosen, too_long)


def _band_means(projections: Array, bands: Indices, consensus: Consensus | None) -> Array:
    """The mean product in each band, as (band, lane, d, d), added over the agents if there is a ``consensus``."""
    parts = (spectrum.products(part) for part in np.split(projections[1:], bands[:-1]))
    totals = [consensus(part)[0] if consensus else part[0] for part in parts]
    return np.cumsum(totals, axis=0) / bands[:, None, None, None]


def _shared(pooled: Array, summed: Array, sizes: Indices, agents: Array) -> Mask:
    """Whether the sum over agents varies more, or less, than the agents' own projections would make it."""
    ratios = spectrum.ratios(summed, root(invert(pooled)[0]))
    freedom = sizes / np.maximum(1 - 1 / agents, 0.5)  # an agent's product with itself is on both sides
    return dependence.larger(ratios, freedom, SHARED_LEVEL).any(axis=0) | dependence.smaller(ratios[-1], freedom[-1])


def _slopes(means: Array, inverses: Array, freedom: Array) -> tuple[Array, Array]:
    """For each (band, lane), the least p-values against a narrower band having a larger mean product, and a smaller.

    If the spectrum is flat, the narrower band's share of the whitened products has about a beta distribution.
    """
    dim = means.shape[-1]
    rising, falling = np.ones((2, *freedom.shape))
    for band in range(1, len(means)):
        inner, outer = freedom[:band], freedom[band]
        share = np.einsum("lij,blji->bl", inverses[band], means[:band]) / dim * inner / outer
        below = special.betainc(dim * inner / 2, dim * (outer - inner) / 2, np.clip(share, 0, 1))
        rising[band], falling[band] = 1 - below.max(axis=0), below.min(axis=0)
    return rising, falling


def _choose(
    bands: Indices, freedom: Array, share: Array, slopes: tuple[Array, Array], dim: int
) -> tuple[Indices, Mask]:
    """Each lane's band, and whether even that is unfit. The arrays are (band, lane)."""
    sizes, lanes = bands[:, None], np.arange(freedom.shape[1])
    rising, falling = slopes

    # A slope shows only well after it has begun to matter, so a band that had to shrink is halved again.
    widest_flat = np.where((rising > SLOPE_LEVEL) & (falling > FALLING_LEVEL), sizes, 0).max(axis=0)
    flat = (widest_flat == bands[-1]) | (2 * sizes <= widest_flat)
    needed = np.roll(freedom, 1, axis=0) < AMPLE + AMPLE_PER_DIM * dim
    preferred = np.where(flat & needed & (share <= USUAL_SHARE), np.arange(len(bands))[:, None], 0).max(axis=0)

    enough = (freedom >= LEAST + LEAST_PER_DIM * dim) & (sizes > BANDS[0])
    narrowest = np.where(enough.any(axis=0), enough.argmax(axis=0), len(bands) - 1)
    choice = np.maximum(preferred, narrowest)
    fit = enough & (share <= MOST_SHARE) & (rising > STEEP_LEVEL)
    return choice, ~fit[choice, lanes]
