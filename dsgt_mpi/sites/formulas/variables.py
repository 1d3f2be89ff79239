"""Everything that a fit computes from a row, by the formula or by an option, and so which rows it can use."""

import re

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.model import Coding, Model
from dsgt_mpi.sites.formulas.where import Condition
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.reading.cells import not_a_number
from dsgt_mpi.sites.reading.request import Request
from dsgt_mpi.sites.reading.table import Table


class Variables:
    def __init__(self, model: Model, options: FitOptions) -> None:
        model.check_family(options.family)
        self.model, self.options, self.family = model, options, options.family
        self.offset = Expression.of_option("offset", options.offset) if options.offset else None
        self.weights = Expression.of_option("weights", options.weights) if options.weights else None
        self.frequency = Expression.of_option("frequency", options.frequency) if options.frequency else None
        self.where = Condition(options.where) if options.where else None
        self.used = [*model.expressions, *filter(None, [self.offset, self.weights, self.frequency])]
        """A row needs a value in each column of these."""
        self.expressions = [*self.used, *(self.where.expressions if self.where else [])]
        self.request = self._request(self.expressions, options.cluster, set())

    def request_to_predict(self, coding: Coding) -> Request:
        expressions = [*self.model.factors.values(), *filter(None, [self.offset])]
        return self._request(expressions, None, set(coding.levels))

    def _request(self, expressions: list[Expression], cluster: str | None, known_levels: set[str]) -> Request:
        as_levels = [e for e in expressions if e.column and (e.declared or e in self.model.strata)]
        others = [expression for expression in expressions if expression not in as_levels]
        return Request(
            names=columns_of(expressions),
            levels=(set(columns_of(as_levels)) - set(columns_of(others))) | known_levels,
            computed=set(columns_of([e for e in expressions if e.declared or not e.column])),
            unquoted=re.findall(r"[=!]=\s*(\w+)", self.options.where or ""),
            cluster=cluster,
            na=[token.strip() for token in self.options.na or []],
            encoding=self.options.encoding,
            decimal=self.options.decimal,
            sheet=self.options.sheet,
        )

    def keep_usable(self, table: Table) -> None:
        """The complete rows of the subgroup. One that stands for nobody must not count towards a level."""
        if self.where:
            table.select(self.where.holds(table))
            table.columns = {name: table.columns[name] for name in columns_of(self.used)}
        table.drop_incomplete(self.options.cluster)
        if self.weights:
            weights = numbers(self.weights, table)
            table.refuse_any(_named(self.weights), weights < 0, "a weight cannot be negative")
            table.keep(weights > 0)
        if self.frequency or self.model.others:
            table.people = self.frequencies(table)
            table.keep(table.people > 0)

    def frequencies(self, table: Table) -> Array1:
        """How many observations each row stands for."""
        frequencies = (
            _counts(self.frequency, table, "a frequency") if self.frequency else np.broadcast_to(1.0, table.rows)
        )
        return frequencies * self.trials(table) if self.model.others else frequencies

    def trials(self, table: Table) -> Array1:
        assert self.model.others
        return _counts(self.model.outcome, table, "a count") + _counts(self.model.others, table, "a count")


def columns_of(expressions: list[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def numbers(expression: Expression | None, table: Table, coding: Coding | None = None, default: float = 0.0) -> Array1:
    """One finite number for each row."""
    if expression is None or not table.rows:
        return np.broadcast_to(default, table.rows)
    values = expression.evaluate(table, coding.learned if coding else None)
    if is_text(values):
        table.refuse(_named(expression), 0, not_a_number(str(values[0]), expression.text), str(values[0]))
    require(np.ndim(values) == 1, f"{expression.text} must be one column")
    if not expression.column:
        table.refuse_any(expression.text, ~np.isfinite(values), "the value is infinite or undefined")
    return np.asarray(values, float)


def _counts(expression: Expression, table: Table, noun: str) -> Array1:
    values = numbers(expression, table)
    whole = np.round(values)
    faulty = (values < 0) | ~np.isclose(values, whole, rtol=1e-12, atol=1e-9)  # as share * trials may be inexact
    table.refuse_any(_named(expression), faulty, f"{noun} must be a whole number from 0")
    return whole


def _named(expression: Expression) -> str:
    return f"column {expression.column!r}" if expression.column else expression.text
