"""One factor of a formula, as a function of a single row.

A site sees only its own rows, so ``x - x.mean()`` would mean something else at each. Only what works row by row
is allowed, and the transforms whose constants the sites learn together.
"""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.formulas import habits, operators
from dsgt_mpi.sites.formulas.learning import LEARNERS, State
from dsgt_mpi.sites.formulas.syntax import keywords_of, literal, parse, setting
from dsgt_mpi.sites.reading.faults import SiteError
from dsgt_mpi.sites.reading.labels import is_number, label, likeness
from dsgt_mpi.sites.reading.table import Table

UFUNCS = {name: item for name, item in vars(np).items() if isinstance(item, np.ufunc) and not item.signature}
SHORT_NAMES = {
    **{name: UFUNCS[name] for name in ("abs", "exp", "exp2", "log", "log10", "log1p", "log2", "sqrt")},
    "exp10": lambda values: 10.0**values,
    "I": lambda values: values,
}
FUNCTIONS = {
    **dict.fromkeys(SHORT_NAMES, 1),
    **{f"np.{name}": ufunc.nin for name, ufunc in UFUNCS.items()},
    "np.clip": 3,
    "np.where": 3,
}
"""With their numbers of arguments."""
METHODS = {
    "abs": (),
    "between": ("left", "right", "inclusive"),
    "clip": ("lower", "upper"),
    "isin": ("values",),
    "round": ("decimals",),
}
"""With the arguments that they may be given. Others, such as ``inplace``, would change the caller's data."""
SYNTAX = ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Constant | ast.List | ast.Tuple | ast.Load
OPERATORS = ast.operator | ast.unaryop | ast.boolop | ast.cmpop
NOT_BY_ROW = ast.MatMult | ast.Is | ast.IsNot
NAMESPACE = {
    **SHORT_NAMES,
    **operators.OPERATORS,
    **{name: learner.apply for name, learner in LEARNERS.items()},
    "np": np,
    "__builtins__": {},
}
_compiled = lru_cache(256)(operators.compiled)


class Call(NamedTuple):
    """Of a transform that learns constants from its data."""

    name: str
    data: ast.expr
    arguments: list[Any]
    keywords: dict[str, Any]


class Expression(ast.NodeTransformer):
    """In ``tree`` a column's name starts with a backtick, so that none can be taken for a function."""

    def __init__(self, text: str, is_column: bool = False) -> None:
        self.text = text
        self.columns: list[str] = []
        self.learners: dict[str, Call] = {}
        """By their text, innermost first."""
        self.compared: list[tuple[str, Any]] = []
        """The columns that are compared with constants, and those constants."""
        self.declared = False
        """Whether C() surrounds it."""
        self.contrasts: Any = None
        self.levels: list[str] | None = None
        tree = ast.Name(f"`{text}") if is_column else parse(text)
        if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args:
            keywords = {str(keyword.arg): setting(keyword.value) for keyword in tree.keywords}
            self._declare(*map(setting, tree.args[1:]), **keywords)
            tree = tree.args[0]
        self.tree = self.visit(tree)
        require(self.columns, f"{text} uses no column")

    @classmethod
    def of_option(cls, option: str, text: str) -> "Expression":
        """Text that is no expression, such as ``days at risk``, is a column's name."""
        try:
            expression = cls(text)
        except SyntaxError:
            return cls(text, is_column=True)
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"cannot use --{option} {text!r}: {error}") from None
        require(not (expression.learners or expression.declared), f"--{option} {text!r} must work row by row")
        return expression

    @property
    def column(self) -> str | None:
        """The column that it is, alone or in C()."""
        return self.columns[0] if isinstance(self.tree, ast.Name) else None

    @property
    def spans_intercept(self) -> bool:
        """Whether it is a spline whose columns add up to one."""
        for call in self.learners.values():
            if isinstance(self.tree, ast.Call) and call.data in self.tree.args:  # the outermost call
                return LEARNERS[call.name].spans_intercept(call.arguments, call.keywords)
        return False

    def _declare(self, contrasts: Any = None, *, levels: Any = None, **others: Any) -> None:
        for keyword, value in others.items():
            reference = value if isinstance(value, str | int) else "level"
            raise ValueError(f"C() has no argument {keyword}; for a reference, write C(…, Treatment({reference!r}))")
        self.declared, self.contrasts = True, contrasts
        if levels is not None:
            self.levels = [label(level) for level in levels]
            if len(set(self.levels)) < max(len(self.levels), 2):
                raise ValueError(f"{self.text} must list two or more levels, each once")

    def visit_Name(self, node: ast.Name) -> ast.Name:
        self.columns.append(node.id.removeprefix("`"))
        return ast.Name(f"`{self.columns[-1]}", ast.Load())

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = ast.unparse(node)
        if name in ("np.pi", "np.e", "np.inf"):
            return node
        if name.startswith("np.") or not re.fullmatch(r"[\w.]+", name):
            self._refuse(name)
        return self.visit_Name(ast.Name(name))  # such as R's Sepal.Length

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        for operator, right in zip(node.ops, node.comparators, strict=True):
            if isinstance(operator, ast.In | ast.NotIn):
                literal(right)
        super().generic_visit(node)
        sides = [node.left, *node.comparators]
        for side in sides:
            self._note_comparison(side, sides)
        return node

    def _note_comparison(self, column: ast.expr, others: list[ast.expr]) -> None:
        if isinstance(column, ast.Name):
            for other in others:
                with suppress(ValueError):
                    value = ast.literal_eval(other)
                    constants = value if isinstance(value, list | tuple) else [value]
                    self.compared += [(column.id[1:], constant) for constant in constants]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, method = ast.unparse(node.func), getattr(node.func, "attr", None)
        if name == "Q" and len(node.args) == 1:
            return self.visit_Name(ast.Name(f"`{literal(node.args[0])}"))
        if name in FUNCTIONS:
            inputs = FUNCTIONS[name]
            if node.keywords or len(node.args) != inputs:  # NumPy would write into one more
                raise ValueError(f"{name} takes {inputs} unnamed argument{'s' if inputs > 1 else ''}")
            node.args = list(map(self.visit, node.args))
        elif name in LEARNERS and node.args:
            node.args[0] = self.visit(node.args[0])
            key = ast.unparse(node)
            self.learners[key] = Call(name, node.args[0], list(map(literal, node.args[1:])), keywords_of(node))
            state = ast.Subscript(ast.Name("learned", ast.Load()), ast.Constant(key), ast.Load())
            node.keywords.append(ast.keyword("_state", state))
        elif isinstance(node.func, ast.Attribute) and method in METHODS:
            allowed = METHODS[method]
            if len(list(map(literal, node.args))) > len(allowed) or not set(keywords_of(node)) <= set(allowed):
                raise ValueError(f"{method}() takes only these arguments: {', '.join(allowed) or 'none'}")
            node.func.value = self.visit(node.func.value)
            if method == "isin":
                self._note_comparison(node.func.value, node.args)
        elif name in habits.FUNCTIONS:
            raise InputError(f"{self.text} cannot be used; {habits.FUNCTIONS[name]}")
        else:
            self._refuse(f"{method or name}()")
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        require(not isinstance(node, ast.BitXor), f"{self.text} cannot be used; for a power, write ** in place of ^")
        if isinstance(node, NOT_BY_ROW) or not isinstance(node, SYNTAX | OPERATORS):
            self._refuse(ast.unparse(node) or "its operator")
        return super().generic_visit(node)

    def _refuse(self, part: str) -> NoReturn:
        raise InputError(
            f"{self.text} cannot be used: {part} is not known to work row by row, so it could differ between sites; "
            "use arithmetic, NumPy's element-wise functions, center, scale or poly, or add a column to the files"
        )

    @np.errstate(all="ignore")  # whoever uses a value that is not finite names its row
    def evaluate(self, table: Table, learned: Mapping[str, State] | None = None, part: ast.expr | None = None) -> Any:
        """An array, levels, or arrays by name. ``part`` is a branch of the tree."""
        tree = part or self.tree
        if isinstance(tree, ast.Name):
            return table.columns[tree.id[1:]]
        scope = {f"`{name}": self._operand(table, name) for name in self.columns}
        try:
            values = eval(_compiled(tree), NAMESPACE, scope | {"learned": learned})
        except InputError:
            raise
        except Exception as error:
            problem = f"cannot compute {self.text}"
            for name in self.columns:
                require(not is_text(scope[f"`{name}"]), f"{problem}: column {name!r} holds text")
            raise SiteError(f"{problem}: {error}", f"{problem} at {table.name}") from None
        require(isinstance(values, dict) or np.shape(values)[:1] == (table.rows,), f"{self.text} is not a column")
        return values.to_numpy() if isinstance(values, pd.Series) else values

    def _operand(self, table: Table, name: str) -> Any:
        """A column, once it is sure that no comparison with it is quietly false in every row."""
        column = table.columns[name]
        constants = [constant for compared, constant in self.compared if compared == name]
        words = {likeness(word): word for word in constants if isinstance(word, str)}
        if isinstance(column, pd.Categorical) and not words and all(map(is_number, column.categories)):
            column = np.append(column.categories.to_numpy(float), np.nan)[column.codes]
        if isinstance(column, pd.Categorical):
            require(
                all(isinstance(constant, str) for constant in constants),
                f"cannot compute {self.text}: column {name!r} holds text at {table.name}; put its levels in quotes",
            )
            for level in column.categories if words else []:
                word = words.get(likeness(level))
                if word is not None and level not in constants:
                    problem = f"{table.name} spells {word!r} of {self.text}"
                    raise SiteError(f"{problem} as {level!r}; use one spelling", f"{table.name}: check {self.text}")
        elif words:
            require(np.isnan(column).all(), f"cannot compute {self.text}: column {name!r} holds numbers, not text")
            column = np.full(len(column), None)
        return pd.Series(column, copy=False) if column.ndim == 1 else column


def is_text(values: Any) -> bool:
    return hasattr(values, "dtype") and values.dtype.kind not in "biuf"
