"""The distribution of a built-in problem's samples."""

from typing import NamedTuple

from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices

OUTLIER_SHARE, OUTLIER_SIZE = 0.1, 5.0
"""How often the noise of a Huber problem is larger, and by what factor."""


class Agent(NamedTuple):
    """One row of a `Population`."""

    location: Array
    scale: Array
    coefficients: Array
    noise: float


class Population(NamedTuple):
    """Features are w = location + scale · z, and a response depends on η = wᵀ coefficients and on an error.

    The arrays have a row for each agent, or for each kind of agent.
    """

    uniform: bool
    """Whether z is uniform on [0, 1], and not standard normal."""
    memory: float
    """Each z and each error is a function of a normal AR(1) series with this coefficient."""
    location: Array2
    scale: Array2
    coefficients: Array2
    noise: Array1
    """The errors' standard deviation, where they are added to η."""

    def agent(self, row: int) -> Agent:
        return Agent(self.location[row], self.scale[row], self.coefficients[row], self.noise[row])

    def take(self, rows: Indices) -> "Population":
        arrays = self.location[rows], self.scale[rows], self.coefficients[rows], self.noise[rows]
        return Population(self.uniform, self.memory, *arrays)
