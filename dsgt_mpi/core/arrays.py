"""Array types. Kernels take their signatures from the element type and the count of axes in each annotation.

A lane is one replication. The loop keeps lanes on the last axis, where they fill the processor's vectors;
linear algebra wants them before the matrix axes.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Array1 = Annotated[Array, np.float64, 1]
Array2 = Annotated[Array, np.float64, 2]
Array3 = Annotated[Array, np.float64, 3]
Array4 = Annotated[Array, np.float64, 4]
Array5 = Annotated[Array, np.float64, 5]
Mask2 = Annotated[Mask, np.bool_, 2]
Indices = Annotated[NDArray[np.int64], np.int64, 1]
Indices2 = Annotated[NDArray[np.int64], np.int64, 2]
Indices3 = Annotated[NDArray[np.int64], np.int64, 3]
Words1 = Annotated[NDArray[np.uint64], np.uint64, 1]
Words3 = Annotated[NDArray[np.uint64], np.uint64, 3]


def aligned(*shape: int, boundary: int = 64) -> Array:
    """An empty array that starts on a cache line. Vector loads that straddle two lines take twice as long."""
    spare = np.empty(math.prod(shape) + boundary // 4)
    return np.ndarray(shape, buffer=spare, offset=-spare.__array_interface__["data"][0] % boundary)


def zeros(*shape: int) -> Array:
    """As `aligned`, and filled with 0."""
    array = aligned(*shape)
    array.fill(0)
    return array


def by_lane(array: Array) -> Array:
    """(agent, …, lane) as (agent, lane, …)."""
    return np.moveaxis(array, -1, 1)


def lanes_last(array: Array) -> Array:
    """(lane, …) as (…, lane)."""
    return np.moveaxis(array, 0, -1)
