"""How the sites agree on which columns hold numbers, and on whether NA among words is one of them."""

import re

import numpy as np
import pandas as pd

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.formulas.variables import Variables
from dsgt_mpi.sites.reading.cells import NA, PLACEHOLDER, not_a_number
from dsgt_mpi.sites.reading.faults import at_each, at_each_site
from dsgt_mpi.sites.reading.labels import label, likeness, listing
from dsgt_mpi.sites.reading.request import SITE
from dsgt_mpi.sites.reading.table import Table, is_missing

CODE = re.compile("[A-Z]{2}")
"""Beside EU and AS, NA is North America."""


def settle_na(variables: Variables, tables: list[Table], world: World) -> list[str]:
    """In text files NA is missing, unless the formula names it or the other levels are codes. Returns notes."""
    words: dict[str, set[str]] = {name: set() for name in variables.request.names}
    doubtful = set()
    for table in tables:
        for name, column in table.columns.items():
            if isinstance(column, pd.Categorical):
                levels = column.categories.tolist()
                words[name].update(levels)
                if NA in levels and not table.typed:
                    doubtful.add(name)
    doubtful = set().union(*world.allgather(doubtful))
    named = {name for e in variables.expressions for name, constant in e.compared if constant == NA}
    named |= {e.column for e in variables.expressions if e.column and NA in (e.levels or [])}

    notes = []
    for name in sorted(doubtful - named):
        others = words[name] - {NA}
        answers = world.allgather(all(map(CODE.fullmatch, others)) if others else None)
        if True in answers and False not in answers:
            notes.append(f"In {name}, NA is a level like the other two-letter codes; if it is missing, pass --na NA.")
            continue
        if False in answers:
            notes.append(f"In {name}, NA was read as missing; if it is a level, list it in C({name}, levels=[…]).")
        for table in tables:
            if not table.typed:
                table.take_as_missing(name, NA)
    return notes


def agree_on_types(variables: Variables, tables: list[Table], world: World, private: bool) -> list[str]:
    """Returns notes."""
    by_file = {table.named_by_file: table.name for table in tables}
    by_file = {kind: site for rank in world.allgather(by_file) for kind, site in rank.items()}
    require(len(by_file) == 1, f"{by_file.get(False)} has a column {SITE!r}, but {by_file.get(True)} has none")

    own: dict[str, str] = {}
    for table in tables:
        for name, column in table.columns.items():
            if name in own or isinstance(column, pd.Categorical):
                continue
            if not (is_missing(column[:1]).all() and is_missing(column).all()):  # one row usually settles it
                own[name] = table.name
    numeric = {name: site for rank in world.allgather(own) for name, site in rank.items()}
    notes = _use_codes(list(numeric), tables, world, private)

    def refuse_words(table: Table, name: str) -> None:
        column = table.columns[name]
        if isinstance(column, pd.Categorical):
            as_levels = name in variables.request.levels
            strays = column.isin([word for word in column.categories if not as_levels or re.match(PLACEHOLDER, word)])
            if strays.any():
                row = int(strays.argmax())
                reason = not_a_number(column[row], name)
                if len(column.categories) > 1 and not re.match(PLACEHOLDER, column[row]):
                    reason = "{cell} is a word in this file; code the column alike in all files"
                problem = f"{numeric[name]} has numbers here, but {reason}"
                table.refuse(f"column {name!r}", row, problem, column[row])

    at_each_site(lambda table: at_each(lambda name: refuse_words(table, name), numeric), tables, world, private)
    return notes


def _use_codes(numeric: list[str], tables: list[Table], world: World, private: bool) -> list[str]:
    """Where other files hold a labelled column's codes as plain numbers, the labels are set aside. Returns notes."""
    own = []
    for table in tables:
        for name in numeric:
            if name in table.codes and isinstance(table.columns.get(name), pd.Categorical):
                table.columns[name] = table.codes[name].values
                own.append((name, table.name, table.codes[name].known))
    labelled = sorted((entry for rank in world.allgather(own) for entry in rank), key=lambda entry: entry[:2])
    meanings: dict[tuple[str, float], tuple[str, str]] = {}
    for name, site, known in labelled:
        for code, word in (known or {}).items():
            first_word, first_site = meanings.setdefault((name, code), (word, site))
            require(
                likeness(word) == likeness(first_word),
                f"in {name}, {code:g} is {first_word!r} in {first_site} but {word!r} in {site}, and other files "
                "hold only numbers; code it alike in all files",
            )

    def refuse_other_codes(table: Table) -> None:
        for name, site, known in labelled:
            column = table.columns[name]
            if known and name not in table.codes and isinstance(column, np.ndarray):
                codes = listing(list(map(label, sorted(known))))
                problem = f"the value is not among the codes that {site} labels ({codes}); code it alike in all files"
                table.refuse_any(f"column {name!r}", ~np.isin(column, list(known)) & ~np.isnan(column), problem)

    if labelled:
        at_each_site(refuse_other_codes, tables, world, private)
    return [
        f"In {name}, the codes of {listing([site for column, site, _ in labelled if column == name])} are used in "
        "place of their labels, since other files hold numbers."
        for name in dict.fromkeys(name for name, _, _ in labelled)
    ]
