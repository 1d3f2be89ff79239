"""Which columns a formula gives under a coding, and their values at a site.

formulaic decides which factors lose a level, and names and codes the levels. The columns are built here, so that a
factor of many levels can stay one code a row.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula

from dsgt_mpi.comm.threads import Map
from dsgt_mpi.core.arrays import Array1, Indices
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.model import MAX_TERMS, Coding, Model
from dsgt_mpi.sites.formulas.products import Product, part_of
from dsgt_mpi.sites.models.design import NO_COLUMN, Design, Factor
from dsgt_mpi.sites.reading.labels import label
from dsgt_mpi.sites.reading.table import Table

COPIED_ROWS = 1 << 19
"""By one thread at a time."""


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
                parts = [part_of(model.factors[text], reduced, coding) for text, reduced in reductions]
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
