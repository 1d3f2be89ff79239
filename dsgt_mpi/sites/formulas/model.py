"""A formula, and the columns that it gives once the sites have agreed on a coding."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import C

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.formulas.expressions import Expression
from dsgt_mpi.sites.formulas.learning import State
from dsgt_mpi.sites.reading.labels import as_values, label
from dsgt_mpi.sites.reading.table import Table


@dataclass
class Coding:
    """All that turns a row into numbers, beyond the formula. It is the same at every site."""

    levels: dict[str, list[str]] = field(default_factory=dict)
    """By factor. A text outcome has two: for 0, then for 1."""
    learned: dict[str, State] = field(default_factory=dict)


class Model:
    def __init__(self, formula: str) -> None:
        require(isinstance(formula, str), f"the formula must be text such as 'y ~ x', not {type(formula).__name__}")
        try:
            parsed = Formula(formula)
            left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
            if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula) and len(right)):
                raise ValueError("it needs an outcome, a ~ and at least one term")
            outcomes, self.factors = _expressions(left), _expressions(right)
            if len(outcomes) != 1:
                raise ValueError("it needs exactly one outcome")
            if outcomes[0].text in [factor.text for factor in self.factors]:
                raise ValueError("the outcome is also a term")
            if power := re.search(r"[~+]\s*(\w+)\s*(?:\^|\*\*)\s*(\d+)", _outside_brackets(formula)):
                raise ValueError(f"a formula's power of one column is that column; write I({power[1]}**{power[2]})")
        except InputError:
            raise
        except (FormulaicError, SyntaxError, ValueError, TypeError, AttributeError) as error:
            reason = "list the columns in place of '.'" if "`.`" in str(error) else str(error).partition("\n")[0]
            raise InputError(f"cannot use the formula {formula!r}: {reason}") from None
        self.outcome = outcomes[0]
        self.parts = [[factor.expr for factor in term.factors] for term in right]
        self.has_intercept = ["1"] in self.parts
        # The factors are computed here, so formulaic only looks them up, then codes, multiplies and names them.
        terms = [Term(f if _is_literal(f) else Factor(f.expr, eval_method="lookup") for f in t.factors) for t in right]
        self._spec = ModelSpec(formula=SimpleFormula(terms, _ordering="none"), na_action="ignore", output="pandas")

    @property
    def expressions(self) -> list[Expression]:
        return [self.outcome, *self.factors]

    @property
    def level_columns(self) -> set[str]:
        """The columns that appear only as C(column)."""
        others = [e for e in self.expressions if not (e.declared and isinstance(e.tree, ast.Name))]
        return set(columns_of(self.expressions)) - set(columns_of(others))

    def response(self, table: Table, coding: Coding) -> Array:
        values = self.outcome.evaluate(table.columns, coding.learned)
        if self.outcome.text in coding.levels:
            values = _codes(values, self.outcome, coding, table, 0)
        require(np.shape(values) == (table.rows,), f"the outcome {self.outcome.text} must be one column")
        return np.asarray(values, float)

    def encode(self, table: Table, coding: Coding, rows: slice) -> Mapping[str, Any]:
        """The design's columns by term, for some of a table's rows."""
        index = range(table.rows)[rows]
        columns, context = {name: column[rows] for name, column in table.columns.items()}, {}
        for factor in self.factors:
            values = factor.evaluate(columns, coding.learned)
            if levels := coding.levels.get(factor.text):
                codes = _codes(values, factor, coding, table, index.start)
                typed = as_values(levels)
                values = C(pd.Categorical.from_codes(codes, typed), factor.contrasts, levels=typed)
            elif is_text(values):
                table.refuse(factor.text, index.start, "text stands where the fit had numbers")
            context[factor.text] = values.to_numpy() if isinstance(values, pd.Series) else values
        try:
            with np.errstate(all="ignore"):
                return self._spec.get_model_matrix(pd.DataFrame(index=range(len(index))), context).__wrapped__
        except (FormulaicError, ValueError, TypeError) as error:
            raise InputError(f"cannot code the formula's terms: {error}") from None


def columns_of(expressions: list[Expression], *others: str | None) -> list[str]:
    return list(dict.fromkeys([*(name for e in expressions for name in e.columns), *filter(None, others)]))


def is_text(values: Any) -> bool:
    return hasattr(values, "dtype") and values.dtype.kind not in "biuf"


def factorize(values: Any) -> tuple[Any, list[str]]:
    """Each row's position in a list of labels."""
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return codes, [label(value) for value in found]


def _codes(values: Any, factor: Expression, coding: Coding, table: Table, first_row: int) -> Any:
    codes, found = factorize(values)
    codes = pd.Index(coding.levels[factor.text]).get_indexer(found)[codes]
    table.refuse_any(factor.text, codes < 0, "the value is not one of the model's levels", first_row)
    return codes


def _outside_brackets(formula: str) -> str:
    inner = re.sub(r"`[^`]*`|\([^()]*\)|\{[^{}]*\}", "#", formula)
    return formula if inner == formula else _outside_brackets(inner)


def _is_literal(factor: Factor) -> bool:
    return factor.eval_method is Factor.EvalMethod.LITERAL


def _expressions(side: SimpleFormula) -> list[Expression]:
    factors = {factor.expr: factor for term in side for factor in term.factors if not _is_literal(factor)}
    return [Expression(text, factor.eval_method is Factor.EvalMethod.LOOKUP) for text, factor in factors.items()]
