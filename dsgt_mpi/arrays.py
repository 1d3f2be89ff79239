"""Array types. The number is the count of axes, which kernels take their signatures from."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Array1 = Annotated[Array, 1]
Array2 = Annotated[Array, 2]
Array3 = Annotated[Array, 3]
Array4 = Annotated[Array, 4]
Indices = Annotated[NDArray[np.int64], 1]
