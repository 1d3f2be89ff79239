"""A formula, taken apart: its outcome, its strata, and the factors of each term."""

import ast
import math
from dataclasses import dataclass, field
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.formulas import habits, operators
from dsgt_mpi.sites.formulas.expressions import Expression
from dsgt_mpi.sites.formulas.learning import State
from dsgt_mpi.sites.formulas.syntax import parse, unparse
from dsgt_mpi.sites.reading.request import SITE

MAX_TERMS = 2_000
MAX_PRODUCTS = 100_000
"""That multiplying out a formula may take, before equal ones are merged."""
MAX_ORDER = 8
"""Of an interaction."""


@dataclass
class Coding:
    """All that turns a row into numbers, beyond the formula. It is the same at every site."""

    levels: dict[str, list[str]] = field(default_factory=dict)
    """By factor. A text outcome has two: for 0, then for 1."""
    learned: dict[str, State] = field(default_factory=dict)
    fields: dict[str, list[str]] = field(default_factory=dict)
    """What follows a numeric factor's name in each of its columns, such as ``[1]`` and ``[2]``, or nothing."""


class Model:
    outcome: Expression
    """The event of ``Surv``, and the events of ``cbind``."""

    def __init__(self, formula: str) -> None:
        require(isinstance(formula, str), f"the formula must be text such as 'y ~ x', not {type(formula).__name__}")
        self.others: Expression | None = None
        """The non-events of a grouped binomial outcome."""
        self.times: list[Expression] = []
        """Of ``Surv``: the stop alone, or the start and the stop."""
        self.strata: list[Expression] = []
        self.factors: dict[str, Expression] = {}
        self.terms: list[list[str]] = []
        """Each term's factors. The intercept has none."""
        self.multipliers: list[float] = []
        """Of each term, as in ``2:x``."""
        try:
            left, right = _sides(formula)
            self._read_outcome(left)
            self._read_terms(right)
        except InputError:
            raise
        except RecursionError:
            raise InputError("cannot use the formula: an expression in it is too long or too deeply nested") from None
        except (FormulaicError, SyntaxError, ValueError, TypeError, AttributeError) as error:
            reason = "list the columns in place of '.'" if "`.`" in str(error) else str(error).partition("\n")[0]
            raise InputError(f"cannot use the formula {formula[:200]!r}: {reason}") from None

    def _read_outcome(self, left: SimpleFormula) -> None:
        factors = [factor for term in left for factor in term.factors]
        if len(factors) != len(left) or len(factors) not in (1, 2):
            raise ValueError("it needs exactly one outcome, or events + others")
        self.outcome_text = " + ".join(factor.expr for factor in factors)
        if survival := _arguments("Surv", factors[0]):
            if len(factors) > 1 or len(survival) not in (2, 3):
                raise ValueError("write Surv(time, event) or Surv(start, stop, event)")
            *self.times, self.outcome = survival
            return
        first = _arguments("cbind", factors[0]) or [_expression(factors[0])]
        self.outcome, *others = [*first, *map(_expression, factors[1:])]
        if len(others) > 1:
            raise ValueError("write cbind(events, others)")
        self.others = others[0] if others else None

    def _read_terms(self, right: SimpleFormula) -> None:
        for term in right:
            numbers = [factor for factor in term.factors if factor.eval_method is Factor.EvalMethod.LITERAL]
            factors = [factor for factor in term.factors if factor not in numbers]
            if self.times and len(factors) == 1 and (strata := _arguments("strata", factors[0])):
                self.strata += strata
            elif factors or not self.times:  # the baseline hazard stands for the intercept
                self.factors |= {f.expr: _expression(f) for f in factors if f.expr not in self.factors}
                self.terms.append([factor.expr for factor in factors])
                self.multipliers.append(math.prod(float(number.expr) for number in numbers))
        if not self.terms:
            raise ValueError("it needs at least one term")
        if self.outcome.text in self.factors:
            raise ValueError("the outcome is also a term")
        if len(self.terms) > MAX_TERMS or max(map(len, self.terms)) > MAX_ORDER:
            raise ValueError(f"the limit is {MAX_TERMS:,} terms, each of up to {MAX_ORDER} factors")
        if any(part.learners for part in (*self.times, *self.strata, *([self.outcome] if self.others else []))):
            raise ValueError("times, strata and counts of events must work row by row")

    @property
    def counts_trials(self) -> bool:
        return self.others is not None

    @property
    def names_sites(self) -> bool:
        return any(len(term) == 1 and self.factors[term[0]].column == SITE for term in self.terms)

    @property
    def expressions(self) -> list[Expression]:
        return [*self.times, self.outcome, *filter(None, [self.others]), *self.factors.values(), *self.strata]

    def check_family(self, family: str) -> None:
        require(self.times or family != "cox", "--family cox needs an outcome such as Surv(time, event)")
        require(not self.times or family == "cox", f"the outcome {self.outcome_text} needs --family cox")
        require(
            not self.others or family == "binomial",
            f"the formula needs exactly one outcome; for events and non-events, {self.outcome_text} "
            "needs --family binomial",
        )


def _sides(formula: str) -> tuple[SimpleFormula, SimpleFormula]:
    if advice := habits.in_formula(formula):
        raise ValueError(advice)
    if "~" in formula and _products(DefaultFormulaParser().get_ast(formula)) > MAX_PRODUCTS:
        raise ValueError(f"multiplying it out would take over {MAX_PRODUCTS:,} products; use lower powers")
    parsed = Formula(formula)
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula) and len(right)):
        raise ValueError("it needs an outcome, a ~ and at least one term")
    for factor in (factor for term in (*left, *right) for factor in term.factors):
        if factor.eval_method is Factor.EvalMethod.PYTHON and operators.is_ambiguous(factor.expr):
            raise ValueError(f"{factor.expr} can be read in two ways; write and, or in place of &, |")
    return left, right


def _products(root: Any) -> int:
    """At least the number of terms that any branch expands to. A long sum is too deep a tree for recursion."""
    nodes = [root]
    for node in nodes:
        nodes += node.args if isinstance(node, ASTNode) else []
    sizes: dict[int, int] = {}
    for node in reversed(nodes):
        symbol = node.operator.symbol if isinstance(node, ASTNode) else ""
        parts = [sizes[id(argument)] for argument in node.args] if symbol else [1]
        if symbol in ("**", "^") and str(node.args[1]).isdigit():
            power = min(int(str(node.args[1])), MAX_PRODUCTS.bit_length())
            size = max(parts[0], 2) ** power
        elif symbol == "*":
            size = math.prod(parts) + sum(parts)
        else:
            size = math.prod(parts) if symbol == ":" else sum(parts)
        sizes[id(node)] = min(size, MAX_PRODUCTS + 1)
    return max(sizes.values())


def _expression(factor: Factor) -> Expression:
    return Expression(factor.expr, is_column=factor.eval_method is Factor.EvalMethod.LOOKUP)


def _arguments(function: str, factor: Factor) -> list[Expression]:
    """Those of a call to this function, if the factor is one."""
    call = parse(factor.expr) if factor.eval_method is Factor.EvalMethod.PYTHON else None
    if not (isinstance(call, ast.Call) and ast.unparse(call.func) == function):
        return []
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    in_order = [named.pop(name) for name in ("time", "time2", "event") if name in named]  # as R names them
    if named:
        raise ValueError(f"{function} has no argument {next(iter(named))}")
    return [Expression(unparse(argument)) for argument in (*call.args, *in_order)]
