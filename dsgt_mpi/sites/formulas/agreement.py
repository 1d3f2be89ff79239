"""How the sites come to one coding: column types and levels by their names, constants by consensus."""

import math
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas.expressions import Expression
from dsgt_mpi.sites.formulas.learning import LEARNERS, State
from dsgt_mpi.sites.formulas.model import Coding, Model, factorize, is_text
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading import cells
from dsgt_mpi.sites.reading.labels import in_order, likeness
from dsgt_mpi.sites.reading.table import Table

MAX_TERMS = 2_000


def agree(model: Model, tables: list[Table], pool: Pool, guard: Guard, family: str) -> Coding:
    world, coding = pool.network.world, Coding()
    filled = [table for table in tables if table.rows]
    _agree_on_types(model, filled, world)
    plain = [factor for factor in model.expressions if not factor.learners]
    _agree_on_levels(model, plain, filled, coding, world, guard, family)
    with world.together():
        for table in tables:
            guard.rows(table, _fewest_terms(model, coding))
    if learning := [factor for factor in model.expressions if factor.learners]:
        for factor in learning:
            for call in factor.learners:
                coding.learned[call] = _learn(factor, call, tables, coding, pool, guard)
        _agree_on_levels(model, learning, filled, coding, world, guard, family)
    return coding


def _agree_on_types(model: Model, tables: list[Table], world: World) -> None:
    own = {name: t.name for t in tables for name, column in t.columns.items() if not isinstance(column, pd.Categorical)}
    numeric = {name: site for rank in world.allgather(own) for name, site in rank.items()}
    levels = model.level_columns
    with world.together():
        for table in tables:
            for name, column in table.columns.items():
                if name in numeric and isinstance(column, pd.Categorical):
                    strays = column.categories.str.match(cells.PLACEHOLDER) | (name not in levels)
                    if strays[column.codes].any():
                        row = int(strays[column.codes].argmax())
                        problem = cells.not_a_number(column[row], name, table.private)
                        table.refuse(f"column {name!r}", row, f"{numeric[name]} has numbers here, but {problem}")


def _agree_on_levels(
    model: Model,
    factors: list[Expression],
    tables: list[Table],
    coding: Coding,
    world: World,
    guard: Guard,
    family: str,
) -> None:
    own: list[tuple[str, str, list[str]]] = []
    with world.together():
        for table in tables:
            coded = {}
            for factor in factors:
                _check_words(factor, table)
                values = factor.evaluate(table.columns, coding.learned)
                if not (factor.declared or is_text(values)):
                    continue
                require(np.ndim(values) == 1, f"{factor.text} needs one column")
                if not is_text(values):
                    table.refuse_any(factor.text, ~(np.abs(values) < 2.0**53), "the value is not finite, or too long")
                codes, found = factorize(values)
                if factor is not model.outcome:
                    guard.levels(table, factor.text, codes, found)
                    coded[factor.text] = codes
                elif family != "binomial":
                    table.refuse(factor.text, 0, "the outcome is not a number; for two levels, pass --family binomial")
                elif len(found) > 2:
                    _refuse_lookalikes(factor.text, dict.fromkeys(found, table.name))
                    table.refuse(factor.text, int(np.argmax(codes == 2)), "a third value in a binomial outcome")
                limit = f"{table.name}: {factor.text} has {len(found):,} different values, like an identifier"
                require(len(found) <= MAX_TERMS, f"{limit}; a model can have {MAX_TERMS:,} terms")
                own.append((factor.text, table.name, sorted(found)))
            for part in model.parts:
                if len(crossed := [factor for factor in part if factor in coded]) > 1:
                    guard.cells(table, ":".join(crossed), [coded[factor] for factor in crossed])
    everyone = [entry for rank in world.allgather(own) for entry in rank]
    for factor in factors:
        sites = {level: site for text, site, found in reversed(everyone) if text == factor.text for level in found}
        if factor.levels is not None:
            coding.levels[factor.text] = factor.levels
        elif sites:
            _refuse_lookalikes(factor.text, sites)
            _refuse_marks(factor.text, sites)
            coding.levels[factor.text] = in_order(sites)
        if levels := coding.levels.get(factor.text):
            require(len(levels) > 1, f"{factor.text} is constant: it is {levels[0]!r} in every row of every site")
            require(
                factor is not model.outcome or len(levels) == 2,
                f"a binomial outcome needs two values, but {factor.text} has "
                + ", ".join(f"{level!r} in {site}" for level, site in sorted(sites.items())),
            )


def _refuse_lookalikes(factor: str, sites: dict[str, str]) -> None:
    seen: dict[str, str] = {}
    for level in sorted(sites):
        other = seen.setdefault(likeness(level), level)
        require(
            other == level,
            f"{factor} is {other!r} in {sites[other]} but {level!r} in {sites[level]}, which differ only in letter "
            "case or punctuation; spell them alike or, if they are different levels, list all in C(…, levels=[…])",
        )


def _refuse_marks(factor: str, sites: dict[str, str]) -> None:
    for level, site in sorted(sites.items()):
        require(
            not re.fullmatch(r"[?.]+|(?i:n/a|null)|#N/A", level),
            f"{factor} is {level!r} in {site}; if that means missing, pass --na {level!r}; "
            "if it is a level, list all in C(…, levels=[…])",
        )


def _check_words(factor: Expression, table: Table) -> None:
    """``x == 'Yes'`` must not be quietly false at a site that writes yes."""
    words = {likeness(word): word for word in factor.words}
    for name in factor.columns if words else []:
        if isinstance(column := table.columns[name], pd.Categorical):
            for level in column.categories:
                word = words.get(likeness(level))
                require(
                    level in factor.words or word is None,
                    f"{table.name} spells {word!r} of {factor.text} as {level!r}; use one spelling",
                )


def _fewest_terms(model: Model, coding: Coding) -> int:
    """A lower bound that is known before any column is built."""
    sizes = {factor: len(levels) - 1 for factor, levels in coding.levels.items()}
    terms = sum(math.prod(sizes.get(factor, 1) for factor in part) for part in model.parts)
    require(
        terms <= MAX_TERMS, f"the formula gives {terms:,} terms or more{widest(coding)}; the limit is {MAX_TERMS:,}"
    )
    return terms


def widest(coding: Coding) -> str:
    """For messages on a model that is too large."""
    size, factor = max(((len(levels), factor) for factor, levels in coding.levels.items()), default=(0, ""))
    return f" ({factor} has {size:,} levels)" if size > 2 else ""


def _learn(factor: Expression, call: str, tables: list[Table], coding: Coding, pool: Pool, guard: Guard) -> State:
    name, data, arguments, keywords = factor.learners[call]
    columns = []
    with pool.network.world.together():
        for table in tables:
            values = factor.evaluate(table.columns, coding.learned, data) if table.rows else np.empty(0)
            require(not is_text(values) and np.ndim(values) == 1, f"{factor.text} needs one column of numbers")
            columns.append(np.asarray(values, float))
            table.refuse_any(factor.text, ~np.isfinite(columns[-1]), "the value is not finite")
            guard.term(table, factor.text, columns[-1])

    @np.errstate(all="ignore")
    def total(function: Callable[[Array], Array]) -> float:
        return float(pool.consensus(np.array([function(column).sum() for column in columns]))[0])

    try:
        return LEARNERS[name](total, *arguments, **keywords)
    except (InputError, TypeError) as error:
        raise InputError(f"cannot use {factor.text}: {error}") from None
