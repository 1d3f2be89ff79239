"""What each replication of a study gave, as it is saved and as a table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.regions.flags import Flag
from dsgt_mpi.studies.rows import Row

if TYPE_CHECKING:
    import pandas as pd

MAX_NUMBERS = 4_000_000
"""That a result keeps of single replications. As JSON they take up to 70 MB."""
SCALARS = ("covered", "flag", "error", "radius", "effective_samples")
VECTORS = ("estimate", "std_error")


def most_replications(rows: int, dim: int) -> int:
    """How many fit in `MAX_NUMBERS`."""
    return MAX_NUMBERS // (rows * (len(SCALARS) + len(VECTORS) * dim))


@dataclass
class Outcomes:
    """Arrays of shape (row, replication), and for the `VECTORS` (row, replication, d)."""

    terms: list[str]
    covered: Array
    flag: Array
    """The place of its name in ``flag_names``."""
    flag_names: list[str]
    error: Array
    radius: Array
    effective_samples: Array
    estimate: Array
    std_error: Array

    @staticmethod
    def names_of_flags() -> list[str]:
        by_number = {int(flag): flag.name.lower() for flag in Flag if flag}
        return [by_number.get(number, "") for number in range(max(Flag) + 1)]

    def first(self, replications: int) -> "Outcomes":
        return replace(self, **{name: getattr(self, name)[:, :replications].copy() for name in SCALARS + VECTORS})

    def check(self, rows: int) -> None:
        if self.covered.size:
            shape = rows, self.covered.shape[1]
            shapes = dict.fromkeys(SCALARS, shape) | dict.fromkeys(VECTORS, (*shape, len(self.terms)))
            fits = all(getattr(self, name).shape == shapes[name] for name in shapes)
            require(
                fits and np.isin(self.flag, range(len(self.flag_names))).all(), "its outcomes do not match its rows"
            )

    def to_frame(self, rows: Sequence[Row]) -> "pd.DataFrame":
        import pandas as pd

        kept = self.covered.shape[1]
        columns: dict[str, Any] = {"replication": np.tile(np.arange(kept), len(rows))}
        for name in ("iterations", "method", "agent"):
            columns[name] = np.repeat([getattr(row, name) for row in rows], kept)
        columns["covered"] = self.covered.ravel().astype(bool)
        columns["flagged"] = self.flag.ravel() > 0
        columns["flag"] = np.array(self.flag_names)[self.flag.ravel().astype(int)]
        for name in ("error", "radius", "effective_samples"):
            columns[name] = getattr(self, name).ravel()
        for name in VECTORS:
            by_term = getattr(self, name).reshape(-1, len(self.terms)).T
            columns |= {f"{name}_{term}": values for term, values in zip(self.terms, by_term, strict=True)}
        return pd.DataFrame(columns).sort_values("replication", kind="stable", ignore_index=True)


def warn_if_cut(outcomes: Sequence[Outcomes], replications: int) -> None:
    kept = min(each.covered.shape[1] for each in outcomes)
    if kept < replications:
        warnings.warn(
            f"only the first {kept:,} of {replications:,} replications are listed, since a result keeps at most "
            f"{MAX_NUMBERS:,} numbers; ask for fewer horizons, methods or settings at a time",
            stacklevel=3,
        )
