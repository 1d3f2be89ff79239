"""From a site's table to the arrays that a model works on, with every value checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1, Indices, Mask
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.formulas.expressions import Expression, is_text
from dsgt_mpi.sites.formulas.layout import Layout, factorize, level_codes, numeric_columns
from dsgt_mpi.sites.formulas.learning import LEARNERS
from dsgt_mpi.sites.formulas.model import Coding, Model
from dsgt_mpi.sites.formulas.variables import Variables, columns_of, numbers
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.reading import sources
from dsgt_mpi.sites.reading.cells import NA
from dsgt_mpi.sites.reading.reader import read
from dsgt_mpi.sites.reading.table import Table


def outcome_of(variables: Variables, coding: Coding, table: Table) -> Array1:
    model, family = variables.model, variables.family
    if not table.rows:
        return np.empty(0)
    if model.others:
        return numbers(model.outcome, table) / variables.trials(table)
    if levels := coding.levels.get(model.outcome.text):
        positions = {level: code for code, level in enumerate(levels)}
        return level_codes(model.outcome, table, coding, positions).astype(float)

    outcome, name = numbers(model.outcome, table, coding), model.outcome.text
    what = f"outcome {name}"
    if family == "cox":
        problem = (
            "an event must be 0 or 1, and comes last, as in Surv(time, event); "
            f"to recode it, write Surv(…, {name} == 2), for example"
        )
        table.refuse_any(what, (outcome != 0) & (outcome != 1), problem)
    if family == "binomial" and not variables.weights:
        problem = (
            f"a binomial outcome must be 0 or 1; write I({name} > …) to recode it, "
            "cbind(events, others) for counts, or give proportions --weights"
        )
        table.refuse_any(what, (outcome != 0) & (outcome != 1), problem)
    elif family != "gaussian":
        table.refuse_any(what, outcome < 0, f"a {family} outcome cannot be negative")
        table.refuse_any(what, (outcome > 1) & (family == "binomial"), "a binomial outcome cannot be above 1")
    return outcome


def site_arrays(variables: Variables, table: Table) -> dict[str, Any]:
    """The fields of `SiteData` that need no agreement between the sites."""
    model, start, stop = variables.model, None, None
    if model.times:
        *starts, stop = (numbers(time, table) for time in model.times)
        if starts:
            start = starts[0]
            table.refuse_any(model.outcome_text, start >= stop, "the start must come before the stop")
        else:
            table.refuse_any(model.outcome_text, stop < 0, "a time cannot be negative")
    return {
        "offset": numbers(variables.offset, table, default=0.0),
        "weights": numbers(variables.weights, table, default=1.0),
        "frequency": variables.frequencies(table),
        "strata": _strata(model.strata, table) if model.strata else None,
        "start": start,
        "stop": stop,
    }


def _strata(strata: list[Expression], table: Table) -> Indices:
    """Every site has its own baseline hazards, so no label needs to leave it."""
    cells = np.zeros(table.rows, np.intp)
    for stratum in strata if table.rows else []:
        values = stratum.evaluate(table)
        require(np.ndim(values) == 1, f"the stratum {stratum.text} must be one column")
        codes, found = factorize(values)
        cells = pd.factorize(cells * len(found) + codes)[0]
    return cells


def _with_scalars_repeated(data: Any, columns: list[str]) -> Any:
    """So that ``{"age": [50, 60], "arm": "active"}`` is two rows, and a dict of scalars or a table's row is one."""
    if not isinstance(data, Mapping | pd.Series) or not any(name in data for name in columns):
        return data
    values = dict(data)
    rows = max((len(value) for value in values.values() if np.ndim(value)), default=1)
    return {name: value if np.ndim(value) else [value] * rows for name, value in values.items()}


def new_rows(model: Model, coding: Coding, data: Any, options: FitOptions) -> tuple[Design, Array1, Mask]:
    """To predict from a table or file: the design and offset of its complete rows, and which rows those are."""
    given = sources.listed(_with_scalars_repeated(data, columns_of(list(model.factors.values()))))
    require(len(given) == 1, "predict takes one table or file")
    source = sources.Source(given[0].name or "the table", given[0].content)
    variables = Variables(model, options)
    site = sources.short_name(given[0]) if given[0].name else ""
    table = read(source, variables.request_to_predict(coding), site)
    for name, column in table.columns.items():
        known = [coding.levels.get(text, []) for text, factor in model.factors.items() if factor.column == name]
        if is_text(column) and not table.typed and not any(NA in levels for levels in known):
            table.take_as_missing(name, NA)
    table.drop_incomplete()

    for text, factor in model.factors.items():
        for key, call in factor.learners.items():
            if key not in coding.learned:  # format 1 stored nothing for a spline, whose knots were all written out
                coding.learned[key] = LEARNERS[call.name].learn(None, *call.arguments, **call.keywords)
        if text not in coding.levels and text not in coding.fields:
            require(table.rows, f"no row of {source.name} is complete")
            coding.fields[text] = list(numeric_columns(factor, table, coding))
    return Layout(model, coding).design(table), numbers(variables.offset, table, default=0.0), table.kept
