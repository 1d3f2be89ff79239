"""Whether the samples are dependent, over time or between agents. Every run takes this test, so it is cheap."""

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.linalg import root
from dsgt_mpi.pooling import spectrum

LOW_BAND = 10
"""Cosines in the band that shows a slow component, which is too small to show in single cells."""
LEVEL = 0.003
"""The chance of a false alarm in each of four comparisons, so that about 1% of independent runs seem dependent."""
TOLERANCE = 1.05
"""A variance that is off by less than this factor costs under one point of coverage, in a few dimensions."""
ONE_DIRECTION_TOLERANCE, ONE_DIRECTION_MARGIN = 1.2, 2.3
"""The same for one direction alone. One variance passes the margin with a chance of 0.05%."""
SMALLER_TOLERANCE, SMALLER_LEVEL = 0.85, 0.0005
"""A smaller variance only makes the region too wide, so it needs more evidence."""


def larger(ratios: Array, freedom: Array, level: float) -> Mask:
    """Whether a covariance from ``freedom`` normal terms exceeds another, given `spectrum.ratios` (…, d)."""
    dim, mean = ratios.shape[-1], ratios.mean(axis=-1)
    overall = (mean > TOLERANCE) & (special.chdtrc(dim * freedom, dim * freedom * mean) < level)
    by_chance = (1 + (np.sqrt(dim) + ONE_DIRECTION_MARGIN) / np.sqrt(freedom)) ** 2  # the edge of Wishart's spectrum
    return overall | (ratios[..., -1] > np.maximum(by_chance, ONE_DIRECTION_TOLERANCE))


def smaller(ratios: Array, freedom: Array) -> Mask:
    dim, mean = ratios.shape[-1], ratios.mean(axis=-1)
    return (mean < SMALLER_TOLERANCE) & (special.chdtr(dim * freedom, dim * freedom * mean) < SMALLER_LEVEL)


def detect(series: spectrum.Series) -> Mask:
    """Compare S with the covariance of the agents' own cells, and of their sum, over all cosines and the low ones."""
    cosines = len(series.own) - 2
    bands = np.array([[cosines], [min(LOW_BAND, cosines)]])

    def band_products(cells: Array) -> list[Array]:
        low = spectrum.project(cells, LOW_BAND + 1)
        return [spectrum.products(cells) - spectrum.products(low[:1]), spectrum.products(low[1:])]

    # From here the axes are (own or summed, band, lane, …).
    products = np.array([series.consensus(*band_products(series.own)), np.concatenate(band_products(series.summed))])
    ratios = spectrum.ratios(products / bands[..., None, None], root(series.precision))
    freedom = np.array([bands * series.agents, bands * np.ones_like(series.agents)])
    return larger(ratios, freedom, LEVEL).any(axis=(0, 1)) | smaller(ratios[:, 0], freedom[:, 0]).any(axis=0)
