"""The condition that picks the rows of a subgroup."""

import ast
import re
from collections.abc import Callable

import numpy as np

from dsgt_mpi.core.arrays import Array1, Mask
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.formulas import habits, operators
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.syntax import parse, unparse
from dsgt_mpi.sites.reading.table import Table, is_missing

UNKNOWN = 0.5
"""The truth of a test on a missing value. With false at 0 and true at 1, "and" is the least and "or" the greatest."""

Test = Callable[[Table], Array1]


class Condition:
    """As in R and SQL, ``age >= 65 | sex == 'F'`` holds for a woman of unknown age, and for no man of unknown age."""

    def __init__(self, text: str) -> None:
        self.expressions: list[Expression] = []
        try:
            self._test = self._compose(parse(text))
        except (SyntaxError, RecursionError):
            advice = habits.in_notation(text) or "write a test such as \"age >= 65 & sex == 'F'\""
            if re.search(r"(?<![=!<>])=(?!=)", text):
                advice = "write == to test for equality"
            raise InputError(f"cannot use --where {text!r}; {advice}") from None

    def holds(self, table: Table) -> Mask:
        return self._test(table) == 1

    def _compose(self, node: ast.expr) -> Test:
        if isinstance(node, ast.BoolOp):
            tests = list(map(self._compose, node.values))
            combine = np.minimum if isinstance(node.op, ast.And) else np.maximum
            return lambda table: combine.reduce([test(table) for test in tests])
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert):
            test = self._compose(node.operand)
            return lambda table: 1 - test(table)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in ("isna", "notna"):
            expression, wanted = self._expression(node.func.value), node.func.attr == "isna"
            return lambda table: 1.0 * (_has_gap(expression, table) == wanted)
        expression = self._expression(node)
        return lambda table: np.where(_has_gap(expression, table), UNKNOWN, _truth(expression, table))

    def _expression(self, node: ast.expr) -> Expression:
        self.expressions.append(Expression.of_option("where", unparse(node)))
        return self.expressions[-1]


def _has_gap(expression: Expression, table: Table) -> Mask:
    return np.logical_or.reduce([is_missing(table.columns[name]) for name in expression.columns])


def _truth(expression: Expression, table: Table) -> Mask:
    values = expression.evaluate(table)
    problem = f"--where needs a test that is true or false, and {expression.text} is none"
    require(np.ndim(values) == 1 and not is_text(values), problem)
    try:
        return operators.truth(values)
    except ValueError:
        raise InputError(problem) from None
