"""One factor of a formula, as a function of a single row.

A site sees only its own rows, so ``x - x.mean()`` would mean something else at each. Only what works row by row
is allowed, and the transforms whose constants the sites learn together.
"""

import ast
import re
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.formulas.learning import LEARNERS, State
from dsgt_mpi.sites.reading.cells import Column
from dsgt_mpi.sites.reading.labels import label

SPLINES = {"bs", "cc", "cr", "cs"}
KNOTS = "knots", "lower_bound", "upper_bound"
CONTRAST = r"Treatment|Sum|Helmert|Diff|Poly|contr\.[A-Za-z]+"
FUNCTIONS = {
    **dict.fromkeys(["I", "abs", "exp", "exp10", "exp2", "log", "log10", "log2"], 1),
    **{f"np.{name}": item.nin for name, item in vars(np).items() if isinstance(item, np.ufunc) and not item.signature},
    "np.clip": 3,
    "np.where": 3,
}
"""With their numbers of arguments."""
METHODS = {"abs", "between", "clip", "isin", "round"}
FROM_R = {"offset": "pass the column to --offset", "factor": "write C(column)"}
SYNTAX = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Constant | ast.List | ast.Tuple | ast.Load
OPERATORS = ast.operator | ast.unaryop | ast.cmpop
ACROSS_ROWS = ast.MatMult | ast.In | ast.NotIn | ast.Is | ast.IsNot
NAMESPACE = {**TRANSFORMS, "abs": abs, "__builtins__": {}}


class Expression(ast.NodeTransformer):
    """In ``tree`` a column's name starts with a backtick, so that none can be taken for a function."""

    def __init__(self, text: str, is_column: bool = False) -> None:
        self.text = text
        self.columns: list[str] = []
        self.learners: dict[str, tuple[str, ast.expr, list[Any], dict[str, Any]]] = {}
        """By call, innermost first: the function, its data and its other arguments."""
        self.declared = False
        """Whether C() surrounds it."""
        self.contrasts = None
        self.levels: list[str] | None = None
        self._quoted = re.findall("`([^`]*)`", text)
        code = re.sub("`([^`]*)`", lambda match: f"_quoted_{self._quoted.index(match[1])}", text)
        tree = ast.Name(text) if is_column else ast.parse(code.strip(), mode="eval").body
        if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args:
            keywords = {str(keyword.arg): self._setting(keyword.value) for keyword in tree.keywords}
            self._declare(*map(self._setting, tree.args[1:]), **keywords)
            tree = tree.args[0]
        self.tree = self.visit(tree)
        self.words = [n.value for n in ast.walk(self.tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)]
        if not self.columns:
            raise InputError(f"{text} uses no column")

    def _declare(self, contrasts: Any = None, *, levels: Any = None) -> None:
        self.declared, self.contrasts = True, contrasts
        if levels is not None:
            self.levels = [label(level) for level in levels]
            if len(set(self.levels)) < max(len(self.levels), 2):
                raise ValueError(f"{self.text} must list two or more levels, each once")

    def _setting(self, node: ast.expr) -> Any:
        """A literal, or a contrast such as ``Treatment('b')`` or ``contr.sum``."""
        if isinstance(node, ast.Call):
            return self._setting(node.func)(*_literals(node.args), **_keywords(node))
        name = ast.unparse(node)
        return eval(name, NAMESPACE) if re.fullmatch(CONTRAST, name) else _literals([node])[0]

    def visit_Name(self, node: ast.Name) -> ast.Name:
        name = self._quoted[int(node.id[8:])] if node.id.startswith("_quoted_") else node.id
        self.columns.append(name)
        return ast.Name(f"`{name}", ast.Load())

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return node if ast.unparse(node) in ("np.pi", "np.e", "np.inf") else self._refuse(ast.unparse(node))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, method = ast.unparse(node.func), getattr(node.func, "attr", None)
        if name == "Q" and len(node.args) == 1:
            return self.visit_Name(ast.Name(str(*_literals(node.args))))
        if name in FUNCTIONS:
            inputs = FUNCTIONS[name]
            if node.keywords or len(node.args) != inputs:  # NumPy would write into one more
                raise ValueError(f"{name} takes {inputs} unnamed argument{'s' * (inputs > 1)}")
            node.args = list(map(self.visit, node.args))
        elif name in {*SPLINES, *LEARNERS} and node.args:
            node.args[0] = self.visit(node.args[0])
            arguments, keywords = _literals(node.args[1:]), _keywords(node)
            if name in LEARNERS:
                key = ast.unparse(node)
                self.learners[key] = name, node.args[0], arguments, keywords
                state = ast.Subscript(ast.Name("learned", ast.Load()), ast.Constant(key), ast.Load())
                node.keywords.append(ast.keyword("_state", state))
            elif arguments or {"df", "constraints"} & {*keywords} or any(keywords.get(key) is None for key in KNOTS):
                raise InputError(
                    f"{self.text} would place its knots from each site's own rows; "
                    f"write {name}(x, knots=[…], lower_bound=…, upper_bound=…), without df or constraints"
                )
        elif isinstance(node.func, ast.Attribute) and method in METHODS:
            _literals(node.args), _keywords(node)
            node.func.value = self.visit(node.func.value)
        elif name in FROM_R:
            raise InputError(f"{self.text} cannot be used; {FROM_R[name]}")
        else:
            self._refuse(f"{method or name}()")
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ACROSS_ROWS) or not isinstance(node, SYNTAX | OPERATORS):
            self._refuse(ast.unparse(node) or "its operator")
        return super().generic_visit(node)

    def _refuse(self, part: str) -> NoReturn:
        raise InputError(
            f"{self.text} cannot be used: {part} is not known to work row by row, so it could differ between sites; "
            "use arithmetic, NumPy's element-wise functions, center, scale or poly, or add a column to the files"
        )

    @np.errstate(all="ignore")  # whoever uses a value that is not finite names its row
    def evaluate(
        self, columns: Mapping[str, Column], learned: Mapping[str, State], part: ast.expr | None = None
    ) -> Any:
        tree = part or self.tree
        if isinstance(tree, ast.Name):
            return columns[tree.id[1:]]
        scope = {f"`{name}": pd.Series(c, copy=False) if (c := columns[name]).ndim == 1 else c for name in self.columns}
        code = compile(ast.fix_missing_locations(ast.Expression(tree)), "formula", "eval")
        try:
            return eval(code, NAMESPACE, scope | {"learned": {key: dict(state) for key, state in learned.items()}})
        except Exception as error:
            words = [name for name in self.columns if isinstance(columns[name], pd.Categorical)]
            raise InputError(
                f"cannot compute {self.text}: " + (f"column {words[0]!r} holds text" if words else str(error))
            ) from None


def _literals(nodes: list[ast.expr]) -> list[Any]:
    try:
        return [ast.literal_eval(node) for node in nodes]
    except ValueError:
        raise ValueError(
            f"{', '.join(map(ast.unparse, nodes))} must be written out as numbers or quoted text"
        ) from None


def _keywords(call: ast.Call) -> dict[str, Any]:
    return {str(keyword.arg): _literals([keyword.value])[0] for keyword in call.keywords}
