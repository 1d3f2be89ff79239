"""Python's operators, made to act on columns as a statistician means them."""

import ast
import copy
import re
from functools import reduce
from types import CodeType
from typing import Any

import numpy as np

QUOTED = r"""'[^']*'|"[^"]*\""""
SPELLINGS = {"&&": " and ", "&": " and ", "||": " or ", "|": " or ", "!": " not "}
"""As words these bind less tightly than comparisons, so that ``a > 1 & b > 2`` means what it does in R and Stata."""


def respelled(code: str) -> str:
    return re.sub(rf"{QUOTED}|&&?|\|\|?|!(?!=)", lambda match: SPELLINGS.get(match[0], match[0]), code).strip()


def is_ambiguous(code: str) -> bool:
    """Whether it is like ``a & b == 0``. formulaic drops the brackets of ``(a & b) == 0``, so it could mean either."""
    for node in ast.walk(ast.parse(re.sub("`[^`]*`", "name", code).strip(), mode="eval")):
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            for operands in map(_joined, (node.left, node.comparators[0])):
                if len(operands) > 1 and all(any(isinstance(n, ast.Name) for n in ast.walk(o)) for o in operands):
                    return True
    return False


def _joined(node: ast.expr) -> list[ast.expr]:
    """The operands of a run of & and |."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return _joined(node.left) + _joined(node.right)
    return [node]


def compiled(tree: ast.expr) -> CodeType:
    """It must be run with `OPERATORS` among its names."""
    expression = ast.Expression(_ByRow().visit(copy.deepcopy(tree)))
    return compile(ast.fix_missing_locations(expression), "formula", "eval")


class _ByRow(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return _call("_all" if isinstance(node.op, ast.And) else "_any", *map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not | ast.Invert):
            return _call("_not", self.visit(node.operand))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return ast.BinOp(_call("_number", self.visit(node.left)), node.op, _call("_number", self.visit(node.right)))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides, tests = [self.visit(side) for side in (node.left, *node.comparators)], []
        for left, operator, right in zip(sides, node.ops, sides[1:], strict=False):
            if isinstance(operator, ast.In | ast.NotIn):
                test = _call("_isin", left, right)
                tests.append(test if isinstance(operator, ast.In) else _call("_not", test))
            else:
                tests.append(ast.Compare(left, [operator], [right]))
        return _call("_all", *tests)


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def truth(values: Any) -> Any:
    """True and false are read from files as 1 and 0."""
    if np.asarray(values).dtype == bool:
        return values
    if not np.all((values == 0) | (values == 1) | (values != values)):
        raise ValueError("a test must be true or false, or 1 or 0")
    return values == 1


def _number(values: Any) -> Any:
    """A float, so that a sum of tests counts them, and 9**9**9 overflows at once."""
    if isinstance(values, int | float):
        return np.float64(values)
    if getattr(values, "dtype", np.dtype(object)).kind not in "biuf":
        raise ValueError("arithmetic needs numbers")
    return values if values.dtype.kind == "f" else values.astype(float)


OPERATORS = {
    "_all": lambda *tests: reduce(np.logical_and, map(truth, tests)),
    "_any": lambda *tests: reduce(np.logical_or, map(truth, tests)),
    "_not": lambda test: np.logical_not(truth(test)),
    "_isin": lambda values, listed: values.isin(listed),
    "_number": _number,
}
