"""Finding a model's coefficients by the names that users know them by."""

import re

from dsgt_mpi.core.errors import InputError
from dsgt_mpi.sites.reading.labels import listing


def named(name: str, terms: list[str], groups: dict[str, list[int]]) -> list[int]:
    """One coefficient, or all those of a factor or an interaction, whose parts may come in any order, without C()."""
    if name in terms:
        return [terms.index(name)]
    if name in groups:
        return groups[name]
    for group, columns in groups.items():
        if parts_of(group) == parts_of(name):
            return columns
    raise InputError(f"unknown term {name!r}; choose from {listing(list(dict.fromkeys([*groups, *terms])))}")


def grouped(terms: list[str]) -> dict[str, list[int]]:
    """The parts of a formula with their coefficients, from the coefficients' names alone."""
    groups: dict[str, list[int]] = {}
    for position, term in enumerate(terms):
        groups.setdefault(re.sub(r"\[[^\[\]]*\](?=:|$)", "", term), []).append(position)
    return groups


def parts_of(name: str) -> set[str]:
    parts = (re.sub(r"[\s`]", "", part) for part in name.split(":"))
    return {re.sub(r"^C\(([^,()]+)(,.*)?\)$", r"\1", part) for part in parts}
