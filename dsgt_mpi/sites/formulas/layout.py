"""Which columns a formula gives under a coding, and their values at a site.

formulaic decides which factors lose a level, and names and codes the levels. The columns are built here, so that a
factor of many levels can stay one code a row.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from dsgt_mpi.comm.threads import Map
from dsgt_mpi.core.arrays import Array, Array1, Indices
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.model import MAX_TERMS, Coding, Model
from dsgt_mpi.sites.models.design import NO_COLUMN, Design, Factor
from dsgt_mpi.sites.reading.labels import as_values, label
from dsgt_mpi.sites.reading.table import Table

MAX_DENSE_LEVELS = 12
"""Up to here, columns of zeros and ones are as fast as codes."""
COPIED_ROWS = 1 << 19
"""By one thread at a time."""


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


class Layout:
    def __init__(self, model: Model, coding: Coding) -> None:
        self.model, self.coding = model, coding
        self.products: list[Product] = []
        self.terms: list[str] = []
        self.groups: dict[str, list[int]] = {}
        """The columns of each of the formula's terms."""
        self.level_codes = {text: {level: at for at, level in enumerate(own)} for text, own in coding.levels.items()}
        refuse_too_many(model, coding)
        for term, multiplier, products in zip(model.terms, model.multipliers, _reductions(model, coding), strict=True):
            start = len(self.terms)
            for reductions in products:
                parts = [_part(model.factors[text], reduced, coding) for text, reduced in reductions]
                _refuse_above_limit(len(self.terms) + math.prod(len(part.names) for part in parts), coding)
                self.products.append(Product(parts, multiplier, len(self.terms)))
                self.terms += self.products[-1].names
            self.groups[":".join(term) or "Intercept"] = list(range(start, len(self.terms)))
        dense = [np.ravel(product.columns, order="F") for product in self.products if not product.coded]
        self.dense_columns = np.concatenate([np.empty(0, int), *dense])

    @property
    def levels_by_column(self) -> dict[str, list[str]]:
        """Of the columns that are factors as they stand."""
        factors, levels = [self.model.outcome, *self.model.factors.values()], self.coding.levels
        return {factor.column: levels[factor.text] for factor in factors if factor.column and factor.text in levels}

    def codes(self, factor: Expression, table: Table) -> Indices:
        """Each row's position among the factor's agreed levels."""
        return level_codes(factor, table, self.coding, self.level_codes[factor.text])

    def design(self, table: Table, map: Map = map, spend: bool = False) -> Design:
        """With ``spend``, the table's columns are freed as they are used up."""
        values = {text: self._values(factor, table) for text, factor in self.model.factors.items()}
        if spend:
            table.columns.clear()
        last_use = {part.factor: product for product in self.products for part in product.parts}
        dense, factors = np.empty((table.rows, len(self.dense_columns)), order="F"), []
        unfilled = iter(dense.T)
        for product in self.products:
            codes = product.codes(values) if product.coded else None
            for choice in product.choices():
                if codes is None:
                    self._fill(next(unfilled), product, values, choice, table, map)
                    continue
                scale = None
                if choice or product.multiplier != 1:
                    scale = self._fill(np.empty(table.rows), product, values, choice, table, map)
                factors.append(Factor(codes, scale, np.append(product.positions(choice), NO_COLUMN)))
            values = {text: own for text, own in values.items() if last_use.get(text) is not product}
        return Design(dense, self.dense_columns, factors)

    def _fill(
        self, out: Array1, product: Product, values: dict[str, Any], choice: dict[int, int], table: Table, map: Map
    ) -> Array1:
        blocks = [slice(start, start + COPIED_ROWS) for start in range(0, table.rows, COPIED_ROWS)]
        if len(blocks) > 1:
            list(map(lambda rows: product.fill(out, values, choice, rows), blocks))
        else:
            product.fill(out, values, choice, slice(None))
        if len(choice) > 1 or any(not self.model.factors[part.factor].column for part in product.parts):
            term = self.terms[np.ravel(product.positions(choice))[0]]
            table.refuse_any(f"term {term}", ~np.isfinite(out), "the value is infinite or undefined")
        return out

    def _values(self, factor: Expression, table: Table) -> Any:
        if factor.text in self.coding.levels:
            return self.codes(factor, table)
        fields = self.coding.fields[factor.text]
        if not table.rows:
            return np.empty((len(fields), 0))
        columns = numeric_columns(factor, table, self.coding)
        require(list(columns) == fields, f"{table.name} does not give the fit's terms")
        return list(columns.values())


def factorize(values: Any) -> tuple[Indices, list[str]]:
    """Each row's position in a list of labels. Some labels may have no rows."""
    if isinstance(values, pd.Categorical):
        return values.codes, values.categories.tolist()
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return codes, [label(value) for value in found]


def level_codes(factor: Expression, table: Table, coding: Coding, positions: dict[str, int]) -> Indices:
    if not table.rows:
        return np.empty(0, np.intp)
    codes, found = factorize(factor.evaluate(table, coding.learned))
    codes = np.array([positions.get(level, -1) for level in found], np.intp).take(codes)
    table.refuse_any(factor.text, codes < 0, "the value is not one of the model's levels")
    return codes


def numeric_columns(factor: Expression, table: Table, coding: Coding) -> dict[str, Array1]:
    """By what follows the factor's name in the name of each."""
    values = factor.evaluate(table, coding.learned)
    if is_text(values):
        table.refuse(factor.text, 0, "text stands where the fit had numbers")
    if not isinstance(values, dict):
        if values.ndim == 1:
            return {"": values}
        values = dict(enumerate(values.T))
    return {f"[{name}]": np.asarray(column) for name, column in values.items()}


def refuse_too_many(model: Model, coding: Coding) -> None:
    """By a lower bound, which is known before any column is named."""
    sizes = {text: len(levels) - 1 for text, levels in coding.levels.items()}
    _refuse_above_limit(sum(math.prod(sizes.get(text, 1) for text in term) for term in model.terms), coding)


def _refuse_above_limit(terms: int, coding: Coding) -> None:
    if terms > MAX_TERMS:
        raise InputError(f"the formula gives {terms:,} terms or more{widest(coding)}; the limit is {MAX_TERMS:,}")


def widest(coding: Coding) -> str:
    """For messages on a model that is too large."""
    size, factor = max(((len(levels), factor) for factor, levels in coding.levels.items()), default=(0, ""))
    return f" ({factor} has {size:,} levels)" if size > 2 else ""


def _reductions(model: Model, coding: Coding) -> list[list[Sequence[tuple[str, bool]]]]:
    """For each term, its products; for each of those, its factors and whether they lose their first column.

    These are read off the names that formulaic gives to a small model of the same shape, in which a factor whose
    columns add up to one has the two levels a and b.
    """
    texts = list(model.factors)
    spanning = {text for text, factor in model.factors.items() if text in coding.levels or factor.spans_intercept}
    if not spanning:
        return [[[(text, False) for text in term]] for term in model.terms]
    names = {text: f"f{at}" for at, text in enumerate(texts)}
    sample = pd.DataFrame({names[text]: pd.Categorical(["a", "b"]) if text in spanning else [0, 1] for text in texts})
    terms = [":".join(names[text] for text in term) or "1" for term in model.terms]
    baseline = ["1"] if model.times else []
    spec = Formula(baseline + terms, _ordering="none").get_model_matrix(sample, output="numpy").model_spec
    reductions: list[list[Sequence[tuple[str, bool]]]] = []
    for term in list(spec.terms)[len(baseline) :]:
        columns = [spec.column_names[at] for at in spec.term_indices[term]]
        products = [re.findall(r"f(\d+)(\[T)?", column) for column in columns if "[b]" not in column]
        reductions.append([[(texts[int(at)], bool(mark)) for at, mark in product] for product in products])
    return reductions


def _part(factor: Expression, reduced: bool, coding: Coding) -> Part:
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
