"""The columns of one product of factors: their names, and their values from each factor's codes or numbers."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from dsgt_mpi.core.arrays import Array, Array1, Indices
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.formulas.expressions import Expression
from dsgt_mpi.sites.formulas.model import Coding
from dsgt_mpi.sites.models.design import NO_COLUMN
from dsgt_mpi.sites.reading.labels import as_values, label

MAX_DENSE_LEVELS = 12
"""Up to here, columns of zeros and ones are as fast as codes."""


@dataclass
class Part:
    """A factor as one product of factors uses it: with all its columns, or without the first."""

    factor: str
    names: list[str]
    first: int = 0
    """Of a numeric factor's columns."""
    positions: Indices | None = None
    """Of shape (levels,), for columns that indicate a level each: every level's column, or `NO_COLUMN`."""
    contrasts: Array | None = None
    """Of shape (levels, columns), for any other coding of levels."""

    def column(self, values: Any, column: int, rows: slice) -> Array1:
        """``values`` are the factor's codes, or its numeric columns."""
        if self.positions is not None:
            return (self.positions == column).take(values[rows])
        if self.contrasts is not None:
            return self.contrasts[:, column].take(values[rows])
        return values[self.first + column][rows]


class Product:
    """Every product of one column from each part. The first part's column changes fastest."""

    def __init__(self, parts: list[Part], multiplier: float, start: int) -> None:
        self.parts, self.multiplier = parts, multiplier
        shape = [len(part.names) for part in parts]
        self.columns = start + np.arange(math.prod(shape)).reshape(shape, order="F")
        """The positions among the terms, with an axis for each part."""
        indicators = [axis for axis, part in enumerate(parts) if part.positions is not None]
        self.coded = indicators if math.prod(shape[axis] for axis in indicators) > MAX_DENSE_LEVELS else []
        """The parts that become one code a row."""

    @property
    def names(self) -> list[str]:
        choices = itertools.product(*(part.names for part in reversed(self.parts)))
        return [":".join(reversed(choice)) or "Intercept" for choice in choices]

    def choices(self) -> list[dict[int, int]]:
        """Each way to pick one column from every part that is not coded."""
        axes = [axis for axis in reversed(range(len(self.parts))) if axis not in self.coded]
        picks = itertools.product(*(range(len(self.parts[axis].names)) for axis in axes))
        return [dict(zip(axes, pick, strict=True)) for pick in picks]

    def positions(self, choice: dict[int, int]) -> Any:
        return self.columns[tuple(choice.get(axis, slice(None)) for axis in range(len(self.parts)))]

    def codes(self, values: dict[str, Any]) -> Indices:
        """Each row's cell among the coded parts. The last code is for rows with a reference level."""
        cells: Any = None
        for part in (self.parts[axis] for axis in self.coded):
            assert part.positions is not None
            own = part.positions.take(values[part.factor])
            cells = own if cells is None else np.where((cells < 0) | (own < 0), -1, cells * len(part.names) + own)
        return np.where(cells < 0, math.prod(self.columns.shape[axis] for axis in self.coded), cells)

    @np.errstate(all="ignore")
    def fill(self, out: Array1, values: dict[str, Any], choice: dict[int, int], rows: slice) -> None:
        columns = [self.parts[axis].column(values[self.parts[axis].factor], at, rows) for axis, at in choice.items()]
        np.multiply(columns[0] if columns else 1.0, self.multiplier, out=out[rows])
        for column in columns[1:]:
            out[rows] *= column


def part_of(factor: Expression, reduced: bool, coding: Coding) -> Part:
    """A ``reduced`` factor loses a column, because other terms already span it."""
    if factor.text not in coding.levels:
        return Part(factor.text, [factor.text + field for field in coding.fields[factor.text][reduced:]], int(reduced))
    levels, contrasts = as_values(coding.levels[factor.text]), factor.contrasts or TreatmentContrasts
    try:
        if callable(contrasts):  # as in contr.sum
            contrasts = contrasts()
        elif not isinstance(contrasts, Contrasts):
            contrasts = CustomContrasts(contrasts)
        if isinstance(contrasts, TreatmentContrasts) and label(contrasts.base) in coding.levels[factor.text]:
            contrasts = type(contrasts)(base=levels[coding.levels[factor.text].index(label(contrasts.base))])
        fields = list(contrasts.get_coding_column_names(levels, reduced_rank=reduced))
        form = contrasts.get_factor_format(levels, reduced_rank=reduced)
        part = Part(factor.text, [form.format(name=factor.text, field=field) for field in fields])
        if isinstance(contrasts, TreatmentContrasts) or not (reduced or isinstance(contrasts, CustomContrasts)):
            columns = {field: at for at, field in enumerate(fields)}
            part.positions = np.array([columns.get(level, NO_COLUMN) for level in levels], np.intp)
        else:
            part.contrasts = np.asarray(contrasts.get_coding_matrix(levels, reduced_rank=reduced), float)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot code {factor.text}: {error}") from None
    return part
