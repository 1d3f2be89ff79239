"""How the sites come to one coding: levels by their names, and the constants of transforms by sums."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.formulas import levels
from dsgt_mpi.sites.formulas.codings import refuse_rival_codings
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.layout import factorize, numeric_columns, refuse_too_many
from dsgt_mpi.sites.formulas.learning import LEARNERS, State
from dsgt_mpi.sites.formulas.model import Coding
from dsgt_mpi.sites.formulas.pooled import PooledColumn
from dsgt_mpi.sites.formulas.variables import Variables
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.faults import at_each
from dsgt_mpi.sites.reading.labels import listing
from dsgt_mpi.sites.reading.table import Table


@dataclass
class Agreement:
    """Every rank takes each step together with the others."""

    variables: Variables
    tables: list[Table]
    pool: Pool
    guard: Guard
    coding: Coding = field(default_factory=Coding)
    found: dict[str, list[levels.Found]] = field(default_factory=dict)
    """By factor, its levels at each hosted site that has rows."""

    def on_factors(self, factors: list[Expression]) -> None:
        """Each factor's levels or, if it holds numbers, its columns."""

        def look(table: Table) -> list[Any]:
            return at_each(lambda factor: self._look(factor, table), factors)

        by_site = self.guard.at_each_site(look, [table for table in self.tables if table.rows])
        by_factor = [[site[at] for site in by_site] for at in range(len(factors))]
        own_kinds = [{None if isinstance(seen, levels.Found) else seen for seen in sites} for sites in by_factor]
        ranks = self.pool.world.allgather(own_kinds)
        for at, factor in enumerate(factors):
            fields, *others = set().union(*(rank[at] for rank in ranks))
            require(not others, f"{factor.text} differs between sites in its type, or in its number of columns")
            if fields is None:
                self._on_levels(factor, by_factor[at])
            elif factor is not self.variables.model.outcome:
                self.coding.fields[factor.text] = list(fields)
        refuse_too_many(self.variables.model, self.coding)

    def _look(self, factor: Expression, table: Table) -> levels.Found | tuple[str, ...]:
        if factor is self.variables.model.outcome:
            self._check_outcome(table)
        found = levels.find(factor, table, self.coding, self.guard)
        return found or tuple(numeric_columns(factor, table, self.coding))

    def _check_outcome(self, table: Table) -> None:
        outcome = self.variables.model.outcome
        values = outcome.evaluate(table, self.coding.learned)
        if not (outcome.declared or is_text(values)):
            return
        if self.variables.family == "gaussian":
            table.refuse(outcome.text, 0, "the outcome is not a number; for two levels, pass --family binomial")
        codes, _ = factorize(values)
        first_rows = np.sort(np.unique(codes, return_index=True)[1])
        if len(first_rows) > 2:
            levels.find(outcome, table, self.coding, self.guard)  # a slip in spelling is the likelier cause
            table.refuse(outcome.text, int(first_rows[2]), "a third value in an outcome that must have two")

    def _on_levels(self, factor: Expression, found: list[levels.Found]) -> None:
        self.found[factor.text] = found
        agreed = levels.agree(factor, found, self.guard)
        if agreed is None:
            return
        self.coding.levels[factor.text] = agreed
        is_outcome = factor is self.variables.model.outcome
        if factor.levels is None and not is_outcome:
            refuse_rival_codings(factor.text, agreed, {own.site: own.people for own in found}, self.guard.pool)
        require(
            len(agreed) > 1 or (self.variables.options.alone and not is_outcome),
            f"{factor.text} is constant: it is {agreed[0]!r} in every row of every site",
        )
        require(
            not is_outcome or len(agreed) == 2,
            f"an outcome in words needs two values, but {factor.text} has {listing(list(map(repr, agreed)))}",
        )

    def on_transforms(self, factors: list[Expression]) -> None:
        for factor in factors:
            for call in factor.learners:
                if call not in self.coding.learned:
                    self.coding.learned[call] = self._learn(factor, call)

    def _learn(self, factor: Expression, key: str) -> State:
        call = factor.learners[key]

        def data(table: Table) -> Array1:
            values = factor.evaluate(table, self.coding.learned, call.data) if table.rows else np.empty(0)
            require(not is_text(values) and np.ndim(values) == 1, f"{factor.text} needs one column of numbers")
            table.refuse_any(factor.text, ~np.isfinite(values), "the value is not finite")
            return np.asarray(values, float)

        columns = self.guard.at_each_site(data, self.tables)
        self.guard.column(factor.text, self.tables, columns)
        self.guard.settle()
        people = [np.ones(table.rows) if table.people is None else table.people for table in self.tables]
        pooled = PooledColumn(np.concatenate(columns), np.concatenate(people), self.pool, self.guard.min_cell)
        try:
            return LEARNERS[call.name].learn(pooled, *call.arguments, **call.keywords)
        except (ValueError, TypeError) as error:
            reason = "check its arguments" if isinstance(error, TypeError) else error
            raise InputError(f"cannot use {factor.text}: {reason}") from None
